package bridge

import (
	"net/http"
	"time"

	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
)

// writeTimeout bounds how long a client that does not read can stall the others of its session.
const writeTimeout = 30 * time.Second

// responseWriter writes a server's messages to one HTTP response.
type responseWriter struct {
	http.ResponseWriter
	// streaming is set once an event stream has begun, after which the status cannot change.
	streaming bool
}

func (w *responseWriter) beginStream() {
	w.Header().Set("Content-Type", sse.ContentType)
	w.streaming = true
}

func (w *responseWriter) flush() error { return http.NewResponseController(w.ResponseWriter).Flush() }

func (w *responseWriter) event(e sse.Event) error {
	w.beginStream()
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTimeout)) // not every writer has one
	return sse.Write(w, e)
}

// message writes a message as an event. An answer is not flushed, since it ends the response.
func (w *responseWriter) message(m wire.Message) error {
	if err := w.event(sse.Event{Data: m.Raw}); err != nil || m.Kind == wire.Response {
		return err
	}
	return w.flush()
}

// modernStatuses holds the errors for which the modern era prescribes an HTTP status.
var modernStatuses = map[wire.Code]int{
	wire.CodeMethodNotFound:     http.StatusNotFound,
	wire.CodeMissingCapability:  http.StatusBadRequest,
	wire.CodeUnsupportedVersion: http.StatusBadRequest,
}

// modernMessage is message for a server of the modern era.
func (w *responseWriter) modernMessage(m wire.Message) error {
	if !m.Failed || w.streaming || modernStatuses[m.ErrorCode()] == 0 {
		return w.message(m)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(modernStatuses[m.ErrorCode()])
	_, err := w.Write(m.Raw)
	return err
}
