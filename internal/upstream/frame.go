package upstream

import (
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
)

const (
	// readAhead is how much of an answer is read before any of it is passed on. Up
	// to this size, an answer that is cut short can still become an error.
	readAhead = 1 << 20
	// maxBuffered bounds an answer that has to be changed, and so cannot be streamed.
	maxBuffered = 64 << 20
	// maxOwnAnswer bounds the answer to one of the gateway's own requests. It is a little more than the limit on a listing.
	maxOwnAnswer = 9 << 20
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
	// pooledIn is the buffer that holds the bytes of a large answer. It is nil once they have been copied out and fully parsed.
	pooledIn *messageBuffer
}

var (
	errNotJSONRPC   = malformed("answered with something other than JSON-RPC")
	errNotTheAnswer = malformed("sent a message that does not answer the request")
)

// Buffer reads all of an answer into memory that the caller may keep, and checks its syntax.
func (f *Frame) Buffer() error { return f.bufferUpTo(maxBuffered) }

func (f *Frame) bufferUpTo(limit int) error {
	if f.pooledIn == nil {
		return nil
	}
	buffer := f.pooledIn
	f.pooledIn = nil
	if _, err := buffer.detach(&f.Event, limit); err != nil {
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

// pooledAnswer returns an event that is in the pooled buffer as a frame, if it is the answer to the request.
func (b *messageBuffer) pooledAnswer(event *sse.Event, request wire.ID) (_ Frame, ok bool) {
	if request == "" {
		return Frame{}, false
	}
	m, isResult := wire.Skim(event.Data, event.Rest == nil)
	idStillToCome := m.ID == "" && event.Rest != nil
	if isResult && carriesMessage(event) && (m.ID.Matches(request) || idStillToCome) {
		return Frame{Event: *event, Message: m, answers: request, pooledIn: b}, true
	}
	if event.Rest == nil {
		return Frame{}, false
	}
	frame := parseFrame(*event, request) // an error, or an answer with an odd id
	frame.pooledIn = b
	return frame, frame.answers != ""
}

// frameOf returns an event as a frame. A large answer stays in the pooled buffer. Any other
// large event is read whole, and counts against the memory budget until the next frame is read.
func (b *messageBuffer) frameOf(event *sse.Event, request wire.ID) (_ Frame, err error) {
	if b.pooled != nil {
		if frame, ok := b.pooledAnswer(event, request); ok {
			return frame, nil
		}
		b.eventCost, err = b.detach(event, wire.MaxBody)
		if err != nil {
			return Frame{}, err
		}
	}
	frame := parseFrame(*event, request)
	if frame.answers != "" {
		b.eventCost = 0 // the answer's memory is given back only when the request ends
	}
	return frame, nil
}

func carriesMessage(event *sse.Event) bool { return event.Name == messageName(event.Name) }

// messageName returns an event's name if clients expect a message under that name, and otherwise "".
func messageName(name string) string {
	if name == "message" {
		return name
	}
	return ""
}

// parseFrame returns an event as a frame, and marks it if it is the answer to the request.
func parseFrame(event sse.Event, request wire.ID) Frame {
	inspect := wire.Inspect
	if event.Rest != nil {
		inspect = wire.InspectHead
	}
	m := inspect(event.Data)
	if m.Kind != wire.Response || request == "" {
		return Frame{Event: event, Message: m}
	}
	errorWithoutID := m.ID == "" && m.Failed && event.Rest == nil
	if errorWithoutID || m.ID.MatchesInOtherType(request) { // a client might go on waiting for its own id
		m = m.WithID(request)
		event.Data = m.Raw
	}
	idStillToCome := m.ID == "" && event.Rest != nil
	if idStillToCome || m.ID.Matches(request) {
		return Frame{Event: event, Message: m, answers: request}
	}
	return Frame{Event: event, Message: m}
}
