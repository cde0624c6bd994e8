package forward

import (
	"context"
	"errors"
	"strconv"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/platform"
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
		if s := upstreamsession.Suspect(ctx, c, x.client, current, upstream.RefusalOf(err)); s != nil && s.Usual() {
			return errLostBeforeAnswer
		}
		return notResumed(upstream.AsError(err))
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
	failure := &upstream.Error{Fault: e.Fault, Err: e.Err, Description: "was asked to resume an interrupted call and " + e.Description}
	if e.Fault == upstream.WrongAddress {
		failure.Fault = upstream.Rejected // the address is right, but has no GET
	}
	return failure
}

const (
	// maxRetryWait bounds the wait that an upstream can ask for before its stream is resumed.
	maxRetryWait = time.Minute
	// maxCuts is how often in a row a stream may break without having brought a new event.
	maxCuts = 3
)

// resumeForClient takes the result of read. A legacy upstream may end its stream before the answer, and
// expect the client to resume the call. A modern client cannot do that, so the gateway does.
func (r *relay) resumeForClient(ctx context.Context, err error) error {
	x := r.exchange
	for tries, cuts := 0, 0; r.lastEvent != "" && x.attempt.Progress < call.Answered && cuts < maxCuts; tries++ {
		if e := upstream.AsError(err); e == nil || e.Fault != upstream.Broken {
			break
		}
		wait := retryBackoff.Wait(tries)
		if asked, err := strconv.ParseUint(r.retry, 10, 32); err == nil {
			wait = min(max(time.Duration(asked)*time.Millisecond, retryBackoff.First), maxRetryWait)
		}
		if clock.Sleep(ctx, wait) != nil {
			return upstream.Interrupted(ctx, true)
		}
		from := r.lastEvent
		res, refused := x.client.OpenStream(ctx, upstream.Request{Message: x.call.Message, Session: x.session.Session}, from)
		if refused != nil {
			break
		}
		err = r.read(ctx, res)
		cuts++
		if r.lastEvent != from || errors.Is(err, upstream.ErrEndedEarly) {
			cuts = 0
		}
	}
	return err
}
