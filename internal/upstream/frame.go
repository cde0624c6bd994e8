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
	// hold is how much of an answer is read before any of it is passed on. Up to
	// this size, an answer that is cut short can still become an error.
	hold = 1 << 20
	// maxHeld bounds an answer that has to be changed, and so cannot be passed on as it comes.
	maxHeld = 64 << 20
)

// Part is one thing that an upstream sent: a JSON body, or one event of a stream.
// A large answer is good only for passing on, and only until its Response is closed, unless Hold is called.
type Part struct {
	// Event holds the bytes, and for a stream the event's other fields. Only an
	// answer can have a Rest, whose errors are an *Error.
	Event sse.Event
	// Message is what the bytes say. Its Kind is zero for an event that carries
	// no message, such as one that only sets an id.
	Message wire.Message
	// Answer marks the response to the request that was sent.
	Answer bool
	// borrowed marks bytes that are in a room, and have only been skimmed.
	borrowed bool
	// call is the request that it has been taken to answer, perhaps before its id had come.
	call wire.ID
}

// A room takes a large message. Making one for each would cost more than passing it on.
type room [hold + 65<<10]byte

var rooms = sync.Pool{New: func() any { return new(room) }}

// borrow returns the response's room, which is its own until giveBack.
func (r *Response) borrow() []byte {
	if r.room == nil {
		r.room, _ = rooms.Get().(*room)
	}
	return r.room[:0]
}

func (r *Response) giveBack() {
	if r.room != nil {
		rooms.Put(r.room)
		r.room = nil
	}
}

const notTheAnswer = "sent a message that does not answer the request"

// Hold makes an answer whole, checked, and the caller's to keep.
func (p *Part) Hold() error {
	if p.Event.Rest == nil && !p.borrowed {
		return nil
	}
	if p.borrowed {
		p.Event.Data, p.borrowed = bytes.Clone(p.Event.Data), false
	}
	if err := readWhole(&p.Event, maxHeld); err != nil {
		return err
	}
	if p.Message = wire.Inspect(p.Event.Data); p.Message.Kind != wire.Response {
		return garbage("answered with something other than JSON-RPC")
	}
	if !p.Message.ID.Matches(p.call) {
		return garbage(notTheAnswer)
	}
	return nil
}

// readWhole holds a large event, since something in it may have to change.
func readWhole(event *sse.Event, limit int) error {
	if event.Rest == nil {
		return nil
	}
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

// skim returns what is in the room as a part if that is the answer. Otherwise it moves the event out of the room.
func (r *Response) skim(event *sse.Event) (_ Part, ok bool) {
	if r.room == nil {
		return Part{}, false
	}
	m, ok := wire.Skim(event.Data, event.Rest == nil)
	if ok && r.call != "" && (event.Name == "" || event.Name == "message") && (m.ID.Matches(r.call) || m.ID == "" && event.Rest != nil) {
		return Part{Event: *event, Message: m, Answer: true, borrowed: true, call: r.call}, true
	}
	event.Data = bytes.Clone(event.Data)
	r.giveBack()
	return Part{}, false
}

func (r *Response) inspect(event sse.Event) Part {
	var m wire.Message
	if event.Rest != nil {
		m = wire.InspectHead(event.Data)
	} else {
		m = wire.Inspect(event.Data)
	}
	part := Part{Event: event, Message: m, call: r.call}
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
