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
	"example.com/breakwater/internal/protocol/wire"
)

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
	case needsScope(res):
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
