package health

import (
	"context"
	"fmt"
	"time"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// testSession asks whether the upstream serves a session, which then becomes the probe's. Many servers mishandle
// ping, so if that fails, a listing decides. The error is that of the ping, unless only the listing was refused.
func (p *probe) testSession(ctx context.Context, s upstream.Session) error {
	// If a listing is due, it will test the session anyway. Ping is then tried again, in case the upstream now has it.
	if p.habits.NoPing && p.known == nil {
		return p.withRetries(ctx, func(ctx context.Context) error { return p.listOnePage(ctx, s) })
	}
	return p.fallBackOnListing(ctx, s, p.withRetries(ctx, func(ctx context.Context) error { return p.ping(ctx, s) }))
}

// testSessionOnce is testSession without retries.
func (p *probe) testSessionOnce(ctx context.Context, s upstream.Session) error {
	return p.fallBackOnListing(ctx, s, p.ping(ctx, s))
}

// fallBackOnListing takes the result of a ping. If only that method may have failed, it asks for a page of tools instead.
func (p *probe) fallBackOnListing(ctx context.Context, s upstream.Session, pingErr error) error {
	e := upstream.AsError(pingErr)
	changedEra := s.Version.Modern() && upstream.IsRejection(pingErr)
	if !upstream.MayConcernOneMethod(pingErr) || changedEra {
		return pingErr
	}
	if err := p.listOnePage(ctx, s); err != nil {
		if (e.Transient() || e.Fault == upstream.Timeout) && !upstream.AsError(err).CausedByGateway() {
			return pingErr
		}
		return err
	}
	p.habits.NoPing = !p.slow() // a slow upstream has only needed more time
	return nil
}

// ping sends the liveness request of the session's era.
func (p *probe) ping(ctx context.Context, s upstream.Session) error {
	limit := p.u.ProbeTimeout
	if p.status.Record.Slow {
		limit = p.extendedTimeout()
	}
	err := p.ask(ctx, s, limit, func(ctx context.Context) (answer wire.Message, err error) {
		if s.Version.Modern() {
			p.handshake, err = p.client().Discover(ctx)
			return answer, err
		}
		return p.client().Call(ctx, s, wire.Ping, "")
	})
	p.habits.NoPing = p.habits.NoPing && err != nil
	return err
}

func (p *probe) listOnePage(ctx context.Context, s upstream.Session) error {
	return p.ask(ctx, s, p.extendedTimeout(), func(ctx context.Context) (wire.Message, error) {
		return p.client().Call(ctx, s, wire.ListTools, "{}")
	})
}

// ask makes one request. "Method not found" counts as an answer, but any other JSON-RPC error may be about the session.
func (p *probe) ask(ctx context.Context, s upstream.Session, limit time.Duration, request func(context.Context) (wire.Message, error)) error {
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, upstream.Overdue(p.u.ProbeTimeout, "probe_timeout"))
		defer cancel()
	}
	began := time.Now()
	answer, err := request(ctx)
	if err != nil {
		return err
	}
	if answer.Failed && answer.ErrorCode() != wire.CodeMethodNotFound {
		return &upstream.Error{Fault: upstream.Rejected, Description: fmt.Sprintf("answered with the error %.200q", answer.ErrorText())}
	}
	p.session, p.latency = s, p.took(began)
	return nil
}

// extendedTimeout is how long an upstream gets to show that it is slow rather than hung. The time is short while the checks have
// yet to open its circuit, and then grows, up to list_timeout. It is zero if probe_timeout sets no limit.
func (p *probe) extendedTimeout() time.Duration {
	r := p.status.Record
	timeout := 2 * p.u.ProbeTimeout << min(max(r.Failures-failedCheckLimit+1, 0), 3)
	if r.Slow {
		timeout = max(timeout, 2*r.Latency)
	}
	if p.u.ListTimeout == 0 || p.u.ProbeTimeout == 0 {
		return min(timeout, 16*p.u.ProbeTimeout)
	}
	return min(timeout, max(p.u.ListTimeout, p.u.ProbeTimeout))
}
