package dispatch

import (
	"cmp"
	"context"
	"errors"
	"time"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// wait holds the call until the upstream is back. It fails if the time is up, or if the client no longer wants the call.
func (j *journey) wait(ctx context.Context) error {
	c, began := j.call, time.Now()
	j.call.Upstream.FirstTried = cmp.Or(c.Upstream.FirstTried, j.layer.registry.Now())
	ctx, stop := whileWanted(ctx, c)
	defer stop()
	// However often the upstream goes away, one call waits no longer than for one outage.
	ctx, cancel := context.WithTimeoutCause(ctx, c.Upstream.HoldTimeout-j.waited, overdue(c.Upstream.Upstream))
	defer cancel()

	j.leaveQueue()
	place := newWaiter(c)
	leave, err := j.layer.join(c.Upstream.Upstream, place)
	if err != nil {
		return err
	}
	j.leave = leave
	current, err := place.await(ctx, c.Upstream.Upstream)
	j.waited += max(time.Since(began), 1)
	if c.Report != nil {
		c.Report.Waited = j.waited
	}
	if err != nil {
		return err
	}
	j.call.Upstream.Upstream = current
	return stillWanted(ctx, j.call)
}

// leaveQueue makes room for the next call, if this one has waited.
func (j *journey) leaveQueue() {
	if j.leave != nil {
		j.leave()
		j.leave = nil
	}
}

// whileWanted returns a context that also ends when a legacy client cancels its request, or when the request of a kept call ends.
func whileWanted(ctx context.Context, c call.Call) (_ context.Context, stop func()) {
	if c.Kept != nil {
		ctx, cancel := context.WithCancelCause(ctx)
		unlink := context.AfterFunc(c.Kept.Request, func() {
			if cutoff := platform.AsCutoff(context.Cause(c.Kept.Request)); cutoff != nil {
				cancel(cutoff) // the client is still there, and needs to be told
			} else {
				cancel(session.ErrCancelled)
			}
		})
		return ctx, func() {
			unlink()
			cancel(nil)
		}
	}
	if c.Client.Session != nil && c.Message.Kind == wire.Request {
		return c.Client.Session.UntilCancelled(ctx, c.Message.ID)
	}
	return ctx, func() {}
}

// stillWanted looks for a cancellation that another instance has taken so recently that whileWanted has not seen it.
func stillWanted(ctx context.Context, c call.Call) error {
	s, request := c.Client.Session, c.Message.ID
	if s == nil || c.Message.Kind != wire.Request {
		return nil
	}
	if c.Kept != nil {
		request = c.Kept.ID
	}
	if errors.Is(s.Reload(ctx), session.ErrUnknown) || s.Record().Notes.WasCancelled(request, c.Upstream.FirstTried) {
		return session.ErrCancelled
	}
	return nil
}
