package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
)

// ErrEndedEarly is the error for a stream that closes normally but without an answer.
var ErrEndedEarly = &Error{Fault: Broken, Description: "ended the stream without an answer"}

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
			isJSON := len(start) > 0 && (start[0] == '{' || start[0] == '[')
			if !isJSON && (labelledStream || sse.Begins(start)) {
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
	if size < sse.Large { // the size is not known
		var err error
		data, err = io.ReadAll(io.LimitReader(body, sse.Large))
		if err != nil || len(data) < sse.Large {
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
		data, err = r.buffer.grow(data, wanted)
		if err == nil {
			data, err = fill(data, body)
		}
		if err == io.EOF { //nolint:errorlint // an *Error that wraps io.EOF is a broken connection
			return sse.Event{Data: data}, nil
		}
		if err != nil || size > readAhead {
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
	case AsError(err) != nil: // there was no memory for an event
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
