package handler

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/sse"
)

const (
	contentJSON = "application/json"
	// keepAliveEvery is well inside the idle limits of common proxies and clients.
	keepAliveEvery = 15 * time.Second
	// A stream's headers wait this long for its first event. That is usually the answer, and all then leaves in one packet.
	headersWait = 50 * time.Millisecond
	// writeStall is how long a write may wait for a client that does not read.
	writeStall = 30 * time.Second
)

var errClientGone = errors.New("the client is gone")

// stage is how far a response has got.
type stage uint8

const (
	unwritten  stage = iota // its status and type are still open
	streaming               // between two events
	midMessage              // in the middle of a message. If the response ends here, it has been cut short
	finished
)

// responseWriter writes one response, as JSON or as a stream of events. It stays
// unwritten for as long as it can, so that an error can still have its status.
type responseWriter struct {
	w       http.ResponseWriter
	control *http.ResponseController
	// What the client accepts. At least one is set.
	json, stream bool
	// sizeLimited marks a Lambda front end, which limits a response's size.
	sizeLimited bool

	mu    sync.Mutex
	stage stage
	timer *time.Timer
	// sent counts the bytes of the body, and complete those up to the end of the last complete message.
	sent, complete int
}

// newResponseWriter reads Accept leniently. A client can get a stream only if it names
// text/event-stream. It can get JSON unless that is all that it names.
func newResponseWriter(w http.ResponseWriter, r *http.Request) *responseWriter {
	accept := strings.ToLower(strings.Join(r.Header["Accept"], ","))
	stream := strings.Contains(accept, sse.ContentType)
	json := !stream || strings.Contains(accept, contentJSON) || strings.Contains(accept, "*/*")
	return &responseWriter{w: w, control: http.NewResponseController(w), json: json, stream: stream, sizeLimited: platform.Of(r.Context()).Function}
}

func (r *responseWriter) acceptStreamOnly() { r.json, r.stream = false, true }

// Streams implements call.ResponseWriter.
func (r *responseWriter) Streams() bool { return r.stream }

// Rewrites implements call.ResponseWriter.
func (*responseWriter) Rewrites([]byte) bool { return false }

// SetSession implements call.ResponseWriter.
func (r *responseWriter) SetSession(id session.ID) { r.w.Header().Set(mcp.HeaderSessionID, string(id)) }

// BeginStream implements call.ResponseWriter.
func (r *responseWriter) BeginStream() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage == unwritten {
		r.flushIn(headersWait)
	}
}

// keepAlive turns the response into a stream if the answer is long in coming.
func (r *responseWriter) keepAlive() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flushIn(keepAliveEvery)
}

func (r *responseWriter) flushIn(wait time.Duration) {
	if r.timer != nil {
		r.timer.Reset(wait)
	} else if r.stream {
		r.timer = time.AfterFunc(wait, func() { _ = r.flushStream() }) // if this fails, so does the next write
	}
}

// flushStream sends a keep-alive comment, after the stream's headers if those have not been sent.
func (r *responseWriter) flushStream() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage > streaming {
		return nil
	}
	r.beginEvent()
	if _, err := io.WriteString(r, sse.KeepAlive); err != nil {
		return err
	}
	return r.flush(streaming)
}

// Send implements call.ResponseWriter.
func (r *responseWriter) Send(event sse.Event) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.writeEvent(event, streaming)
}

// Answer implements call.ResponseWriter.
func (r *responseWriter) Answer(event sse.Event, streamed bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	streamed = streamed || r.sizeLimited && event.Rest != nil // only a stream can still end in an error
	if r.stage == unwritten && r.json && (!streamed || !r.stream) {
		return r.writeBody(http.StatusOK, contentJSON, event)
	}
	if r.stage == unwritten && event.Rest == nil {
		// With its length known, the whole response leaves in one packet.
		r.w.Header().Set("Content-Length", strconv.Itoa(sse.Size(event)))
	}
	return r.writeEvent(event, finished)
}

// status finishes a response that has no body.
func (r *responseWriter) status(code int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage == unwritten {
		r.stage = finished
		r.w.WriteHeader(code)
	}
}

