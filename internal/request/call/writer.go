package call

import (
	"context"
	"time"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
)

// ResponseWriter is the way back to the client. A layer that changes what comes
// back wraps it. An error from Send or Answer usually means that the client is gone.
type ResponseWriter interface {
	// Streams reports whether the client can take messages before the answer.
	Streams() bool
	// Rewrites reports whether the writer changes the answer that begins with these
	// bytes. Such an answer is passed whole. Any other large one is streamed.
	Rewrites(answer []byte) bool
	// SetSession announces a new session, before anything is sent.
	SetSession(id session.ID)
	// BeginStream says that the response will be a stream, which may stay quiet for a while.
	BeginStream()
	// Send passes on an event that is not the answer.
	Send(event sse.Event) error
	// Answer passes on the answer. streamed says whether it came on a stream.
	Answer(event sse.Event, streamed bool) error
}

// Asker puts an upstream's questions to a client. A ResponseWriter implements
// it if it can do so for a client that has no session. A layer that wraps the writer
// between translate and forward has to pass this interface on, as with http.Flusher.
type Asker interface {
	// CanAsk reports whether the client can take such a question. If not, the gateway declines it.
	CanAsk(question wire.Method) bool
	// AwaitsAnswer reports whether a question is open, and when the client last answered one.
	AwaitsAnswer(ctx context.Context) (open bool, lastAnswer time.Time)
}

// Send passes on a message that is not the answer.
func Send(w ResponseWriter, m wire.Message) error { return w.Send(sse.Event{Data: m.Raw}) }

// EndSubscription ends a subscriptions/listen request in the way that makes its client open another.
func EndSubscription(w ResponseWriter, c Call) error {
	return w.Answer(sse.Event{Data: wire.ListenEnded(c.Message.ID).Raw}, true)
}

// MessageWriter is a ResponseWriter for code that works on whole JSON-RPC messages.
// It drops event ids. OnBeginStream and OnMessage may be nil, and OnAnswer too if no answer can come.
type MessageWriter struct {
	OnBeginStream func()
	// OnMessage gets the notifications and questions.
	OnMessage, OnAnswer func(wire.Message) error
}

// Streams implements ResponseWriter.
func (MessageWriter) Streams() bool { return true }

// Rewrites implements ResponseWriter.
func (MessageWriter) Rewrites([]byte) bool { return true }

// SetSession implements ResponseWriter.
func (MessageWriter) SetSession(session.ID) {}

// BeginStream implements ResponseWriter.
func (w MessageWriter) BeginStream() {
	if w.OnBeginStream != nil {
		w.OnBeginStream()
	}
}

// Send implements ResponseWriter.
func (w MessageWriter) Send(event sse.Event) error {
	if m := wire.Inspect(event.Data); w.OnMessage != nil && (m.Kind == wire.Request || m.Kind == wire.Notification) {
		return w.OnMessage(m)
	}
	return nil
}

// Answer implements ResponseWriter.
func (w MessageWriter) Answer(event sse.Event, _ bool) error {
	return w.OnAnswer(wire.Inspect(event.Data))
}
