package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/wire"
)

// Fault says how an exchange failed, and so how far the request got. Retries and
// the circuit breaker decide on the fault, never on an error's text.
type Fault string

// After these faults the upstream has certainly not run the request.
const (
	// Unreachable: no connection was made (DNS, refused, TLS, proxy).
	Unreachable Fault = "unreachable"
	// SessionLost: the upstream no longer knows the session.
	SessionLost Fault = "session_lost"
	// Throttled: it answered 429.
	Throttled Fault = "throttled"
	// Unauthorized: it answered 401.
	Unauthorized Fault = "unauthorized"
	// NoCredentials: the gateway could not get the credentials to send.
	NoCredentials Fault = "no_credentials"
	// NotConnected: the upstream takes each caller's own credentials, and this caller has given none.
	NotConnected Fault = "not_connected"
	// IssuerUnavailable: the issuer of the credentials is not answering for now.
	IssuerUnavailable Fault = "issuer_away"
	// Forbidden: it answered 403.
	Forbidden Fault = "forbidden"
	// NeedsScope: it asked for a token with more scope.
	NeedsScope Fault = "needs_scope"
	// RequestTooLarge: it answered 413.
	RequestTooLarge Fault = "request_too_large"
	// WrongAddress: what answered is no MCP endpoint, or points to another host.
	WrongAddress Fault = "wrong_address"
	// Rejected: it turned the request down in some other way.
	Rejected Fault = "rejected"
	// NoDescriptor: the gateway's own machine had no descriptor or no memory for a connection.
	NoDescriptor Fault = "no_descriptor"
)

// After these faults the upstream may have run the request.
const (
	// Broken: the connection or the stream ended before the answer did.
	Broken Fault = "broken"
	// SessionBroken: the upstream no longer knew the session, and said so in a way that leaves open whether it ran the request.
	SessionBroken Fault = "session_broken"
	// Timeout: the answer did not come in time.
	Timeout Fault = "timeout"
	// ServerError: it answered 5xx.
	ServerError Fault = "server_error"
	// Malformed: it answered something that is not JSON-RPC.
	Malformed Fault = "garbage"
	// MessageTooLarge: it sent a message that the gateway has to buffer, and that is over the limit.
	MessageTooLarge Fault = "message_too_large"
	// NotDetached: it asked a question, and the gateway could not keep the call open until the answer.
	NotDetached Fault = "unheld"
	// NoMemory: it sent a message for which the gateway had no memory to spare.
	NoMemory Fault = "no_room"
	// Abandoned: the gateway or its client stopped waiting. The upstream is not to blame.
	Abandoned Fault = "abandoned"
)

// Error is an exchange that produced no JSON-RPC answer.
type Error struct {
	Fault Fault
	// Description completes the sentence "The upstream ...". It names no address and
	// no secret, so it may be shown to callers.
	Description string
	// Setting is the config key that cures the error, or "" if no such key is known. Description names it too.
	Setting string
	// Status is the HTTP status, or zero if none arrived.
	Status int
	// RetryAfter is the pause that a 429 or 503 asked for, or zero.
	RetryAfter time.Duration
	// Body is the body of a 4xx, without secrets. If Body.Failed is set, it is a JSON-RPC error.
	Body wire.Message
	// Unsent marks a failure from before the request itself was sent, whatever the Fault.
	Unsent bool
	// ForgotSession marks a handshake whose second request was refused for an unknown session.
	ForgotSession bool
	// Stale marks a reused connection that broke before any response. A server that
	// stops, or closes its idle connections, does that to many requests at once.
	Stale bool
	// Err is the underlying error, for logs. It may name addresses.
	Err error

	// refusal is zero unless the upstream has answered with a status that is not a success.
	refusal Refusal
}

func (e *Error) Error() string {
	if e.Err != nil {
		return fmt.Sprintf("upstream %s: %v", e.Description, e.Err)
	}
	return "upstream " + e.Description
}

func (e *Error) Unwrap() error { return e.Err }

