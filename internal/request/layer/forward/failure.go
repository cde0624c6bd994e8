package forward

import (
	"context"
	"errors"
	"net/http"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
)

// fail reports a call that has ended in an error, and returns what the client is told.
// It returns nil if the client is to resume the call, or to subscribe again.
func (x *exchange) fail(ctx context.Context, err error) error {
	err = x.report(ctx, err)
	if err != nil && x.attempt.Progress == call.Resumable {
		upstreamsession.SendEventID(x.w, x.call, upstreamsession.FinalEventID(x.call, x.session.Generation))
	}
	return err
}

// report tells the circuit and the operator of an error, as far as it concerns them. Its result is that of fail.
func (x *exchange) report(ctx context.Context, err error) error {
	c, e, cutoff := x.call, upstream.AsError(err), platform.AsCutoff(err)
	if c.Message.Method == wire.Listen && call.ShouldReconnect(err) {
		return call.EndSubscription(x.w, c)
	}
	if e == nil || errors.Is(err, session.ErrCancelled) {
		return x.explain(err)
	}
	if rejection := rejectionOf(c.Message, x.attempt.Progress, e); rejection != nil {
		if e.Body.Failed {
			x.admission.answered(ctx)
		}
		return rejection
	}
	resumable := x.attempt.Progress == call.Resumable
	if resumable && (cutoff != nil || errors.Is(e, upstream.ErrEndedEarly)) {
		return nil //nolint:nilerr // the client resumes the call with GET
	}
	if cutoff != nil && cutoff != platform.ErrShutdown {
		x.admission.cutOff(ctx, c, cutoff)
	}
	if e.CausedByGateway() || c.ConcernsOnlyCaller(e) {
		return x.explain(e)
	}
	if x.attempt.Progress > call.NotSent && x.cancelled(ctx) { // a legacy upstream owes no answer to a cancelled request
		return x.explain(session.ErrCancelled)
	}
	x.culprit = x.findCulprit(ctx, e)
	if x.handsBack {
		x.admission.handedBack(ctx, c, e, x.culprit)
		return x.explain(e)
	}
	x.admission.failed(ctx, c, e, x.culprit)
	if resumable && e.Fault == upstream.Broken {
		return nil
	}
	return x.explain(e)
}

// explain turns an error into a *call.Failure, with what the dispatch and isolate layers need to know.
func (x *exchange) explain(err error) error {
	explained := x.call.ExplainAfter(x.attempt, err)
	if failure, ok := errors.AsType[*call.Failure](explained); ok {
		failure.Resendable = x.handsBack && !errors.Is(err, session.ErrCancelled)
		failure.Isolated = x.culprit == theCall
	}
	return explained
}

// rejectionOf returns the upstream's own refusal of a request, if e is one that the client should get as it is.
func rejectionOf(m wire.Message, progress call.Progress, e *upstream.Error) *call.Rejection {
	switch {
	case progress > call.NotSent: // the client would conclude that no try has run
		return nil
	case e.Fault == upstream.WrongAddress && m.Method == wire.Discover && e.Status >= http.StatusBadRequest:
		// A legacy server may answer so to a method that it does not know. After a 400 the
		// client falls back on initialize, which shows whether the address really is wrong.
		return &call.Rejection{Status: http.StatusBadRequest, Body: e.Body}
	case e.Fault == upstream.Rejected && (e.Status == http.StatusBadRequest || e.Status == http.StatusNotFound):
		return &call.Rejection{Status: e.Status, Body: e.Body}
	default:
		return nil
	}
}
