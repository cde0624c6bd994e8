package forward

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/liveness"
	"example.com/breakwater/internal/upstream/registry"
)

// culprit is whom a failed call counts against.
type culprit uint8

const (
	nobody culprit = iota
	// theEndpoint means that the failure counts for the endpoint's circuit.
	theEndpoint
	// theCall means that the endpoint is alive. The isolate layer counts the failure for the call's caller and tool.
	theCall
)

// findCulprit asks the endpoint whether it is down, if the error leaves that open.
func (x *exchange) findCulprit(ctx context.Context, e *upstream.Error) culprit {
	selfEvident := e.Fault == upstream.Unreachable || e.Fault == upstream.SessionLost || e.Fault == upstream.Timeout && e.Unsent
	switch {
	case !concernsUpstream(x.call, e), x.endpoint.Outage.Holding(): // during a restart the circuit stays closed
		return nobody
	case selfEvident, !breaker.Blames(e), !x.admission.canOpenCircuit():
		return theEndpoint
	}
	var found liveness.Result
	if e.Fault == upstream.Timeout {
		found = x.prober.afterSilence(ctx, 2*x.timeout.warning, x.timeout.warning)
	} else {
		found = x.prober.afterFailure(ctx)
	}
	switch found {
	case liveness.Down:
		return theEndpoint
	case liveness.Alive:
		return theCall
	default:
		return nobody
	}
}

// concernsUpstream reports whether an error may say something about the upstream as a whole.
func concernsUpstream(c call.Call, e *upstream.Error) bool {
	switch {
	case e.Fault == upstream.Timeout && upstreamsession.MayBeSilent(c), e.Setting == "session_mode":
		return false
	case c.Resumes():
		return e.Fault == upstream.Timeout // any other error follows from how the first stream ended
	case e.Fault == upstream.WrongAddress:
		return c.Message.Method.IsHandshake() // otherwise the caller may have named something that does not exist
	default:
		return true
	}
}

// prober asks on behalf of one call whether its endpoint is alive. It never changes, so the call's timer may use it too.
type prober struct {
	upstream call.Upstream
	endpoint *registry.Endpoint
	client   upstream.Client
	began    time.Time
	now      func() time.Time
}

// probeTimeout is how long an upstream gets to show that it is alive.
func probeTimeout(u *registry.Upstream) time.Duration {
	const ifUnlimited = 30 * time.Second
	limit := cmp.Or(u.ProbeTimeout, ifUnlimited)
	if status := u.Tracker.Status(); status != nil && status.Record.Slow {
		return max(limit, 4*status.Record.Latency)
	}
	return limit
}

// afterFailure probes the endpoint. An earlier probe does not count, since the endpoint may have died in the middle of the call.
func (p *prober) afterFailure(ctx context.Context) liveness.Result {
	timeout := probeTimeout(p.upstream.Upstream)
	if deadline, ok := ctx.Deadline(); ok { // on Lambda
		timeout = min(timeout, max(time.Until(deadline), time.Second))
	}
	return p.endpoint.Liveness.Since(ctx, p.now(), p.now, p.probe(timeout))
}

// warn is called shortly before the call times out. The probe's result is then known when it is
// needed, and a hung upstream has its circuit opened no later than it would without a probe.
func (p *prober) warn(ctx context.Context, left time.Duration) { p.afterSilence(ctx, left, left) }

// afterSilence probes the endpoint, unless it has answered another call or a probe within maxAge, and since this call began.
func (p *prober) afterSilence(ctx context.Context, maxAge, timeout time.Duration) liveness.Result {
	since := slices.MaxFunc([]time.Time{p.began, p.now().Add(-maxAge)}, time.Time.Compare)
	if p.endpoint.Breaker.Seen().LastSuccess.After(since) {
		return liveness.Alive
	}
	return p.endpoint.Liveness.Since(ctx, since, p.now, p.probe(timeout))
}

func (p *prober) probe(timeout time.Duration) liveness.Probe {
	u := p.upstream
	status, _ := u.Status()
	probe := liveness.Probe{Client: p.client, Version: u.Version(), NoPing: status.Record.NoPing, OneSession: status.OneSession || u.SharesSession(), Timeout: timeout}
	if u.Era == call.Modern {
		probe.Session.Version = wire.LatestModern
	} else if u.Session != nil && u.Pool.EndpointOf(u.Session.Record().Upstream.Session) == p.endpoint {
		probe.Session = u.Session.Record().Upstream.Session
	}
	return probe
}
