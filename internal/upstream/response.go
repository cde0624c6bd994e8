package upstream

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
)

// drainTimeout is how long a finished stream gets to close by itself, which
// keeps its connection in the pool.
const drainTimeout = 20 * time.Millisecond

// ErrEndedEarly is the error for a stream that closes normally but without an answer.
var ErrEndedEarly = &Error{Fault: Broken, Description: "ended the stream without an answer"}

// Response is what an upstream is sending back, as JSON or as a stream.
type Response struct {
	ctx    context.Context
	client Client
	http   *http.Response
	// session is that of the request, with the cookies that this response has set.
	session Session
	// body is nil until the first frame is read. length is its size, or -1.
	body   *bufio.Reader
	length int64

	// request is the id of the request whose answer is expected, or "" on a GET stream.
	request    wire.ID
	events     *sse.Reader
	queue      []Frame
	complete   bool
	onProgress func()
	buffer     messageBuffer
}

// Streamed reports whether the response is an event stream. Until a frame has been read, it goes by the content type.
func (r *Response) Streamed() bool {
	if r.body != nil {
		return r.events != nil
	}
	return r.labelled(sse.ContentType)
}

func (r *Response) labelled(mediaType string) bool {
	label, _, _ := strings.Cut(r.http.Header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(label), mediaType)
}

// Session returns the session that the request was in, or that the upstream has opened with this response.
func (r *Response) Session() Session {
	session := r.session
	session.Replica = r.client.Replica
	session.ID = cmp.Or(session.ID, SessionID(r.http.Header.Get(mcp.HeaderSessionID)))
	return session
}

// OnProgress has f called whenever more of a JSON body or a large event arrives.
// Comments on a stream do not count: a framework sends them for a hung tool too.
func (r *Response) OnProgress(f func()) { r.onProgress = f }

// OnWait has pause called before the response may wait for memory, and its result afterwards.
func (r *Response) OnWait(pause func() (resume func())) { r.buffer.onWait = pause }

// Close releases the response.
func (r *Response) Close() {
	r.buffer.release()
	r.buffer.releaseEvent()
	if r.complete && r.events != nil {
		r.discard()
		return
	}
	r.closeBody()
}

// closeBody also ends a read that is in progress.
func (r *Response) closeBody() { _ = r.http.Body.Close() }

// discard reads and closes a body that is of no interest, so that its connection can be reused.
func (r *Response) discard() {
	defer time.AfterFunc(drainTimeout, r.closeBody).Stop()
	_, _ = io.Copy(io.Discard, r.http.Body)
	r.closeBody()
}

func (r *Response) succeeded() bool { return r.http.StatusCode/100 == 2 }

// open prepares the response to the given request for reading, or turns its status into an error.
func (r *Response) open(request wire.ID) (*Response, error) {
	r.request = request
	if r.succeeded() {
		return r, nil
	}
	// The status says what happened, so a body that is slow or broken is not waited for.
	timeout := time.AfterFunc(time.Second, r.closeBody)
	var raw []byte
	if body, _, err := Decompress(r.http); err == nil {
		raw, _ = io.ReadAll(io.LimitReader(body, readAhead))
	}
	timeout.Stop()
	r.Close()
	body := r.redactor().message(wire.Inspect(raw))
	if body.ID.MatchesInOtherType(request) {
		body = body.WithID(request)
	}
	failure := statusError(r.http, body, time.Now())
	failure.Unsent = slices.Contains(r.client.notRunStatuses, r.http.StatusCode)
	failure.refusal = refusalOf(r.http.StatusCode, body, raw, request)
	r.addBridgeCause(failure)
	answered := body.Failed && request != "" && body.ID.Matches(request)
	if answered && failure.Fault == ServerError && failure.RetryAfter == 0 {
		// The server is working: it has answered this very request with a JSON-RPC error.
		r.queue = []Frame{{Event: sse.Event{Data: body.Raw}, Message: body, answers: request}}
		return r, nil
	}
	return nil, failure
}

// ReadFrames passes each frame before the answer to handle, and returns the answer.
// It stops at handle's first error. Its own errors are an *Error: ErrEndedEarly if
// the stream closes normally without an answer, as a GET stream always does.
func (r *Response) ReadFrames(handle func(Frame) error) (answer Frame, err error) {
	for {
		frame, err := r.next()
		if err == nil {
			err = r.redactor().frame(&frame)
		}
		switch {
		case err == io.EOF: //nolint:errorlint // an *Error that wraps io.EOF is a broken connection
			return Frame{}, ErrEndedEarly
		case err != nil:
			return Frame{}, err
		case frame.answers != "":
			r.complete = frame.Event.Rest == nil
			return frame, nil
		}
		if err := handle(frame); err != nil {
			return Frame{}, err
		}
	}
}

func (r *Response) next() (frame Frame, err error) {
	switch {
	case len(r.queue) > 0:
		frame, r.queue = r.queue[0], r.queue[1:]
		return frame, nil
	case r.body == nil:
		if err := r.begin(); err != nil {
			return Frame{}, r.readError(err)
		}
		return r.next()
	case r.events != nil:
		return r.nextEvent()
	default:
		return r.readJSON()
	}
}

