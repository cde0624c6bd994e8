package session

import (
	"context"
	"errors"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/protocol/wire"
)

// ErrCancelled ends a request that its client has cancelled.
var ErrCancelled = errors.New("the request was cancelled")

// Cancel records the client's cancellation of a request, for whichever instance is serving that request.
func (s *Session) Cancel(ctx context.Context, request wire.ID) {
	s.Note(ctx, Cancelled(request, s.manager.now()))
}

// UntilCancelled is for a request whose cancellation is not forwarded to the upstream. The context
// ends with ErrCancelled soon after any instance has called Cancel, or has ended the session.
func (s *Session) UntilCancelled(ctx context.Context, request wire.ID) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	began := s.manager.now()
	stopPolling := clock.Every(fleet.CacheTTL, func() {
		if errors.Is(s.Refresh(ctx), ErrUnknown) || s.Record().Notes.WasCancelled(request, began) {
			cancel(ErrCancelled)
		}
	})
	return ctx, func() {
		stopPolling()
		cancel(nil)
	}
}
