package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/upstream"
)

// httpError is the bridge's own refusal of a request. It is sent to the client as it is.
type httpError struct {
	status  int
	message string
}

func (e *httpError) Error() string { return e.message }

var (
	// errNoSession tells the client that its message has not reached the server, and that it needs a new session.
	errNoSession       = &httpError{http.StatusNotFound, "unknown session"}
	errInitializeFirst = &httpError{http.StatusBadRequest, "send initialize first"}
)

// failure says why the server behind the bridge did not answer.
type failure struct {
	// cause completes the sentence "The upstream ...". It quotes nothing, so every client may see it.
	cause string
	// detail follows cause if Server.ShowCause is set. It may quote the server, but holds no secret.
	detail string
	// setting is the config key that cures the failure, or "".
	setting string
	// status and header pass on a refusal by an HTTP+SSE server. A zero status means 502.
	status int
	header http.Header
}

func (f *failure) Error() string { return f.cause + f.detail }

var (
	errCancelled  = &failure{cause: "was told to cancel the request"}
	errEnded      = &failure{cause: "was stopped by its bridge, because the session or the bridge has ended"}
	errTooLarge   = &failure{cause: fmt.Sprintf("sent a message larger than %d MiB", maxMessage>>20)}
	errSuperseded = &failure{cause: "was restarted while it was starting"}
	errDrainOver  = &failure{cause: fmt.Sprintf("was restarted, and the call did not finish within the %v that calls get for that", drainLimit)}
)

// failureOf returns the failure in err's chain, or else describes err as one.
func failureOf(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	return &failure{cause: "has failed behind its bridge", detail: ": " + err.Error()}
}

// report tells the client why its request has failed.
func (s *Server) report(w *responseWriter, err error) {
	if refused, ok := errors.AsType[*httpError](err); ok && !w.streaming {
		if refused.status == http.StatusServiceUnavailable {
			w.Header().Set("Retry-After", "1")
		}
		http.Error(w, refused.message, refused.status)
		return
	}
	f := failureOf(err)
	cause := f.cause
	if s.ShowCause {
		cause += f.detail
	}
	if w.streaming {
		_ = w.event(sse.Event{Name: upstream.CauseEvent, Data: []byte(cause)}) // the client may have gone
		return
	}
	maps.Copy(w.Header(), f.header)
	w.Header().Set(upstream.CauseHeader, url.PathEscape(cause))
	if f.setting != "" {
		w.Header().Set(upstream.SettingHeader, f.setting)
	}
	http.Error(w, "the server behind the bridge "+cause, cmp.Or(f.status, http.StatusBadGateway))
}
