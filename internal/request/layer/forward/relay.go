package forward

import (
	"cmp"
	"context"
	"fmt"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
)

// maxEarly bounds the notifications that are kept back until initialize has been answered.
const maxEarly = 16

// relay passes the upstream's response to one try on to the client.
type relay struct {
	exchange *exchange
	// lastEvent is the upstream's id of the latest event.
	lastEvent string
	// retry is the latest retry field of its events: how long to wait before resuming, in milliseconds.
	retry string
	// heard is set once something other than the answer has come, which shows that the upstream knew the session.
	heard bool
	// early holds what came before the answer to initialize. The answer has to be known first, since it sets a header.
	early []sse.Event
}

// read relays a response, up to its answer.
func (r *relay) read(ctx context.Context, res *upstream.Response) error {
	defer res.Close()
	x := r.exchange
	res.OnProgress(x.timeout.heard)
	res.OnWait(x.timeout.pause)
	if res.Streamed() && !x.call.OpensSession() {
		x.w.BeginStream()
	}
	answer, err := res.ReadFrames(func(frame upstream.Frame) error {
		x.attempt.Progress.Reach(call.MaybeSent)
		r.lastEvent, r.retry = cmp.Or(frame.Event.ID, r.lastEvent), cmp.Or(frame.Event.Retry, r.retry)
		r.heard = true
		if frame.Message.Kind != 0 {
			r.signOfLife(ctx)
		}
		if x.call.Message.Method == wire.Listen {
			if err := x.call.Recheck(ctx, x.layer.Registry); err != nil {
				return err
			}
		}
		return r.pass(ctx, res, frame)
	})
	if err == nil && answer.Message.Failed {
		if err := r.interceptRefusal(ctx, res, answer.Message); err != nil {
			return err
		}
	}
	x.attempt.Progress.Reach(call.MaybeSent)
	if err != nil {
		return err
	}
	return r.answer(ctx, answer, res.Session(), res.Streamed())
}

// interceptRefusal takes a JSON-RPC error. It returns an error if the gateway may be able to remove the cause, and nil if the answer is to be relayed.
func (r *relay) interceptRefusal(ctx context.Context, res *upstream.Response, answer wire.Message) error {
	x := r.exchange
	switch {
	case x.call.OpensSession():
		return upstream.RefusedSession(answer)
	case r.heard, x.call.Resumes():
		return nil
	default:
		return x.detectLostSession(ctx, res.RefusalIn(answer), fmt.Sprintf("answered with the error %.200q", answer.ErrorText()))
	}
}

// signOfLife notes a message that is not the answer. The circuit judges most calls by how
// they end. But other calls are waiting on a trial, and a subscription has no end.
func (r *relay) signOfLife(ctx context.Context) {
	x := r.exchange
	x.timeout.heard()
	subscription := x.call.Message.Method == wire.Listen
	if subscription {
		x.timeout.lift()
	}
	if subscription || x.admission.ticket.Trial() {
		x.admission.ticket.Succeed(ctx)
	}
}

// pass sends the client a frame that is not the answer, if the client can take it.
func (r *relay) pass(ctx context.Context, res *upstream.Response, frame upstream.Frame) error {
	x, m := r.exchange, frame.Message
	if listing.InterceptChange(ctx, x.call, m) {
		return nil
	}
	isQuestion := m.Kind == wire.Request && x.call.Upstream.Era == call.Legacy
	switch {
	case isQuestion && (x.asker == nil || !x.asker.CanAsk(m.Method)):
		return x.client.Decline(ctx, cmp.Or(x.session.Session, res.Session()), m)
	case !x.w.Streams():
		return nil
	case x.call.OpensSession():
		if m.Kind != 0 && len(r.early) < maxEarly {
			r.early = append(r.early, sse.Event{Name: frame.Event.Name, Data: frame.Event.Data})
		}
		return nil
	}
	event := x.layer.Sessions.ForClient(ctx, x.call, x.session.Generation, frame)
	if event.Data == nil && event.ID == "" && event.Retry == "" {
		return nil
	}
	x.attempt.Progress.Reach(call.Relayed)
	if event.ID != "" {
		x.attempt.Progress.Reach(call.Resumable)
	}
	defer x.timeout.pause()()
	return x.w.Send(event)
}

// answer sends the client the answer. It writes to the store first, because the client's next request may reach another instance.
func (r *relay) answer(ctx context.Context, answer upstream.Frame, in upstream.Session, streamed bool) error {
	x := r.exchange
	if err := r.appendResetNote(ctx, &answer); err != nil {
		return err
	}
	if x.w.Rewrites(answer.Event.Data) {
		if err := answer.Buffer(); err != nil {
			return err
		}
	}
	// An answer that is still arriving may yet be cut, so it counts only at its end. A trial cannot wait for that.
	arriving := answer.Event.Rest != nil
	if !arriving {
		x.admission.answered(ctx)
	} else if x.admission.ticket.Trial() {
		x.admission.ticket.Succeed(ctx)
	}
	if !answer.Message.Failed {
		if err := r.updateSession(ctx, in, answer.Message); err != nil {
			return err
		}
	}
	event := x.layer.Sessions.ForClient(ctx, x.call, x.session.Generation, answer)
	if event.ID != "" || x.attempt.Progress == call.Resumable {
		event.ID = upstreamsession.FinalEventID(x.call, x.session.Generation)
	}
	if arriving {
		event.Rest = timedReader{event.Rest, x.timeout}
	}
	x.attempt.Progress.Reach(call.Answered)
	defer x.timeout.pause()()
	for _, early := range r.early {
		if err := x.w.Send(early); err != nil {
			return err
		}
	}
	err := x.w.Answer(event, streamed)
	if err == nil && arriving {
		x.admission.answered(ctx)
	}
	return err
}

// updateSession stores what a successful request has done to its session: opened it, or changed a setting that healing has to restore.
func (r *relay) updateSession(ctx context.Context, in upstream.Session, answer wire.Message) error {
	x, c := r.exchange, r.exchange.call
	if !c.OpensSession() {
		if changes := session.ChangesOf(c.Message); changes != nil && c.Upstream.Session != nil {
			c.Upstream.Session.Note(ctx, changes)
		}
		return nil
	}
	opened := upstream.Session{ID: in.ID, Version: answer.ResultVersion(), Cookies: in.Cookies, Replica: in.Replica, Account: c.Upstream.Credential.SignInID()}
	id, err := x.layer.Sessions.Open(ctx, c, opened.Version, opened)
	if err != nil {
		x.client.EndSession(ctx, opened)
		return err
	}
	x.session.Session = opened
	x.w.SetSession(id)
	return nil
}