// begin decides by the body's first bytes whether it is JSON or an event stream, since servers label either as the other.
func (r *Response) begin() error {
	const byteOrderMark, fieldStart = "\uFEFF", len("data:")
	labelledStream := r.Streamed()
	source, length, err := Decompress(r.http)
	if err != nil {
		return err
	}
	r.body, r.length = bufio.NewReaderSize(source, fieldStart), length
	for {
		start, err := r.body.Peek(fieldStart)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		padding := len(start) - len(bytes.TrimLeft(bytes.TrimPrefix(start, []byte(byteOrderMark)), " \t\r\n"))
		if padding == 0 {
			if isJSON := len(start) > 0 && (start[0] == '{' || start[0] == '['); !isJSON && (labelledStream || sse.Begins(start)) {
				r.events = sse.NewReader(r.body, readAhead)
				r.events.Grow = r.buffer.grow
			}
			return nil
		}
		_, _ = r.body.Discard(padding) // it has been peeked at
		r.length -= int64(padding)
		if !labelledStream && r.onProgress != nil {
			r.onProgress()
		}
	}
}

func (r *Response) readJSON() (Frame, error) {
	event, err := r.readBody()
	if err != nil {
		return Frame{}, err
	}
	frame, err := r.buffer.frameOf(&event, r.request)
	switch {
	case err != nil:
		return Frame{}, err
	case frame.answers != "":
		return frame, nil
	case len(event.Data) == 0:
		return Frame{}, malformed("sent an empty answer")
	case frame.Message.Kind != 0:
		return Frame{}, errNotTheAnswer
	case r.enqueueBatch(event):
		return r.next()
	default:
		return Frame{}, errNotJSONRPC
	}
}

// readBody reads a body of up to readAhead bytes whole. Of a larger one it reads the start, and leaves the rest in Rest.
func (r *Response) readBody() (sse.Event, error) {
	body, size := &bodyReader{r.body, r}, r.length
	if size > 0 && size < sse.Large { // the usual answer needs no more memory than its length
		data := make([]byte, size)
		_, err := io.ReadFull(body, data)
		return sse.Event{Data: data}, err
	}
	var data []byte
	if size < sse.Large { // it is not known
		var err error
		if data, err = io.ReadAll(io.LimitReader(body, sse.Large)); err != nil || len(data) < sse.Large {
			return sse.Event{Data: data}, err
		}
	}
	for len(data) <= readAhead {
		wanted := 2 * len(data)
		if size > readAhead { // only its start is needed
			wanted = memory.Small
		} else if size > int64(len(data)) {
			wanted = int(size) + 1 // so that the end is seen
		}
		var err error
		if data, err = r.buffer.grow(data, wanted); err == nil {
			data, err = fill(data, body)
		}
		if err == io.EOF { //nolint:errorlint // an *Error that wraps io.EOF is a broken connection
			return sse.Event{Data: data}, nil
		} else if err != nil || size > readAhead {
			return sse.Event{Data: data, Rest: body, RestSize: size - int64(len(data))}, err
		}
	}
	return sse.Event{Data: data, Rest: body}, nil
}

func (r *Response) nextEvent() (Frame, error) {
	r.buffer.releaseEvent()
	event, err := r.events.Next()
	if err != nil {
		return r.lastFrame(err)
	}
	if event.Name == CauseEvent {
		return Frame{}, &Error{Fault: Broken, Description: r.redactor().cause(string(event.Data))}
	}
	if event.Rest != nil {
		event.Rest = &bodyReader{event.Rest, r}
	}
	frame, err := r.buffer.frameOf(event, r.request)
	switch {
	case err != nil:
		return Frame{}, err
	case frame.answers != "":
		frame.Event.Name = messageName(event.Name) // clients look at no other event
		return frame, nil
	case len(bytes.TrimSpace(event.Data)) == 0, !carriesMessage(event):
		return Frame{Event: *event}, nil
	case frame.Message.Kind != 0:
		return frame, nil
	case r.enqueueBatch(*event):
		return r.next()
	default: // a stray event, such as a home-made keep-alive
		return Frame{Event: sse.Event{ID: event.ID, Retry: event.Retry}}, nil
	}
}

// lastFrame takes the error that has ended a stream. An answer that is complete counts even without the blank line after it.
func (r *Response) lastFrame(err error) (Frame, error) {
	if unfinished := r.events.Unfinished(); errors.Is(err, io.ErrUnexpectedEOF) && len(unfinished.Data) <= readAhead {
		unfinished.Data = bytes.Clone(unfinished.Data) // it may be in the pooled buffer
		if frame := parseFrame(unfinished, r.request); frame.answers != "" {
			return frame, nil
		}
	}
	return Frame{}, r.readError(err)
}

// enqueueBatch reports whether the event holds a JSON array of messages, which it then adds to the queue.
func (r *Response) enqueueBatch(event sse.Event) bool {
	batch := wire.InspectBatch(event.Data)
	for i, m := range batch {
		member := sse.Event{Name: event.Name, Data: m.Raw}
		if i == len(batch)-1 {
			member.ID = event.ID
		}
		r.queue = append(r.queue, parseFrame(member, r.request))
	}
	return len(batch) > 0
}

func (r *Response) readError(err error) error {
	switch {
	case AsError(err) != nil: // there was no room for an event
		return err
	case errors.Is(err, io.EOF):
		return io.EOF
	case errors.Is(err, sse.ErrFieldTooLong):
		return &Error{Fault: Malformed, Description: "sent a malformed event stream", Err: err}
	default:
		return transportError(r.ctx, err, true)
	}
}

// bodyReader reports progress on a body, and turns its errors into an *Error.
type bodyReader struct {
	src io.Reader
	res *Response
}

func (b *bodyReader) Read(p []byte) (int, error) {
	n, err := b.src.Read(p)
	if n > 0 && b.res.onProgress != nil {
		b.res.onProgress()
	}
	if err != nil {
		err = b.res.readError(err)
	}
	return n, err
}
