package handler

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/toolsets"
)

const contentText = "text/plain; charset=utf-8"

// errorResponse is an error as an MCP client gets it.
type errorResponse struct {
	status      int
	header      map[string]string
	contentType string
	body        []byte
	// answer is the same error as a JSON-RPC response, for a stream whose status has
	// been sent already. It is nil if no request is waiting for an answer.
	answer []byte
}

// errorResponder turns errors into responses. It logs the errors that nothing expects.
type errorResponder struct{ log *slog.Logger }

// responseFor decides how an MCP client's error is answered. id is the request's id, if there is one.
func (e errorResponder) responseFor(err error, id wire.ID) errorResponse {
	if failure, ok := errors.AsType[*call.Failure](err); ok {
		return failed(failure)
	}
	if rejection, ok := errors.AsType[*call.Rejection](err); ok {
		return rejected(rejection, id)
	}
	if undecoded, ok := errors.AsType[*wire.DecodeError](err); ok {
		id = undecoded.ID
	}
	if mistake, ok := errors.AsType[*wire.Error](err); ok {
		return rpcErrorResponse(http.StatusBadRequest, mistake.Response(id))
	}
	// With a JSON-RPC body, some clients would see a failed call and not a lost session.
	status, message := e.statusOf(err)
	p := textErrorResponse(status, message, id)
	if throttled, ok := errors.AsType[*caller.Throttled](err); ok && id != "" { // for a member of a batch, which has no status
		wait := (throttled.RetryAfter + time.Millisecond - 1).Milliseconds()
		p.answer = (&call.Failure{ID: id, Message: message, Reason: reason.RateLimited, Executed: call.ExecutedNo, RetryAfterMS: wait}).Response().Raw
	}
	p.header = headersFor(status, err)
	if status == http.StatusMethodNotAllowed {
		p.header = map[string]string{"Allow": "POST, GET, DELETE"}
	}
	return p
}

func failed(failure *call.Failure) errorResponse {
	p := rpcErrorResponse(http.StatusOK, failure.Response()) // SDKs drop the body of a 5xx, and some drop the session with it
	if failure.ID == "" {
		p.status = http.StatusBadGateway
	}
	if failure.Reason == reason.Overloaded {
		p.header = overloadedHeader
		if failure.ID == "" {
			p.status = http.StatusServiceUnavailable
		}
	}
	return p
}

// overloadedHeader closes the connection, which would otherwise keep a descriptor while it is idle.
var overloadedHeader = map[string]string{"Connection": "close", "Retry-After": "1"}

// failOperator answers an operator's request with an error.
func (e errorResponder) failOperator(w http.ResponseWriter, err error) {
	var body struct {
		Error struct {
			Message string         `json:"message"`
			Field   string         `json:"field,omitempty"`
			Allowed []admin.Action `json:"allowed,omitempty"`
		} `json:"error"`
	}
	var status int
	status, body.Error.Message = e.statusOf(err)
	if mistake, ok := errors.AsType[*config.FieldError](err); ok {
		body.Error.Field = mistake.Field
	}
	if conflict, ok := errors.AsType[*admin.Conflict](err); ok {
		body.Error.Allowed = conflict.Allowed
	}
	setHeaders(w, headersFor(status, err))
	writeEncoded(w, status, encodeJSON(body))
}

// statusOf returns the HTTP status and the message for an error that is not about JSON-RPC.
func (e errorResponder) statusOf(err error) (status int, message string) {
	status, message = knownStatusOf(err)
	if status == http.StatusInternalServerError {
		e.log.Error("a request failed unexpectedly", "error", err)
	}
	return status, message
}

