package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"syscall"
	"time"

	"example.com/breakwater/internal/capacity/descriptors"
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
	// NoRoom: it sent a message for which the gateway had no memory to spare.
	NoRoom Fault = "no_room"
	// Abandoned: the gateway or its client stopped waiting. The upstream is not to blame.
	Abandoned Fault = "abandoned"
)

// Error is an exchange that produced no JSON-RPC answer.
type Error struct {
	Fault Fault
	// Description completes the sentence "The upstream ...". It names no address and
	// no secret, so it may be shown to callers.
	Description string
	// Setting is the config key that cures the error, or "" if none is known to. Description names it too.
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
	case Broken, SessionBroken, Timeout, ServerError, Malformed, MessageTooLarge, NotDetached, NoRoom, Abandoned:
		return !e.Unsent
	default:
		return false
	}
}

// CausedByGateway reports whether the gateway or its client has ended the exchange, so that it says nothing about the upstream.
func (e *Error) CausedByGateway() bool {
	return e.Fault == Abandoned || e.Fault == NoDescriptor || e.Fault == NoRoom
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
	return e.RetryAfter == 0 && (e.Fault == Unreachable || e.Fault == Broken || e.Fault == SessionBroken || e.Fault == ServerError)
}

// NoServer reports whether nothing took the connection, for a reason that no setting explains.
func (e *Error) NoServer() bool { return e.Fault == Unreachable && e.Setting == "" }

// MayBeGone reports whether the server may have gone away. A balancer or a port forwarder in front
// of it still takes the connection, and then drops it or answers with a status of its own.
func (e *Error) MayBeGone() bool {
	byBalancer := e.Fault == ServerError && (e.Unsent || e.Status >= http.StatusBadGateway && e.Status <= http.StatusGatewayTimeout)
	return e.Setting == "" && e.RetryAfter == 0 && (e.Fault == Unreachable || e.Fault == Broken || byBalancer)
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
	case NoDescriptor, NoRoom:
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

// transportError classifies an error from sending a request or reading its answer.
func transportError(ctx context.Context, err error, connected bool) *Error {
	switch {
	case ctx.Err() != nil:
		return Interrupted(ctx, connected)
	case !connected && descriptors.Exhausted(err):
		return &Error{Fault: NoDescriptor, Description: "could not be called, because this gateway instance has run out of file descriptors", Err: err}
	case !connected || refusedCertificate(err):
		description, setting := whyUnreachable(err)
		return &Error{Fault: Unreachable, Description: description, Setting: setting, Err: err}
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		return &Error{Fault: Broken, Description: "dropped the connection before it had answered", Err: err}
	default:
		return &Error{Fault: Broken, Description: "broke off the exchange before it had answered", Err: err}
	}
}

// whyUnreachable describes a failure to connect, and returns the config key that cures it, if there is one.
func whyUnreachable(err error) (description, setting string) {
	op, _ := errors.AsType[*net.OpError](err)
	timeout, _ := errors.AsType[net.Error](err)
	refusal, byProxy := errors.AsType[proxyRefusal](err)
	switch {
	case byProxy && refusal < http.StatusInternalServerError:
		return refusal.Error(), "proxy"
	case byProxy:
		return refusal.Error(), ""
	case op != nil && op.Op == "proxyconnect":
		return "cannot be reached through its proxy", ""
	case is[*net.DNSError](err):
		return "has a host name that does not resolve", ""
	case errors.Is(err, syscall.ECONNREFUSED):
		return "refused the connection", ""
	case is[*tls.CertificateVerificationError](err):
		return "has a TLS certificate that the gateway does not trust (see the ca setting)", "ca"
	case refusedCertificate(err):
		return "did not accept the gateway's TLS certificate (see the client_cert setting)", "client_cert"
	case is[tls.RecordHeaderError](err):
		return "does not speak TLS, though its url begins with https", "url"
	case timeout != nil && timeout.Timeout():
		return "did not accept a connection in time", ""
	default:
		return "cannot be reached", ""
	}
}

// proxyRefusal is the status with which an outbound proxy has turned the gateway away.
type proxyRefusal int

func (status proxyRefusal) Error() string {
	if status == http.StatusProxyAuthRequired {
		return "is behind a proxy that asks for credentials with HTTP 407 (put the user and password in the URL of the proxy setting, or of HTTPS_PROXY)"
	}
	return fmt.Sprintf("cannot be reached, since its proxy answered HTTP %d", int(status))
}

// checkTunnel gives a proxy's refusal of CONNECT a type. http.Transport would report only its text.
func checkTunnel(_ context.Context, _ *url.URL, _ *http.Request, res *http.Response) error {
	if res.StatusCode != http.StatusOK {
		return proxyRefusal(res.StatusCode)
	}
	return nil
}

func is[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}

// refusedCertificate recognises the alert with which a server refuses a client certificate.
// In TLS 1.3 it arrives after the client has finished its handshake, so the request looks
// sent though the server never read it. crypto/tls exports no type for the alert.
func refusedCertificate(err error) bool {
	// RFC 8446, 6.2: from bad_certificate to unknown_ca, and certificate_required.
	alerts := []uint64{42, 43, 44, 45, 46, 48, 116}
	op, ok := errors.AsType[*net.OpError](err)
	if !ok || op.Op != "remote error" {
		return false
	}
	alert := reflect.ValueOf(op.Err)
	return alert.CanUint() && slices.Contains(alerts, alert.Uint())
}

// statusError classifies an answer whose status is not a success.
func statusError(res *http.Response, body wire.Message, now time.Time) *Error {
	status := res.StatusCode
	e := &Error{Fault: Rejected, Status: status, Description: fmt.Sprintf("answered HTTP %d", status)}
	if name := http.StatusText(status); name != "" {
		e.Description += " " + name
	}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		e.RetryAfter = retryAfter(res.Header.Get("Retry-After"), now)
	}
	switch {
	case status >= http.StatusInternalServerError:
		e.Fault = ServerError
		return e
	case status < http.StatusBadRequest:
		e.Fault, e.Description = WrongAddress, e.Description+", a redirect that the gateway does not follow"
	case (status == http.StatusUnauthorized || status == http.StatusForbidden) && challengeOf(res.Header).InsufficientScope:
		e.Fault, e.Description = NeedsScope, "needs a sign-in with more scope"
	case status == http.StatusUnauthorized:
		e.Fault = Unauthorized
	case status == http.StatusForbidden:
		e.Fault = Forbidden
	case status == http.StatusProxyAuthRequired:
		e.Fault, e.Description, e.Setting = Unreachable, proxyRefusal(status).Error(), "proxy"
	case status == http.StatusMisdirectedRequest:
		e.Setting, e.Description = "headers", e.Description+", since it does not accept the host name in its url (put one that it does under headers, as Host)"
	case status == http.StatusTooManyRequests:
		e.Fault = Throttled
	case status == http.StatusRequestEntityTooLarge:
		e.Fault = RequestTooLarge
	case status == http.StatusNotFound && !body.Failed, status == http.StatusMethodNotAllowed, status == http.StatusGone:
		e.Fault = WrongAddress
	}
	e.Body = body
	return e
}

// retryAfter reads seconds or a date, and returns zero for anything else.
func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(0, date.Sub(now))
	}
	return 0
}
