package bridge

import (
	"context"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/internal/protocol/wire"
)

// stage is how far an exchange has got.
type stage uint8

const (
	// waiting: the request has not been sent.
	waiting stage = iota
	// running: the server has the request, and the client waits for the answer.
	running
	// abandoned: the client has gone, and the server is still at work.
	abandoned
	// cancelled: the server has been told to stop. Many servers neither stop nor say when they have finished.
	cancelled
	// finished: the server has answered, or never got the request.
	finished
	// listening is the only stage of a GET stream.
	listening
)

// exchange is one request to the server with all that comes back for it, or a GET stream. The session's lock guards its fields.
type exchange struct {
	id, progressToken wire.ID
	method            wire.Method
	// task is the task whose result the request waits for, or "".
	task string

	stage stage
	// since is when the exchange reached its stage.
	since time.Time
	// questions holds the ids of the latest questions that its client has been asked.
	questions []wire.ID

	out   chan wire.Message
	ctx   context.Context
	close context.CancelCauseFunc
}

// newExchange returns the exchange for a request, or for a GET stream if the request is zero.
// It copies what it needs, because a cancelled exchange can long outlive its message.
func newExchange(ctx context.Context, request wire.Message) *exchange {
	x := &exchange{
		id: wire.ID(strings.Clone(string(request.ID))), method: wire.Method(strings.Clone(string(request.Method))),
		progressToken: idAt(request, requestedProgress), since: time.Now(), out: make(chan wire.Message),
	}
	if request.Kind != wire.Request {
		x.stage = listening
	}
	if request.Method == "tasks/result" {
		x.task = strings.Clone(request.Param("taskId"))
	}
	x.ctx, x.close = context.WithCancelCause(ctx)
	return x
}

// idAt returns the string or number at a path in a message, or "".
func idAt(m wire.Message, path string) wire.ID {
	id, _ := wire.ParseID(strings.Clone(m.Get(path).Raw))
	return id
}

func (x *exchange) reach(s stage) { x.stage, x.since = s, time.Now() }

// open reports whether the client can still be sent a message.
func (x *exchange) open() bool {
	return (x.stage == running || x.stage == listening) && x.ctx.Err() == nil
}

// orphaned reports whether the server may still be at work for a client that no longer waits.
func (x *exchange) orphaned() bool { return x.stage == abandoned || x.stage == cancelled }

// atWork reports whether the server may be working on the request.
func (x *exchange) atWork() bool { return x.stage == running || x.orphaned() }

// housekeeping holds the methods that are about the connection, and start no work.
var housekeeping = []wire.Method{wire.Initialize, wire.Discover, wire.Ping, wire.Listen}

// isCall reports whether the server's logs and notifications can be about this request.
func (x *exchange) isCall() bool { return x.method != "" && !slices.Contains(housekeeping, x.method) }

// neverAsking holds the other methods that no server needs a person or a model for.
var neverAsking = []wire.Method{wire.SetLevel, wire.Subscribe, wire.Unsubscribe, wire.Complete}

// takesQuestions reports whether the response may carry a question. A listing's response may too: if the client
// has no GET stream, the gateway sends a listing to collect the questions that a server asks as its session opens.
func (x *exchange) takesQuestions() bool {
	return x.isCall() && !slices.Contains(neverAsking, x.method)
}

// doesWork reports whether the request can be the cause of a question.
func (x *exchange) doesWork() bool { return x.takesQuestions() && !x.method.IsListing() }

// mayAsk reports whether the request can cause a question that does not say which request it belongs to. A task's questions name the task.
func (x *exchange) mayAsk() bool {
	return x.doesWork() && !strings.HasPrefix(string(x.method), "tasks/")
}
