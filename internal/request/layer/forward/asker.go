package forward

import (
	"context"
	"time"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// askerFor returns the way to put a legacy upstream's questions to the call's client, or nil if there is none.
func askerFor(w call.ResponseWriter, c call.Call, began time.Time) call.Asker {
	if asker, ok := w.(call.Asker); ok {
		return asker
	}
	if c.Client.Era == call.Modern || c.Upstream.Session == nil || c.Message.Kind != wire.Request {
		return nil
	}
	if c.Resumes() {
		began = began.Add(-call.MaxDuration) // the earliest that the request can have begun
	}
	return sessionAsker{c.Upstream.Session, c.Message.ID, began, w, c.Client.Platform.Buffered, c.Kept}
}

// sessionAsker asks a legacy client. The open questions are noted in the session, because
// one may go out on the GET stream of another instance, and be answered at a third.
type sessionAsker struct {
	session  *session.Session
	request  wire.ID
	began    time.Time
	w        call.ResponseWriter
	buffered bool
	kept     *call.Kept
}

func (a sessionAsker) CanAsk(wire.Method) bool { return a.w.Streams() && !a.buffered }

func (a sessionAsker) AwaitsAnswer(ctx context.Context) (open bool, lastAnswer time.Time) {
	_ = a.session.Reload(ctx) // if this fails, the cached session has to do
	record := a.session.Record()
	return record.Notes.AwaitsAnswer(record.Upstream.Generation, a.request, a.began) && !a.clientLeft(), record.Notes.LastAnswer(a.request)
}

// clientLeft reports whether the call goes on without its client, who will then answer no question.
func (a sessionAsker) clientLeft() bool { return a.kept != nil && a.kept.Request.Err() != nil }
