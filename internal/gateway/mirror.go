package gateway

import (
	"context"
	"errors"
	"time"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
)

// mirror serves a message on /mcp/{name}.
func (r route) mirror(ctx context.Context, m wire.Message, reply Reply) error {
	unopened := r.session != nil && r.session.Record().Upstream.Unopened()
	switch {
	case unopened && m.Kind == wire.Notification && m.Method.IsNotification() && m.Method != wire.Cancelled:
		return nil // its handshake will say all that
	case m.Kind != wire.Request:
		return r.carry(ctx, m, reply)
	case m.Method == wire.Listen && r.Platform.Function:
		return refuseIdleStream(m)
	case m.Method == wire.ListTools && r.target.PinTools:
		return r.listPinned(ctx, m, reply)
	case unopened && m.Method == wire.Ping:
		return r.succeed(reply, m, "{}")
	case unopened && m.Method == wire.SetLevel:
		return r.setLevel(ctx, m, reply)
	case opens(m) && !r.modern, m.Method == wire.Discover && r.modern, catalogue.KindListedBy(m.Method) != "" && m.Param("cursor") == "":
		return r.carryOrRecall(ctx, m, reply)
	default:
		return r.carry(ctx, m, reply)
	}
}

// listPinned never asks the upstream, which could show clients another text than it shows the checks.
func (r route) listPinned(ctx context.Context, m wire.Message, reply Reply) error {
	_, _ = r.gateway.Registry.Statuses(ctx, r.target) // the client may just have been told of a change
	if err := r.explain(m, blocked(r.target)); err != nil && !outage(err) {
		return err
	}
	return r.recall(ctx, m, reply)
}

var errSlow = &platform.Cutoff{When: "within probe_timeout, so its catalogue stood in"}

// carryOrRecall lets the catalogue answer a handshake or a listing during an outage, so that a client that starts then still connects.
func (r route) carryOrRecall(ctx context.Context, m wire.Message, reply Reply) error {
	status, _ := r.target.Status()
	if status.Catalogue.Revision == "" {
		return r.carry(ctx, m, reply)
	}
	if status.Circuit.Doubted && blocked(r.target) == nil {
		return r.recall(ctx, m, reply)
	}
	impatient, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(orNever(r.target.ProbeTimeout), func() { cancel(errSlow) })
	defer timer.Stop()
	if err := r.carry(impatient, m, begun{reply, timer}); !outage(err) || ctx.Err() != nil {
		return err
	}
	return r.recall(ctx, m, reply)
}

// begun stops a timer once the upstream has anything to say.
type begun struct {
	Reply
	timer *time.Timer
}

func (b begun) Send(event sse.Event) error {
	b.timer.Stop()
	return b.Reply.Send(event)
}

func (b begun) Answer(event sse.Event, streamed bool) error {
	b.timer.Stop()
	return b.Reply.Answer(event, streamed)
}

func outage(err error) bool {
	failure, ok := errors.AsType[*Failure](err)
	return ok && failure.outage
}

// recall answers from the catalogue.
func (r route) recall(ctx context.Context, m wire.Message, reply Reply) error {
	if err := r.checkAsServer(m); err != nil {
		return err
	}
	offered, err := r.target.ApprovedCatalogue(ctx)
	switch {
	case err != nil:
		return err
	case m.Method == wire.Discover && r.prefersLegacy():
		return r.errLegacy()
	case m.Method.IsHandshake():
		return r.greet(ctx, reply, m, offered.Handshake, r.opening(upstream.Session{}))
	}
	p := &page{kind: catalogue.KindListedBy(m.Method), legacy: !r.modern}
	for _, entry := range offered.Entries(p.kind) {
		if p.kind != catalogue.Tools || r.access.AllowsTool(entry.Name) {
			p.add(entry.Raw)
		}
	}
	return r.list(reply, m, p)
}

func (r route) opening(side upstream.Session) session.Opening {
	return session.Opening{Caller: r.Caller.Name, Upstream: r.target.Name, Endpoint: string(r.target.Key), Version: side.Version, UpstreamSession: side, TTL: r.target.SessionTTL}
}
