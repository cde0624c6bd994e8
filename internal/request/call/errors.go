package call

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/wire"
)

var (
	// ErrOtherEra tells the translate layer that a message has not run, because the upstream turned out to be of the other era.
	ErrOtherEra = errors.New("the upstream is of the other era")
	// ErrCallerOutdated ends a stream that was opened with a credential or with rules that no longer hold.
	ErrCallerOutdated = errors.New("the caller's credential has expired, or its rules have changed")
	// ErrClientTooSlow ends a call whose time ran out while the upstream was waiting for the client.
	ErrClientTooSlow = errors.New("the time ran out while waiting for the client")
	// ErrStaleAnswer refuses the answer to a question from an upstream session that has been replaced.
	ErrStaleAnswer = errors.New("the question is from an earlier session")
	// ErrMoved says that a message has not run, because another request has moved its session to another endpoint.
	ErrMoved = errors.New("the session has moved to another endpoint")
	// ErrSessionReset refuses a call because the upstream has lost what it kept in the client's session.
	ErrSessionReset = errors.New("the session has been reset")
	// ErrNotRecorded refuses a call that history.strict names.
	ErrNotRecorded = errors.New("calls of this tool have to be recorded before they run, and the gateway cannot store that now, so the call did not run; try again shortly")
	// ErrFinished turns away a client that resumes a request that has been answered.
	ErrFinished = errors.New("there is nothing left to resume")
	// ErrUnexpectedAnswer refuses a response that matches no open question.
	ErrUnexpectedAnswer = &wire.Error{Code: wire.CodeInvalidRequest, Message: "this response answers no request: its id is not one that the gateway sent, or is still waiting on"}
)

// ShouldReconnect reports whether a stream has ended for a reason that a new stream will not meet.
func ShouldReconnect(err error) bool {
	return errors.Is(err, platform.ErrShutdown) || errors.Is(err, ErrCallerOutdated)
}