func knownStatusOf(err error) (status int, message string) {
	if refusal, ok := errors.AsType[*call.Refusal](err); ok {
		return refusal.Status, refusal.Message
	}
	switch {
	case is[*config.FieldError](err), errors.Is(err, session.ErrTooManySubscriptions), errors.Is(err, oauth.ErrNoLogin):
		return http.StatusBadRequest, err.Error()
	case is[caller.BadCredential](err), errors.Is(err, caller.ErrNoCredential):
		return http.StatusUnauthorized, err.Error()
	case errors.Is(err, caller.ErrNoGroup):
		return http.StatusForbidden, err.Error()
	case is[*caller.Throttled](err):
		return http.StatusTooManyRequests, err.Error()
	case errors.Is(err, caller.ErrIssuerUnavailable), errors.Is(err, caller.ErrSSOUnusable), is[*call.Overloaded](err):
		return http.StatusServiceUnavailable, err.Error()
	case is[registry.UnknownError](err), is[toolsets.UnknownError](err), is[admin.NotFound](err):
		return http.StatusNotFound, err.Error()
	case errors.Is(err, session.ErrUnknown):
		return http.StatusNotFound, "unknown session: it has ended or expired; send initialize to open a new one"
	case is[*admin.Conflict](err):
		return http.StatusConflict, err.Error()
	case is[admin.CheckFailed](err):
		return http.StatusBadGateway, err.Error()
	case errors.Is(err, call.ErrNotRecorded):
		return http.StatusServiceUnavailable, call.ErrNotRecorded.Error()
	case errors.Is(err, fleet.ErrStoreUnavailable):
		return http.StatusServiceUnavailable, "the gateway needs its state store for this request and cannot use it; try again shortly"
	default:
		return http.StatusInternalServerError, "the gateway failed unexpectedly; its log has the cause"
	}
}

func setHeaders(w http.ResponseWriter, header map[string]string) {
	for name, value := range header {
		w.Header().Set(name, value)
	}
}

func headersFor(status int, err error) map[string]string {
	if throttled, ok := errors.AsType[*caller.Throttled](err); ok {
		return map[string]string{"Retry-After": strconv.Itoa(throttled.Seconds())}
	}
	if is[*call.Overloaded](err) {
		return overloadedHeader
	}
	switch status {
	case http.StatusUnauthorized:
		return map[string]string{"WWW-Authenticate": "Bearer"}
	case http.StatusServiceUnavailable:
		return map[string]string{"Retry-After": "1"}
	default:
		return nil
	}
}

func is[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}

func rpcErrorResponse(status int, response wire.Message) errorResponse {
	p := errorResponse{status: status, contentType: contentJSON, body: response.Raw}
	if response.ID != "" {
		p.answer = response.Raw
	}
	return p
}

func textErrorResponse(status int, message string, id wire.ID) errorResponse {
	p := errorResponse{status: status, contentType: contentText, body: []byte(message + "\n")}
	if id != "" {
		p.answer = (&wire.Error{Code: wire.CodeInternal, Message: message}).Response(id).Raw
	}
	return p
}

// rejected passes on an upstream's refusal. A body that is not JSON-RPC is sent as plain text, whatever its content type was.
func rejected(rejection *call.Rejection, id wire.ID) errorResponse {
	body := rejection.Body
	if !body.Failed {
		p := textErrorResponse(rejection.Status, rejection.Error(), id)
		if len(body.Raw) > 0 {
			p.body = body.Raw
		}
		return p
	}
	p := errorResponse{status: rejection.Status, contentType: contentJSON, body: body.Raw}
	if id != "" {
		p.answer = body.WithID(id).Raw
	}
	return p
}

// clientLeft reports whether there is nobody to tell about err.
func clientLeft(r *http.Request, err error) bool {
	if is[*call.Refusal](err) {
		return false // net/http also ends the context of a client whose body is late
	}
	ctx := r.Context()
	return errors.Is(err, errClientGone) || ctx.Err() != nil && !is[*platform.Cutoff](context.Cause(ctx))
}

// concernsAll reports whether every member of a batch would fail with the same error.
func concernsAll(err error) bool {
	return !is[*call.Failure](err) && !is[*call.Rejection](err)
}
