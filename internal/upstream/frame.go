package upstream

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
)

const (
	// readAhead is how much of an answer is read before any of it is passed on. Up
	// to this size, an answer that is cut short can still become an error.
	readAhead = 1 << 20
	// maxBuffered bounds an answer that has to be changed, and so cannot be streamed.
	maxBuffered = 64 << 20
)

// Frame is one thing that an upstream sent: a JSON body, or one event of a stream.
// Until Buffer is called, a large answer can only be passed on, and only while its Response is open.
type Frame struct {
	// Event holds the bytes, and for a stream the event's other fields. Only an
	// answer can have a Rest. The errors from reading Rest are an *Error.
	Event sse.Event
	// Message is what the bytes say. Its Kind is zero for an event that carries
	// no message, such as one that only sets an id.
	Message wire.Message

	// answers is the id of the request that this frame is the answer to, or "".
	answers wire.ID
	// pooled marks bytes that are in the Response's pooled buffer, and have not been fully parsed.
	pooled bool
}

// A largeBuffer takes a large message. Allocating one each time would cost more than passing the message on.
type largeBuffer [readAhead + 65<<10]byte

var largeBuffers = sync.Pool{New: func() any { return new(largeBuffer) }}

// takeBuffer returns a pooled buffer, which belongs to the response until releaseBuffer.
func (r *Response) takeBuffer() []byte {
	if r.buffer == nil {
		r.buffer, _ = largeBuffers.Get().(*largeBuffer)
	}
	return r.buffer[:0]
}

func (r *Response) releaseBuffer() {
	if r.buffer != nil {
		largeBuffers.Put(r.buffer)
		r.buffer = nil
	}
}

var (
	errNotJSONRPC   = malformed("answered with something other than JSON-RPC")
	errNotTheAnswer = malformed("sent a message that does not answer the request")
)

// Buffer reads all of an answer into memory that the caller may keep, and checks its syntax.
func (f *Frame) Buffer() error {
	if f.Event.Rest == nil && !f.pooled {
		return nil
	}
	if f.pooled {
		f.Event.Data, f.pooled = bytes.Clone(f.Event.Data), false
	}
	if err := readWhole(&f.Event, maxBuffered); err != nil {
		return err
	}
	f.Message = wire.Inspect(f.Event.Data)
	if f.Message.Kind != wire.Response {
		return errNotJSONRPC
	}
	if !f.Message.ID.Matches(f.answers) {
		return errNotTheAnswer
	}
	return nil
}

// readWhole moves an event's Rest into its Data.
func readWhole(event *sse.Event, limit int) error {
	if event.Rest == nil {
		return nil
	}
	buf := bytes.NewBuffer(event.Data)
	if _, err := buf.ReadFrom(io.LimitReader(event.Rest, int64(limit))); err != nil {
		return err
	}
	if buf.Len() > limit {
		return &Error{Fault: MessageTooLarge, Description: fmt.Sprintf("sent a message larger than %d MiB, which the gateway would have to hold whole", limit>>20)}
	}
	event.Data, event.Rest = buf.Bytes(), nil
	return nil
}

// pooledAnswer returns the event as a frame if it is the answer and is in the pooled
// buffer. It copies any other event out of that buffer.
func (r *Response) pooledAnswer(event *sse.Event) (_ Frame, ok bool) {
	if r.buffer == nil {
		return Frame{}, false
	}
	m, isResult := wire.Skim(event.Data, event.Rest == nil)
	idStillToCome := m.ID == "" && event.Rest != nil
	if isResult && r.request != "" && carriesMessage(event) && (m.ID.Matches(r.request) || idStillToCome) {
		return Frame{Event: *event, Message: m, answers: r.request, pooled: true}, true
	}
	event.Data = bytes.Clone(event.Data)
	r.releaseBuffer()
	return Frame{}, false
}

func carriesMessage(event *sse.Event) bool { return event.Name == messageName(event.Name) }

// messageName returns an event's name if that is one under which clients expect a message, and otherwise "".
func messageName(name string) string {
	if name == "message" {
		return name
	}
	return ""
}

// parse returns an event as a frame.
func (r *Response) parse(event sse.Event) Frame {
	inspect := wire.Inspect
	if event.Rest != nil {
		inspect = wire.InspectHead
	}
	m := inspect(event.Data)
	if m.Kind != wire.Response || r.request == "" {
		return Frame{Event: event, Message: m}
	}
	errorWithoutID := m.ID == "" && m.Failed && event.Rest == nil
	if errorWithoutID || m.ID.MatchesInOtherType(r.request) { // a client might go on waiting for its own id
		m = m.WithID(r.request)
		event.Data = m.Raw
	}
	if idStillToCome := m.ID == "" && event.Rest != nil; idStillToCome || m.ID.Matches(r.request) {
		return Frame{Event: event, Message: m, answers: r.request}
	}
	return Frame{Event: event, Message: m}
}
