package forward

import (
	"context"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
)

// A server asks for the client's roots as soon as a session opens, and then works only within them. A client
// that connects directly has answered long before its first call. The gateway opens a session only when a call
// needs one, so that call has to wait, or it could write where the client would not have allowed it.

const (
	// settleTime is how long a server gets to ask, and then to act on the answer.
	settleTime = 100 * time.Millisecond
	// rootsWait bounds the whole wait.
	rootsWait = 10 * time.Second
)

// awaitsRoots reports whether the call has to wait because the upstream may still ask for the client's roots.
func (x *exchange) awaitsRoots() bool {
	c := x.call
	return c.Client.Era == call.Legacy && x.asker != nil && era.Continuable(c.Message.Method) && c.Upstream.Session.Record().Notes.AwaitsRoots(x.session.Generation)
}

// rootsWaiter holds a call back while a new upstream session asks its opening questions.
type rootsWaiter struct {
	call     call.Call
	w        call.ResponseWriter
	asker    call.Asker
	client   upstream.Client
	session  session.UpstreamSession
	sessions *upstreamsession.Manager
}

// wait returns when the opening questions have been answered, or after rootsWait.
func (r rootsWaiter) wait(ctx context.Context) {
	s, generation := r.call.Upstream.Session, r.session.Generation
	waiting, cancel := context.WithTimeout(ctx, rootsWait)
	defer cancel()
	_ = clock.Sleep(waiting, settleTime/2) // if the context has ended, the next steps return at once too
	r.collectQuestions(waiting)

	quietSince, lastAnswer := time.Now(), time.Time{}
	_ = clock.Poll(waiting, func() bool { // a client that does not answer does not get to block its calls for ever
		_ = s.Reload(waiting) // if this fails, the cached session has to do
		notes := s.Record().Notes
		if answered := notes.LastAnswer(""); notes.AwaitsAnswer(generation, "", time.Time{}) || !answered.Equal(lastAnswer) {
			quietSince, lastAnswer = time.Now(), answered
		}
		return time.Since(quietSince) >= settleTime
	})
	if ctx.Err() == nil {
		s.Note(ctx, session.RootsSettled(generation))
	}
}

// collectQuestions makes a harmless request. A server that has no GET stream to ask on sends its questions with the response.
func (r rootsWaiter) collectQuestions(ctx context.Context) {
	_ = r.client.CollectQuestions(ctx, r.session.Session, func(question upstream.Frame) error { // if this fails, so will the call
		if !r.asker.CanAsk(question.Message.Method) {
			return r.client.Decline(ctx, r.session.Session, question.Message)
		}
		question.Event.ID = "" // with an event id, the client could resume a call that has not been sent yet
		return r.w.Send(r.sessions.ForClient(ctx, r.call.With(wire.Message{}), r.session.Generation, question))
	})
}
