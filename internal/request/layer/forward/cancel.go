package forward

import (
	"context"
	"errors"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
)

// cancelled reports whether a legacy client has cancelled the request, perhaps through another instance.
func (x *exchange) cancelled(ctx context.Context) bool {
	s := x.call.Client.Session
	if s == nil || x.call.Message.Kind != wire.Request {
		return false
	}
	_ = s.Reload(ctx) // if this fails, the cached session has to do
	return s.Record().Notes.WasCancelled(x.call.Message.ID, x.began)
}

// watchTrial ends a trial soon after its client has cancelled it, because all other calls wait for the trial's result.
func (x *exchange) watchTrial(ctx context.Context) (stop func()) {
	if !x.admission.ticket.Trial() {
		return func() {}
	}
	return clock.Every(time.Second, func() {
		if x.cancelled(ctx) {
			x.timeout.cancel(session.ErrCancelled)
		}
	})
}

// cancelIfOrphaned tells a legacy upstream to stop work for a client that will neither come back
// nor tell it so. A modern upstream learns that from the closed connection.
func (x *exchange) cancelIfOrphaned(ctx context.Context, err error) {
	c, progress := x.call, x.attempt.Progress
	atWork := err != nil && progress > call.NotSent && progress < call.Answered
	if !atWork || c.Upstream.Session == nil || c.Message.Kind != wire.Request {
		return
	}
	e := upstream.AsError(err)
	gaveUp := e != nil && (e.Fault == upstream.Timeout || e.Fault == upstream.NotDetached || errors.Is(e, call.ErrClientTooSlow))
	cutOff := platform.AsCutoff(err) != nil && progress < call.Resumable && !c.Resumes()
	hungUp := !c.ClientResumes() && (e == nil || e.Fault == upstream.Abandoned)
	cancelledOnAggregate := c.Client.Route.Aggregated() && errors.Is(err, session.ErrCancelled) // /mcp does not forward the cancellation
	if gaveUp || cutOff || hungUp || cancelledOnAggregate {
		ctx, cancel := upstream.BestEffort(ctx)
		defer cancel()
		notice := wire.NewCancellation(c.Message.ID, "the gateway stopped waiting for the answer")
		_, _ = x.client.Post(ctx, upstream.Request{Message: notice, Session: x.session.Session})
	}
}
