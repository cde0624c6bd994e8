package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/sse"
	"example.com/breakwater/internal/wire"
)

const (
	// hold is how much of an answer is read before any of it is passed on. Up to
	// this size, an answer that is cut short can still become an error.
	hold = 1 << 20
	// drainTimeout is how long a finished stream gets to close by itself, which
	// keeps its connection in the pool.
	drainTimeout = 20 * time.Millisecond
)

// Part is one thing that an upstream sent: a JSON body, or one event of a stream.
type Part struct {
	// Event holds the bytes, and for a stream the event's other fields. Only an
	// answer can have a Rest, whose errors are an *Error.
	Event sse.Event
	// Message is what the bytes say. Its Kind is zero for an event that carries
	// no message, such as one that only sets an id.
	Message wire.Message
	// Answer marks the response to the request that was sent.
	Answer bool
}

// Response is what an upstream is sending back, as JSON or as a stream.
type Response struct {
	ctx    context.Context
	cancel context.CancelFunc
	http   *http.Response

	call     wire.ID
	events   *sse.Reader
	queue    []Part
	answered bool
	progress func()
}

// Streamed reports whether the response is an event stream.
func (r *Response) Streamed() bool {
	mediaType, _, _ := strings.Cut(r.http.Header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), sse.ContentType)
}

// SessionID returns the session that the upstream opened with this response, if any.
func (r *Response) SessionID() SessionID { return SessionID(r.http.Header.Get(mcp.HeaderSessionID)) }

// OnProgress has f called whenever more of a JSON body or a large event arrives.
// Comments on a stream are no progress: a framework sends them for a hung tool too.
func (r *Response) OnProgress(f func()) { r.progress = f }

// Close releases the response.
func (r *Response) Close() {
	if r.answered && r.events != nil {
		_ = r.discard()
		return
	}
	_ = r.http.Body.Close()
	r.cancel()
}

// discard reads a body that is of no interest, so that its connection can be reused.
func (r *Response) discard() error {
	defer r.cancel()
	defer time.AfterFunc(drainTimeout, r.cancel).Stop()
	_, _ = io.Copy(io.Discard, r.http.Body)
	return r.http.Body.Close()
}

func succeeded(r *Response) bool { return r.http.StatusCode/100 == 2 }

// open readies the response to the request call, or turns its status into an error.
func (r *Response) open(call wire.ID) (*Response, error) {
	r.call = call
	if succeeded(r) {
		if r.Streamed() {
			r.events = sse.NewReader(r.http.Body, hold)
		}
		return r, nil
	}
	// The status is the news. A body that is slow or broken only leaves it unexplained.
	stop := time.AfterFunc(time.Second, r.cancel)
	raw, _ := io.ReadAll(io.LimitReader(r.http.Body, hold))
	stop.Stop()
	r.Close()
	body := wire.Inspect(raw)
	failure := statusError(r.http, body, time.Now())
	ownError := body.Failed && call != "" && body.ID.Matches(call) && failure.RetryAfter == 0
	if ownError && failure.Fault == ServerError {
		// The server is working, and has answered this very request.
		r.queue = []Part{{Event: sse.Event{Data: raw}, Message: body, Answer: true}}
		return r, nil
	}
	return nil, failure
}

// Next returns the next part. After the answer there is no other. The error is
// io.EOF if a stream ended in good order, and otherwise an *Error.
func (r *Response) Next() (part Part, err error) {
	switch {
	case len(r.queue) > 0:
		part, r.queue = r.queue[0], r.queue[1:]
	case r.events != nil:
		part, err = r.nextEvent()
	default:
		part, err = r.readJSON()
	}
	r.answered = part.Answer && part.Event.Rest == nil
	return part, err
}

