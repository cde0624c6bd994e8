package upstream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
)

// drainTimeout is how long a finished stream gets to close by itself, which
// keeps its connection in the pool.
const drainTimeout = 20 * time.Millisecond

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
	room     *room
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
	if r.giveBack(); r.answered && r.events != nil {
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
			r.events.Room = r.borrow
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
	event, err := r.readBody()
	if err != nil {
		return Part{}, err
	}
	event.Data = bytes.TrimPrefix(event.Data, []byte("\uFEFF"))
	part, ok := r.skim(&event)
	if !ok {
		part = r.inspect(event)
	}
	switch {
	case part.Answer:
		return part, nil
	case len(event.Data) == 0:
		return Part{}, garbage("sent an empty answer")
	case part.Message.Kind != 0:
		return Part{}, garbage(notTheAnswer)
	default:
		return Part{}, garbage("answered with something other than JSON-RPC")
	}
}

// readBody holds a body, or the head of one that is too large for that.
func (r *Response) readBody() (sse.Event, error) {
	body, size := &watchedReader{r.http.Body, r}, r.http.ContentLength
	buf := bytes.NewBuffer(make([]byte, 0, min(max(size, 0), sse.Large)+bytes.MinRead))
	if _, err := buf.ReadFrom(io.LimitReader(body, sse.Large)); err != nil || buf.Len() < sse.Large {
		return sse.Event{Data: buf.Bytes()}, err
	}
	buf = bytes.NewBuffer(append(r.borrow(), buf.Bytes()...))
	if size <= hold {
		if _, err := buf.ReadFrom(io.LimitReader(body, hold+1-sse.Large)); err != nil || buf.Len() <= hold {
			return sse.Event{Data: buf.Bytes()}, err
		}
	}
	return sse.Event{Data: buf.Bytes(), Rest: body}, nil
}

func (r *Response) nextEvent() (Part, error) {
	event, err := r.events.Next()
	if err != nil {
		return Part{}, r.readError(err)
	}
	if event.Rest != nil {
		event.Rest = &watchedReader{event.Rest, r}
	}
	if part, ok := r.skim(event); ok {
		return part, nil
	}
	if event.Rest != nil {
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
