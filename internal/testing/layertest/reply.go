package layertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// Reply is a call.ResponseWriter that records what a client gets, and how its call has ended.
type Reply struct {
	// Err and Took are set once the handler has returned.
	Err  error
	Took time.Duration
	// HangUp ends the call's context.
	HangUp context.CancelFunc

	t    *testing.T
	done chan struct{}

	mu      sync.Mutex
	session session.ID
	begun   bool
	events  []sse.Event
	answer  wire.Message
}

// Serve runs a call through h, and returns when the call has ended.
func Serve(t *testing.T, h call.Handler, c call.Call) *Reply { return Start(t, h, c).Wait() }

// Start runs a call through h in the background. It returns when the call has ended or is waiting for something.
func Start(t *testing.T, h call.Handler, c call.Call) *Reply {
	ctx, cancel := context.WithCancel(t.Context())
	r, began := &Reply{HangUp: cancel, t: t, done: make(chan struct{})}, time.Now()
	go func() {
		defer close(r.done)
		defer cancel()
		r.Err = h.Serve(ctx, r, c)
		r.Took = time.Since(began)
	}()
	t.Cleanup(func() { r.Wait() })
	synctest.Wait()
	return r
}

// JSONOnly returns h as it serves a client that does not accept a stream.
func JSONOnly(h call.Handler) call.Handler {
	return call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		return h.Serve(ctx, jsonOnly{w}, c)
	})
}

type jsonOnly struct{ call.ResponseWriter }

func (jsonOnly) Streams() bool { return false }

// Wait waits for the handler to return. It fails the test after twice call.MaxDuration.
func (r *Reply) Wait() *Reply {
	r.t.Helper()
	select {
	case <-r.done:
	case <-time.After(2 * call.MaxDuration):
		r.t.Fatal("the call never ends")
	}
	synctest.Wait()
	return r
}

// Running reports whether the handler has yet to return.
func (r *Reply) Running() bool {
	synctest.Wait()
	select {
	case <-r.done:
		return false
	default:
		return true
	}
}

// Outcome waits for the end of the call, and describes it as one of:
//
//	result                   an answer with a result
//	error -32602             an answer with a JSON-RPC error
//	no answer                nil without an answer, which is how a notification is accepted
//	timeout, executed: no    a *call.Failure
//	HTTP 403                 a *call.Refusal, or a *call.Rejection whose body is not JSON-RPC
//	HTTP 400, error -32600   a *wire.Error, or a *call.Rejection
//
// Any other error is described by its text.
func (r *Reply) Outcome() string {
	r.t.Helper()
	answer := r.Wait().Message()
	failure, _ := errors.AsType[*call.Failure](r.Err)
	refusal, _ := errors.AsType[*call.Refusal](r.Err)
	rejection, _ := errors.AsType[*call.Rejection](r.Err)
	invalid, _ := errors.AsType[*wire.Error](r.Err)
	switch {
	case failure != nil:
		return fmt.Sprintf("%s, executed: %s", failure.Reason, failure.Executed)
	case refusal != nil:
		return fmt.Sprintf("HTTP %d", refusal.Status)
	case rejection != nil && rejection.Body.Failed:
		return fmt.Sprintf("HTTP %d, error %d", rejection.Status, rejection.Body.ErrorCode())
	case rejection != nil:
		return fmt.Sprintf("HTTP %d", rejection.Status)
	case invalid != nil:
		return fmt.Sprintf("HTTP 400, error %d", invalid.Code)
	case r.Err != nil:
		return r.Err.Error()
	case answer.Failed:
		return fmt.Sprintf("error %d", answer.ErrorCode())
	case answer.Kind == wire.Response:
		return "result"
	default:
		return "no answer"
	}
}

// Result waits for the end of the call, and fails the test if there is no result.
func (r *Reply) Result() gjson.Result {
	r.t.Helper()
	require.Equal(r.t, "result", r.Outcome(), "%v %s", r.Err, r.Message().Raw)
	return r.Message().Get("result")
}

// Failure waits for the end of the call, and fails the test if the error is not a *call.Failure.
func (r *Reply) Failure() (failure *call.Failure) {
	r.t.Helper()
	require.ErrorAs(r.t, r.Wait().Err, &failure)
	return failure
}

// Message returns the answer, which is zero if there has been none.
func (r *Reply) Message() wire.Message {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.answer
}

// Events returns what has been sent before the answer.
func (r *Reply) Events() []sse.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

// Sent returns the messages among the events.
func (r *Reply) Sent() (messages []wire.Message) {
	for _, event := range r.Events() {
		if m := wire.Inspect(event.Data); m.Kind != 0 {
			messages = append(messages, m)
		}
	}
	return messages
}

// Methods returns the method of each message in Sent.
func (r *Reply) Methods() (methods []wire.Method) {
	for _, m := range r.Sent() {
		methods = append(methods, m.Method)
	}
	return methods
}

// Session returns the session that has been announced, or "".
func (r *Reply) Session() session.ID {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.session
}

// Begun reports whether BeginStream has been called.
func (r *Reply) Begun() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.begun
}

// Streams implements call.ResponseWriter.
func (*Reply) Streams() bool { return true }

// Rewrites implements call.ResponseWriter.
func (*Reply) Rewrites([]byte) bool { return false }

// SetSession implements call.ResponseWriter.
func (r *Reply) SetSession(id session.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.session = id
}

// BeginStream implements call.ResponseWriter.
func (r *Reply) BeginStream() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.begun = true
}

// Send implements call.ResponseWriter.
func (r *Reply) Send(event sse.Event) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	event.Data = slices.Clone(event.Data)
	r.events = append(r.events, event)
	return nil
}

// Answer implements call.ResponseWriter.
func (r *Reply) Answer(event sse.Event, _ bool) error {
	var rest []byte
	if event.Rest != nil {
		var err error
		if rest, err = io.ReadAll(event.Rest); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = wire.Inspect(slices.Concat(event.Data, rest))
	return nil
}

// Strings returns the elements of a JSON array of strings.
func Strings(array gjson.Result) (texts []string) {
	for _, element := range array.Array() {
		texts = append(texts, element.Str)
	}
	return texts
}