// fail sends an error: as the whole response if nothing has been sent, and otherwise as the last event.
func (r *responseWriter) fail(p errorResponse) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropPartial()
	switch {
	case r.stage == unwritten && (r.json || p.status != http.StatusOK):
		setHeaders(r.w, p.header)
		_ = r.writeBody(p.status, p.contentType, sse.Event{Data: p.body})
	case r.stage <= streaming && p.answer != nil:
		setHeaders(r.w, p.header) // in case none has been sent yet
		_ = r.writeEvent(sse.Event{Data: p.answer}, finished)
	}
}

// dropPartial gets rid of a message that was cut short, so that an error can follow. It reports whether the platform allows that.
func (r *responseWriter) dropPartial() bool {
	if r.stage != midMessage {
		return false
	}
	stream := r.w.Header().Get("Content-Type") == sse.ContentType
	if buffer, ok := r.w.(platform.Rewinder); ok {
		buffer.Rewind(r.complete)
		r.sent = r.complete
		if r.complete == 0 {
			r.stage = unwritten
		} else if stream {
			r.stage = streaming
		}
		return true
	}
	if r.sizeLimited && stream {
		// Clients ignore an event of a type that they do not know.
		if _, err := io.WriteString(r, "\nevent: truncated\n\n"); err == nil {
			r.stage = streaming
		}
	}
	return r.stage == streaming
}

// abandon makes close abort the connection. A client that seems to have left may only
// have closed its half of the connection, and must not take an empty response for success.
func (r *responseWriter) abandon() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stage = midMessage
}

// close ends the response. It aborts the connection if a message was cut short, so that the response does not look complete.
func (r *responseWriter) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
	}
	last := r.stage
	r.stage = finished
	if last == midMessage {
		panic(http.ErrAbortHandler)
	}
}

func (r *responseWriter) beginEvent() {
	if r.stage == unwritten {
		header := r.w.Header()
		header.Set("Content-Type", sse.ContentType)
		header.Set("Cache-Control", "no-cache, no-transform")
		header.Set("X-Accel-Buffering", "no") // nginx would hold events back
	}
	r.stage = midMessage
}

func (r *responseWriter) writeEvent(event sse.Event, next stage) error {
	if r.stage > streaming {
		return errClientGone
	}
	r.beginEvent()
	if err := sse.Write(r, event); err != nil {
		return err
	}
	return r.flush(next)
}

func (r *responseWriter) writeBody(status int, contentType string, body sse.Event) error {
	r.stage = midMessage
	header := r.w.Header()
	header.Set("Content-Type", contentType)
	header.Set("X-Content-Type-Options", "nosniff")
	if body.Rest == nil || body.RestSize > 0 && !r.sizeLimited {
		header.Set("Content-Length", strconv.FormatInt(int64(len(body.Data))+body.RestSize, 10))
	}
	r.w.WriteHeader(status)
	if err := r.copy(body.Data, body.Rest); err != nil {
		return err
	}
	// There is no flush: the server sends the response when the handler returns. If it came
	// sooner, the client's next request would have to wake two goroutines.
	r.stage = finished
	return nil
}

func (r *responseWriter) copy(head []byte, rest io.Reader) error {
	_, err := r.Write(head)
	if err == nil && rest != nil {
		buf, _ := copyBuffers.Get().(*copyBuffer)
		defer copyBuffers.Put(buf)
		_, err = io.CopyBuffer(r, rest, buf[:])
	}
	return err
}

type copyBuffer [128 << 10]byte

var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// Write sends bytes of the body. r.mu must be held.
func (r *responseWriter) Write(p []byte) (int, error) {
	const piece = 256 << 10 // each piece has its own deadline
	written := 0
	for len(p) > written {
		_ = r.control.SetWriteDeadline(time.Now().Add(writeStall)) // not every server has deadlines
		n, err := r.w.Write(p[written:min(written+piece, len(p))])
		written, r.sent = written+n, r.sent+n
		if is[*platform.TooLarge](err) {
			return written, err
		} else if err != nil {
			return written, fmt.Errorf("%w: %w", errClientGone, err)
		}
	}
	return written, nil
}

func (r *responseWriter) flush(next stage) error {
	if err := r.control.Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
		return fmt.Errorf("%w: %w", errClientGone, err)
	}
	r.stage = next
	if next == streaming {
		r.complete = r.sent
		r.flushIn(keepAliveEvery)
	}
	return nil
}

func writeText(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", contentText)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text+"\n")
}
