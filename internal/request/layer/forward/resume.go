package forward

import (
	"context"
	"errors"

	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
)

// Resume relays the rest of a legacy call whose stream was cut, from the event in the client's Last-Event-ID.
func (l *Layer) Resume(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	x := l.newExchange(w, l.Sessions.Attach(ctx, c))
	x.attempt.Progress = call.MaybeSent
	return x.run(ctx, x.resume)
}

var errLostBeforeAnswer = &upstream.Error{Fault: upstream.SessionLost, Description: "lost the session before it had answered"}

func (x *exchange) resume(ctx context.Context) error {
	c, at := x.call, upstreamsession.PositionOf(x.call)
	current, same, err := upstreamsession.Current(ctx, c, at.Generation)
	if err != nil {
		return err
	} else if !same {
		return errLostBeforeAnswer
	}
	x.session = current
	res, err := x.client.OpenStream(ctx, upstream.Request{Message: c.Message, Session: current.Session, Header: c.ForwardedHeader()}, at.Event)
	if err != nil {
		return notResumed(upstream.AsError(x.client.DetectLostSession(ctx, current.Session, wire.Message{}, err)))
	}
	err = (&relay{exchange: x}).read(ctx, res)
	x.cancelIfOrphaned(ctx, err)
	nothingNewYet := errors.Is(err, upstream.ErrEndedEarly) || platform.AsCutoff(err) != nil
	at.Tag = upstreamsession.TagOf(c, current.Generation)
	if nothingNewYet && x.attempt.Progress < call.Resumable && upstreamsession.OfferResume(x.w, c, at) {
		x.attempt.Progress.Reach(call.Resumable)
	}
	return err
}

// notResumed returns the error for an upstream that did not open the stream again.
func notResumed(e *upstream.Error) error {
	if e.Fault == upstream.SessionLost {
		return errLostBeforeAnswer
	}
	failure := &upstream.Error{Fault: e.Fault, Err: e.Err, Description: "was asked to resume an interrupted call and " + e.Description}
	if e.Fault == upstream.WrongAddress {
		failure.Fault = upstream.Rejected // the address is right, but has no GET
	}
	return failure
}
