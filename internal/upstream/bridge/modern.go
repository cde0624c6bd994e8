package bridge

import (
	"context"
	"errors"

	"example.com/breakwater/internal/protocol/wire"
)

// modernTries is how many processes a request is offered to. It goes to the next only if a process has ended without getting it.
const modernTries = 3

// errUnsubscribed ends a subscription that the server has cancelled.
var errUnsubscribed = errors.New("the server has ended the subscription")

// serveModern serves a request without a session, on the process that all such requests share.
func (s *Server) serveModern(ctx context.Context, w *responseWriter, request wire.Message) error {
	if request.Method == wire.Listen {
		var cancel context.CancelFunc
		ctx, cancel = s.untilShutdown(ctx)
		defer cancel()
	}
	for range modernTries {
		sess, err := s.opener.forModern(ctx, request)
		for errors.Is(err, errSuperseded) { // only another restart repeats this
			sess, err = s.opener.forModern(ctx, request)
		}
		if err != nil {
			return err
		}
		if err := sess.callModern(ctx, w, request); !errors.Is(err, errNoSession) || w.streaming {
			return err
		}
	}
	return &failure{cause: "keeps stopping before it can be sent a request"}
}

// callModern sends a request under an id of the bridge's own, since the ids and progress tokens of several clients can clash.
func (s *session) callModern(ctx context.Context, w *responseWriter, request wire.Message) error {
	id, token := ownID(), idAt(request, requestedProgress)
	renamed := request.WithID(id)
	if token != "" {
		renamed = renamed.With(requestedProgress, string(id))
	}
	err := s.call(ctx, renamed, func(m wire.Message) error {
		if m.CancelledID().Matches(id) {
			return errUnsubscribed
		}
		return w.modernMessage(restoreIDs(m, request.ID, token))
	})
	serverMayBeWorking := err != nil && s.ctx.Err() == nil && !errors.Is(err, errUnsubscribed)
	if serverMayBeWorking {
		go s.cancel(id) // stdio has no connection whose closing would tell the server
	}
	endedOnPurpose := errors.Is(err, errUnsubscribed) || errors.Is(err, errEnded) || errors.Is(err, errDrainOver)
	if request.Method == wire.Listen && endedOnPurpose {
		return w.message(wire.ListenEnded(request.ID))
	}
	return err
}

func (s *session) cancel(id wire.ID) {
	_ = s.tell(s.ctx, wire.NewCancellation(id, "the client has gone")) // if this fails, so has the process
}

// restoreIDs gives a server's message the id and the progress token that its client has chosen.
func restoreIDs(m wire.Message, id, token wire.ID) wire.Message {
	subscription := "params." + subscriptionID
	if m.Kind == wire.Response {
		m, subscription = m.WithID(id), "result."+subscriptionID
	}
	if m.Method == wire.Progress {
		m = m.With(reportedProgress, string(token))
	}
	if m.Get(subscription).Exists() {
		m = m.With(subscription, string(id))
	}
	return m
}