// Refusal is a client's mistake that is answered with an HTTP status and plain text.
// A mistake that is answered with status 400 and a JSON-RPC error is a *wire.Error.
type Refusal struct {
	Status  int
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Overloaded refuses a call for which the gateway has no room.
type Overloaded struct {
	// Problem completes the sentence "The upstream ...".
	Problem    string
	Limit      Limit
	RetryAfter time.Duration
}

// Limit names the limit behind the reason "overloaded".
type Limit string

// The values of data.limit.
const (
	LimitConcurrency Limit = "max_concurrency"
	LimitBuffered    Limit = "max_buffered"
	LimitDescriptors Limit = "descriptors"
	LimitHeldCalls   Limit = "held_calls"
)

func (o *Overloaded) Error() string {
	return fmt.Sprintf("the upstream %s (%s); try again in a moment", o.Problem, o.Limit)
}

// ErrNoMemory refuses a large message for which no memory has come free.
var ErrNoMemory = &Overloaded{
	Problem: "could not be sent a message this large, because this gateway instance has no memory to spare (BREAKWATER_MAX_BUFFERED)", Limit: LimitBuffered, RetryAfter: time.Second,
}

// NoMemory returns the Failure for ErrNoMemory. Unlike Explain it needs no upstream, so it also serves a message that has not been read.
func NoMemory(c Call) error {
	executed, outcome := describeOutcome(c.Message, Attempt{})
	return &Failure{
		ID: c.Message.ID, Upstream: Clip(c.Client.Route.Upstream), Reason: reason.Overloaded, Executed: executed, Limit: LimitBuffered, RetryAfterMS: ErrNoMemory.RetryAfter.Milliseconds(),
		Message: "This gateway instance has no memory to spare for a message this large (BREAKWATER_MAX_BUFFERED), so it " + outcome + " Send less at a time, or wait a moment.",
	}
}

// BackingOff refuses a call because its caller's calls of that tool keep failing, though the upstream is alive.
type BackingOff struct{ RetryAfter time.Duration }

func (*BackingOff) Error() string { return "this caller's calls of the tool keep failing" }

// Rejection is an upstream's own 400 or 404, which is passed on with its body.
type Rejection struct {
	Status int
	Body   wire.Message
}

func (r *Rejection) Error() string { return fmt.Sprintf("the upstream answered HTTP %d", r.Status) }

// RejectedWith returns the body of a *Rejection, if err is one and its body is a JSON-RPC error.
func RejectedWith(err error) (answer wire.Message, ok bool) {
	if rejection, ok := errors.AsType[*Rejection](err); ok && rejection.Body.Failed {
		return rejection.Body, true
	}
	return wire.Message{}, false
}

// Executed says whether a failed request ran.
type Executed string

// The values of data.executed.
const (
	ExecutedNo      Executed = "no"
	ExecutedUnknown Executed = "unknown"
)

// Failure is the error for a well-formed message that the upstream could not answer
// or accept. Its JSON form is the data of the JSON-RPC error that the client gets.
type Failure struct {
	ID      wire.ID `json:"-"`
	Message string  `json:"-"`
	// Unwanted marks a request that its client has cancelled, and that should get no answer.
	Unwanted bool `json:"-"`
	// Err is the error that the failure explains, and Progress how far the call had got.
	Err      error    `json:"-"`
	Progress Progress `json:"-"`
	// Resendable tells the dispatch layer that the call may be sent again, to another endpoint or once this one is back.
	Resendable bool `json:"-"`
	// Isolated tells the isolate layer that the upstream is alive, and has failed only this call.
	Isolated bool `json:"-"`
	// Cause is the upstream's error as the log shows it. It may name addresses.
	Cause string `json:"-"`
	// Elicit, if it is not nil, turns the error into a request that the client open URL.
	Elicit era.URLRequest `json:"-"`

	Upstream     string        `json:"upstream"`
	Reason       reason.Reason `json:"reason"`
	Executed     Executed      `json:"executed"`
	RetryAfterMS int64         `json:"retry_after_ms,omitempty"`
	// Tool is set if only the calls of that tool are refused, and Limit for the reason "overloaded".
	Tool  string `json:"tool,omitempty"`
	Limit Limit  `json:"limit,omitempty"`
	// Action is what an operator can do about it.
	Action health.Action `json:"action,omitempty"`
	// URL is the page at which the caller connects, for the reason "needs_sign_in".
	URL string `json:"url,omitempty"`
}

func (f *Failure) Error() string { return f.Message }

// WithID returns a copy of the failure for the request with another id.
func (f *Failure) WithID(id wire.ID) *Failure {
	readdressed := *f
	readdressed.ID = id
	return &readdressed
}

// Response returns the failure as a JSON-RPC error, or as a request to open its URL.
func (f *Failure) Response() wire.Message {
	data, _ := json.Marshal(f) //nolint:errchkjson // strings and an integer
	answer := (&wire.Error{Code: wire.CodeGateway, Message: f.Message, Data: data}).Response(f.ID)
	if f.Elicit == nil {
		return answer
	}
	return f.Elicit(answer, f.URL, fmt.Sprintf("Connect your own account at %q, so that this client can use it as you.", f.Upstream))
}

// Denied refuses a message that the caller's rules forbid. It says the same whether or not the upstream exists.
func Denied(upstream string, m wire.Message) error {
	subject := "this"
	if m.Kind == wire.Request {
		subject = Subject(m)
	}
	return DeniedBecause(upstream, m, fmt.Sprintf("This caller may not use upstream %.80q for %s", upstream, subject), "allow it")
}

// DeniedBecause refuses a message that a rule or a setting forbids. why is a sentence
// without its full stop, and remedy completes the sentence "The gateway's operator can ...".
func DeniedBecause(upstream string, m wire.Message, why, remedy string) error {
	if m.Kind != wire.Request {
		return &Refusal{http.StatusForbidden, why + "."}
	}
	executed, outcome := describeOutcome(m, Attempt{})
	return &Failure{
		ID: m.ID, Upstream: Clip(upstream), Reason: reason.Denied, Executed: executed,
		Message: fmt.Sprintf("%s, so it %s Trying again will not help; the gateway's operator can %s.", why, outcome, remedy),
	}
}

// Clip shortens a client's or a server's text for a message or a log.
func Clip(text string) string {
	const longest = 200
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:longest], "") + "…"
}
