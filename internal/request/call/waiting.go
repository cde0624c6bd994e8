package call

import (
	"context"
	"errors"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// WhileWanted returns a context that also ends when a legacy client cancels its request, or when the request of a kept call ends.
func (c Call) WhileWanted(ctx context.Context) (_ context.Context, stop func()) {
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

// StillWanted returns session.ErrCancelled if the client has cancelled a call that has waited since Upstream.FirstTried.
// It reads the store, because another instance may have got the cancellation so recently that WhileWanted has not seen it.
func (c Call) StillWanted(ctx context.Context) error {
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

// WaitError returns the error for a call that has not been sent, because the context of its wait has ended.
func WaitError(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), session.ErrCancelled) {
		return session.ErrCancelled
	}
	return upstream.Interrupted(ctx, false)
}