func (r *Response) readJSON() (Part, error) {
	body := &watchedReader{r.http.Body, r}
	buf := bytes.NewBuffer(make([]byte, 0, min(max(r.http.ContentLength, 0), hold)+bytes.MinRead))
	if _, err := buf.ReadFrom(io.LimitReader(body, hold+1)); err != nil {
		return Part{}, err
	}
	event := sse.Event{Data: bytes.TrimPrefix(buf.Bytes(), []byte("\uFEFF"))}
	if buf.Len() > hold {
		event.Rest = body
	}
	part := r.inspect(event)
	switch {
	case part.Answer:
		return part, nil
	case len(event.Data) == 0:
		return Part{}, garbage("sent an empty answer")
	case part.Message.Kind != 0:
		return Part{}, garbage("sent a message that does not answer the request")
	default:
		return Part{}, garbage("answered with something other than JSON-RPC")
	}
}

func (r *Response) nextEvent() (Part, error) {
	event, err := r.events.Next()
	if err != nil {
		return Part{}, r.readError(err)
	}
	if event.Rest != nil {
		event.Rest = &watchedReader{event.Rest, r}
		if part := r.inspect(*event); part.Answer {
			return part, nil
		}
		if err := readWhole(event, wire.MaxBody); err != nil {
			return Part{}, err
		}
	}
	if len(bytes.TrimSpace(event.Data)) == 0 || event.Name != "" && event.Name != "message" {
		return Part{Event: *event}, nil
	}
	if part := r.inspect(*event); part.Message.Kind != 0 {
		return part, nil
	}
	for _, m := range wire.InspectBatch(event.Data) {
		r.queue = append(r.queue, r.inspect(sse.Event{Name: event.Name, Data: m.Raw}))
	}
	if len(r.queue) == 0 {
		return Part{}, garbage("sent an event that is not JSON-RPC")
	}
	r.queue[len(r.queue)-1].Event.ID = event.ID
	return r.Next()
}

// maxHeld bounds an answer that has to be changed, and so cannot be passed on as it comes.
const maxHeld = 64 << 20

// Hold reads the rest of a large answer.
func (p *Part) Hold() error {
	if p.Event.Rest == nil {
		return nil
	}
	if err := readWhole(&p.Event, maxHeld); err != nil {
		return err
	}
	if p.Message = wire.Inspect(p.Event.Data); p.Message.Kind != wire.Response {
		return garbage("answered with something other than JSON-RPC")
	}
	return nil
}

// readWhole holds a large event, since something in it may have to change.
func readWhole(event *sse.Event, limit int) error {
	buf := bytes.NewBuffer(event.Data)
	if _, err := buf.ReadFrom(io.LimitReader(event.Rest, int64(limit))); err != nil {
		return err
	}
	if buf.Len() > limit {
		return &Error{Fault: MessageTooLarge, What: fmt.Sprintf("sent a message larger than %d MiB, which the gateway would have to hold whole", limit>>20)}
	}
	event.Data, event.Rest = buf.Bytes(), nil
	return nil
}

func (r *Response) inspect(event sse.Event) Part {
	var m wire.Message
	if event.Rest != nil {
		m = wire.InspectHead(event.Data)
	} else {
		m = wire.Inspect(event.Data)
	}
	part := Part{Event: event, Message: m}
	switch {
	case m.Kind != wire.Response || r.call == "":
	case m.ID != "":
		part.Answer = m.ID.Matches(r.call)
	case event.Rest != nil: // its id is still to come
		part.Answer = true
	case m.Failed: // without an id, the client would go on waiting
		part.Message = m.WithID(r.call)
		part.Event.Data, part.Answer = part.Message.Raw, true
	}
	return part
}

func (r *Response) readError(err error) error {
	switch {
	case errors.Is(err, io.EOF):
		return io.EOF
	case errors.Is(err, sse.ErrFieldTooLong):
		return &Error{Fault: Garbage, What: "sent a malformed event stream", Err: err}
	default:
		return transportError(r.ctx, err, true)
	}
}

func garbage(what string) *Error { return &Error{Fault: Garbage, What: what} }

// ErrEndedEarly is the error for a stream that ends in good order but without its answer.
var ErrEndedEarly = &Error{Fault: Broken, What: "ended the stream without an answer"}

// watchedReader reports progress on a body, and classifies its errors.
type watchedReader struct {
	src io.Reader
	res *Response
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.src.Read(p)
	if n > 0 && w.res.progress != nil {
		w.res.progress()
	}
	if err != nil {
		err = w.res.readError(err)
	}
	return n, err
}