// MayHaveRun reports whether the upstream may have acted on the request.
func (e *Error) MayHaveRun() bool {
	switch e.Fault {
	case Broken, SessionBroken, Timeout, ServerError, Malformed, MessageTooLarge, NotDetached, NoMemory, Abandoned:
		return !e.Unsent
	default:
		return false
	}
}

// CausedByGateway reports whether the gateway or its client has ended the exchange, so that it says nothing about the upstream.
func (e *Error) CausedByGateway() bool {
	return e.Fault == Abandoned || e.Fault == NoDescriptor || e.Fault == NoMemory
}

// ConcernsCredential reports whether the request might have gone well with somebody else's credentials.
func (e *Error) ConcernsCredential() bool {
	switch e.Fault {
	case NotConnected, NoCredentials, IssuerUnavailable, Unauthorized, Forbidden, NeedsScope, Throttled:
		return true
	default:
		return false
	}
}

// Transient reports whether trying again in a moment may go better.
func (e *Error) Transient() bool {
	switch e.Fault {
	case Unreachable, Broken, SessionBroken, ServerError:
		return e.RetryAfter == 0
	default:
		return false
	}
}

// NoServer reports whether nothing took the connection, for a reason that no setting explains.
func (e *Error) NoServer() bool { return e.Fault == Unreachable && e.Setting == "" }

// MayBeGone reports whether the server may have gone away. A balancer or a port forwarder in front
// of it still takes the connection, and then drops it or answers with a status of its own.
func (e *Error) MayBeGone() bool {
	if e.Setting != "" || e.RetryAfter != 0 {
		return false
	}
	switch e.Fault {
	case Unreachable, Broken:
		return true
	case ServerError:
		isBalancerStatus := e.Status >= http.StatusBadGateway && e.Status <= http.StatusGatewayTimeout
		return isBalancerStatus || e.Unsent
	default:
		return false
	}
}

// Answers reports whether the upstream's refusal is a JSON-RPC error for the given request.
func (e *Error) Answers(request wire.ID) bool {
	return e.Body.Failed && e.Body.ID != "" && e.Body.ID.Matches(request)
}

// Reason returns the name by which callers and operators know this kind of error.
func (e *Error) Reason() reason.Reason {
	if e.RetryAfter > 0 {
		return reason.RateLimited
	}
	switch e.Fault {
	case Throttled:
		return reason.RateLimited
	case Unreachable, IssuerUnavailable:
		return reason.Unreachable
	case Timeout:
		return reason.Timeout
	case Unauthorized:
		return reason.NeedsReauth
	case NotConnected:
		return reason.NeedsSignIn
	case Forbidden, NeedsScope:
		return reason.Denied
	case RequestTooLarge, MessageTooLarge:
		return reason.TooLarge
	case WrongAddress, NoCredentials:
		return reason.Misconfigured
	case NoDescriptor, NoMemory:
		return reason.Overloaded
	default:
		return reason.UpstreamError
	}
}

func malformed(description string) *Error { return &Error{Fault: Malformed, Description: description} }

// AsError returns the *Error in err's chain, or nil.
func AsError(err error) *Error {
	e, _ := errors.AsType[*Error](err)
	return e
}

// hasFault reports whether err's chain has an *Error with the fault.
func hasFault(err error, fault Fault) bool {
	e := AsError(err)
	return e != nil && e.Fault == fault
}

// TimedOut is the cause with which to end a request's context when the upstream
// is to blame for the wait. Any other cause makes the request Abandoned.
func TimedOut(what string) *Error { return &Error{Fault: Timeout, Description: what} }

// Interrupted explains why ctx ended. sent says whether a request was under way.
func Interrupted(ctx context.Context, sent bool) *Error {
	cause := context.Cause(ctx)
	e := AsError(cause)
	switch {
	case e == nil:
		return &Error{Fault: Abandoned, Description: "was not waited for", Unsent: !sent, Err: cause}
	case e.Fault == Timeout && !sent:
		return &Error{Fault: Unreachable, Description: "did not accept a connection in time"}
	default:
		return e
	}
}
