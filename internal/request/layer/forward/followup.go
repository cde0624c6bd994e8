package forward

import (
	"cmp"
	"context"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
)

// followUp sends a client's answer to a question, or its cancellation. Either means something
// only in the upstream session that its call is in, so it never heals a session and is never retried.
type followUp struct{ exchange *exchange }

func (f followUp) send(ctx context.Context) error {
	x := f.exchange
	m, s := x.call.Message, x.call.Upstream.Session
	if m.Kind == wire.Response {
		return f.sendAnswer(ctx, m)
	}
	if request := m.CancelledID(); request != "" {
		s.Cancel(ctx, request)
		x.session = s.Record().Upstream
	}
	if x.session.Missing() || x.endpoint.Outage.Holding() { // a request that is being held sees the cancellation in its session
		return nil
	}
	err := x.send(ctx, m)
	if e := upstream.AsError(err); e != nil && (e.Fault == upstream.SessionLost || x.endpoint.Outage.Holding()) {
		return nil // the request has ended with its session
	}
	return err
}

func (f followUp) sendAnswer(ctx context.Context, m wire.Message) error {
	x := f.exchange
	if m.ID == "" {
		return x.send(ctx, m)
	}
	tag, question, ok := upstreamsession.ParseQuestionID(m.ID)
	if !ok {
		return call.ErrUnexpectedAnswer
	}
	current, same, err := upstreamsession.Current(ctx, x.call, tag.Generation)
	if err != nil || !same {
		return cmp.Or(err, call.ErrStaleAnswer)
	}
	x.session = current
	// The call's timeout restarts even if the answer gets lost. Otherwise the call would never time out.
	x.layer.Sessions.CloseQuestion(ctx, x.call, tag.Generation, question)
	err = x.send(ctx, m.WithID(question))
	if upstream.IsRejection(err) && x.call.Client.Era == call.Legacy {
		return nil // the upstream has stopped waiting for the answer. With an error, some clients would end their session
	}
	return err
}
