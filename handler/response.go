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
	// A stream's headers wait this long for its first event, which usually is its last.
	headersWait = 50 * time.Millisecond
	// writeStall is how long a client may leave what it is sent unread.
	writeStall = 30 * time.Second
)

var errClientGone = errors.New("the client is gone")

// stage is how far a response has got.
type stage uint8

const (
	unwritten stage = iota // its status and type are still open
	streaming              // between two events
	cut                    // in the middle of a body that cannot be finished
	finished
)

// reply writes one response, as JSON or as a stream of events. It stays
// unwritten for as long as it can, so that an error can still have its status.
type reply struct {
	w       http.ResponseWriter
	control *http.ResponseController
	// What the client accepts. At least one is set.
	json, stream bool
	// bounded marks a front door that limits a response's size.
	bounded bool

	mu    sync.Mutex
	stage stage
	timer *time.Timer
	// sent counts the bytes of the body, and whole those up to the end of the last whole message.
	sent, whole int
}

// newReply reads Accept leniently. A client gets a stream only if it names that
// type, and gets JSON unless it names nothing else.
func newReply(w http.ResponseWriter, r *http.Request) *reply {
	accept := strings.ToLower(strings.Join(r.Header["Accept"], ","))
	stream := strings.Contains(accept, sse.ContentType)
	json := !stream || strings.Contains(accept, contentJSON) || strings.Contains(accept, "*/*")
	return &reply{w: w, control: http.NewResponseController(w), json: json, stream: stream, bounded: platform.Of(r.Context()).Function}
}

func (r *reply) acceptStreamOnly() { r.json, r.stream = false, true }

// Streams implements call.ResponseWriter.
func (r *reply) Streams() bool { return r.stream }

// Rewrites implements call.ResponseWriter.
func (*reply) Rewrites([]byte) bool { return false }

// SetSession implements call.ResponseWriter.
func (r *reply) SetSession(id session.ID) { r.w.Header().Set(mcp.HeaderSessionID, string(id)) }

// BeginStream implements call.ResponseWriter.
func (r *reply) BeginStream() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage == unwritten {
		r.speakIn(headersWait)
	}
}

// keepAlive turns the response into a stream if the answer is long in coming.
func (r *reply) keepAlive() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.speakIn(keepAliveEvery)
}

func (r *reply) speakIn(wait time.Duration) {
	switch {
	case !r.stream:
	case r.timer == nil:
		r.timer = time.AfterFunc(wait, func() { _ = r.flushStream() }) // the next write fails too
	default:
		r.timer.Reset(wait)
	}
}

// flushStream sends a comment, and before it the stream's headers if they have not gone.
func (r *reply) flushStream() error {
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
func (r *reply) Send(event sse.Event) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.writeEvent(event, streaming)
}

// Answer implements call.ResponseWriter.
func (r *reply) Answer(event sse.Event, streamed bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	streamed = streamed || r.bounded && event.Rest != nil // only a stream can still end in an error
	if r.stage == unwritten && r.json && (!streamed || !r.stream) {
		return r.writeBody(http.StatusOK, contentJSON, event.Data, event.Rest)
	}
	if r.stage == unwritten && event.Rest == nil {
		// With its length known, the whole response leaves in one packet.
		r.w.Header().Set("Content-Length", strconv.Itoa(sse.Size(event)))
	}
	return r.writeEvent(event, finished)
}

// status finishes a response that has no body.
func (r *reply) status(code int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage == unwritten {
		r.stage = finished
		r.w.WriteHeader(code)
	}
}

// fail says what went wrong, in whatever way is still open.
func (r *reply) fail(p problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.salvage()
	switch {
	case r.stage == unwritten && (r.json || p.status != http.StatusOK):
		setHeaders(r.w, p.header)
		_ = r.writeBody(p.status, p.contentType, p.body, nil)
	case r.stage <= streaming && p.answer != nil:
		_ = r.writeEvent(sse.Event{Data: p.answer}, finished)
	}
}

// salvage makes room for an error in a response that was cut short, and reports whether the platform has allowed that.
func (r *reply) salvage() bool {
	stream := r.w.Header().Get("Content-Type") == sse.ContentType
	switch buffer, rewinds := r.w.(platform.Rewinder); {
	case r.stage != cut:
	case rewinds:
		buffer.Rewind(r.whole)
		if r.sent = r.whole; r.whole == 0 {
			r.stage = unwritten
		} else if stream {
			r.stage = streaming
		}
		return true
	case r.bounded && stream:
		// Clients pass over an event of a type that they do not know.
		if _, err := io.WriteString(r, "\nevent: truncated\n\n"); err == nil {
			r.stage = streaming
			return true
		}
	}
	return false
}

// abandon gives up on a client that seems to have left. If it has only closed its
// half of the connection, it must not take an empty response for success.
func (r *reply) abandon() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stage = cut
}

// close ends the response. One that was cut short must not look whole.
func (r *reply) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
	}
	last := r.stage
	if r.stage = finished; last == cut {
		panic(http.ErrAbortHandler)
	}
}

func (r *reply) beginEvent() {
	if r.stage == unwritten {
		header := r.w.Header()
		header.Set("Content-Type", sse.ContentType)
		header.Set("Cache-Control", "no-cache, no-transform")
		header.Set("X-Accel-Buffering", "no") // nginx would hold events back
	}
	r.stage = cut
}

func (r *reply) writeEvent(event sse.Event, next stage) error {
	if r.stage > streaming {
		return errClientGone
	}
	r.beginEvent()
	if err := sse.Write(r, event); err != nil {
		return err
	}
	return r.flush(next)
}

func (r *reply) writeBody(status int, contentType string, body []byte, rest io.Reader) error {
	r.stage = cut
	header := r.w.Header()
	header.Set("Content-Type", contentType)
	header.Set("X-Content-Type-Options", "nosniff")
	if rest == nil {
		header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	r.w.WriteHeader(status)
	if err := r.copy(body, rest); err != nil {
		return err
	}
	// The server sends it when the handler returns. Any sooner, and the client's next request would have to wake two goroutines.
	r.stage = finished
	return nil
}

func (r *reply) copy(head []byte, rest io.Reader) error {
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
func (r *reply) Write(p []byte) (int, error) {
	const piece = 256 << 10 // each piece has its own deadline
	written := 0
	for len(p) > written {
		_ = r.control.SetWriteDeadline(time.Now().Add(writeStall)) // not every server has deadlines
		n, err := r.w.Write(p[written:min(written+piece, len(p))])
		if written, r.sent = written+n, r.sent+n; is[*platform.TooLarge](err) {
			return written, err
		} else if err != nil {
			return written, fmt.Errorf("%w: %w", errClientGone, err)
		}
	}
	return written, nil
}

func (r *reply) flush(next stage) error {
	if err := r.control.Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
		return fmt.Errorf("%w: %w", errClientGone, err)
	}
	if r.stage = next; next == streaming {
		r.whole = r.sent
		r.speakIn(keepAliveEvery)
	}
	return nil
}

func writeText(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", contentText)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text+"\n")
}
