package authserver

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/people/grant"
	"example.com/breakwater/internal/people/oauthclient"
	"example.com/breakwater/internal/people/sso"
)

// oauthError is an error response in OAuth's format.
type oauthError struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
	status      int
}

func (e *oauthError) Error() string { return e.Description }

// refusal returns an error with status 400. It replaces the characters that RFC 6749 does not allow in a description.
func refusal(code, description string) *oauthError {
	description = strings.Map(func(c rune) rune {
		switch {
		case c == '"':
			return '\''
		case c < ' ' || c > '~' || c == '\\':
			return '?'
		default:
			return c
		}
	}, description)
	return &oauthError{code, description, http.StatusBadRequest}
}

func invalidRequest(description string) *oauthError { return refusal("invalid_request", description) }

// checkSingle fails if a parameter is repeated. A proxy or a client might read the other value.
func checkSingle(params url.Values) error {
	for name, values := range params {
		if len(values) > 1 {
			return invalidRequest(fmt.Sprintf("%.40q is given more than once", name))
		}
	}
	return nil
}

// serveJSON returns a handler that answers with serve's error, if there is one.
func (s *Server) serveJSON(serve func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			e := s.oauthErrorFor(err)
			if e.status == http.StatusServiceUnavailable {
				w.Header().Set("Retry-After", "5")
			}
			writeJSON(w, e.status, e)
		}
	}
}

func (s *Server) oauthErrorFor(err error) *oauthError {
	if e, ok := errors.AsType[*oauthError](err); ok {
		return e
	}
	const later = "temporarily_unavailable"
	switch {
	case is[grant.Invalid](err):
		return refusal("invalid_grant", err.Error())
	case errors.Is(err, grant.ErrOtherResource):
		return refusal("invalid_target", err.Error())
	case is[oauthclient.BadRedirect](err):
		return refusal("invalid_redirect_uri", err.Error())
	case is[oauthclient.Invalid](err):
		return refusal("invalid_client_metadata", err.Error())
	case errors.Is(err, grant.ErrBusy):
		return &oauthError{later, err.Error(), http.StatusServiceUnavailable}
	case errors.Is(err, fleet.ErrStoreUnavailable):
		return &oauthError{later, "the gateway cannot use its state store; try again shortly", http.StatusServiceUnavailable}
	case is[sso.Unavailable](err):
		return &oauthError{later, "the gateway cannot ask the sign-in provider; try again shortly", http.StatusServiceUnavailable}
	default:
		s.Log.Error("a request failed unexpectedly", "error", err)
		return &oauthError{"server_error", "the gateway failed unexpectedly; its log has the cause", http.StatusInternalServerError}
	}
}

func is[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}
