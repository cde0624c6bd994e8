package oauth

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"example.com/breakwater/internal/config"
)

// Error codes of RFC 6749 and RFC 8707.
const (
	invalidClient      = "invalid_client"
	invalidGrant       = "invalid_grant"
	invalidRequest     = "invalid_request"
	invalidScope       = "invalid_scope"
	invalidTarget      = "invalid_target"
	unauthorizedClient = "unauthorized_client"
	unsupportedGrant   = "unsupported_grant_type"
)

var (
	// loginCodes say that a person has to sign in again, and refusalCodes that the grant or the client is not good for any reason.
	loginCodes   = []string{invalidGrant, "interaction_required", "login_required", "consent_required"}
	refusalCodes = slices.Concat(loginCodes, []string{invalidClient, invalidScope, unauthorizedClient, unsupportedGrant, "access_denied"})
	// outageCodes say that the fault is the issuer's own. So does an answer without a code, which may be a proxy's.
	outageCodes = []string{"", "server_error", "internal_error", "temporarily_unavailable", "slow_down"}
)

// hasCode reports whether there is an error, and it has one of the codes.
func (e *Error) hasCode(codes ...string) bool { return e != nil && slices.Contains(codes, e.Code) }

// tokenError classifies a failed token request. Only a refusal of the grant or the client is permanent.
func tokenError(address string, err error, secrets []string) *Error {
	answer, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch _, unsent := errors.AsType[*url.Error](err); {
	case err == nil:
		return nil
	case unsent:
		return unanswered(address, err, secrets...)
	case !answered:
		return &Error{Message: hostOf(address) + " answered without a token"}
	}
	status := answer.Response.StatusCode
	e := &Error{Code: answer.ErrorCode, Message: fmt.Sprintf("%s answered HTTP %d", hostOf(address), status)}
	if answer.ErrorCode != "" {
		e.Message += ", " + quoteError(answer.ErrorCode, answer.ErrorDescription, secrets)
	}
	if !transient(status) && !e.hasCode(outageCodes...) {
		e.Permanent = e.hasCode(refusalCodes...)
		e.unclear = !e.Permanent
	}
	if status == http.StatusUnauthorized && e.hasCode("", unauthorizedClient) { // the status stands for a client that failed to authenticate
		e.Code = invalidClient
	}
	return e
}

// quoteError quotes an issuer's error code and description, without the secrets.
func quoteError(code, description string, secrets []string) string {
	return fmt.Sprintf("%.200q", config.Hide(strings.TrimSuffix(code+": "+description, ": "), secrets...))
}

// advise adds to an issuer's refusal the keys that may get past it. paramsKey is the key that adds parameters to the refused request.
func (a authServer) advise(e *Error, g grant, paramsKey string) error {
	settings := a.Connection.OAuth
	switch {
	case !e.Permanent && !e.unclear, e.hasCode(loginCodes...):
		return e
	case e.hasCode(invalidScope):
		return withAdvice(e, "set oauth.scopes to scopes that it grants")
	case e.hasCode(invalidClient, unauthorizedClient) && settings.ClientID != "":
		return withAdvice(e, "check oauth.client_id and oauth.client_secret")
	case e.hasCode(invalidClient, unauthorizedClient):
		return withAdvice(e, fmt.Sprintf("run `breakwater reregister %s`, or set oauth.client_id", a.Key.Name()))
	case e.hasCode(unsupportedGrant):
		return withAdvice(e, "check oauth.grant")
	case e.hasCode(invalidTarget):
		return withAdvice(e, "set oauth.resource to the issuer's name for the upstream, or oauth.resource: false to send none")
	case settings.Resource.Or(g.Server.Resource) != "":
		return withAdvice(e, "if it does not take the resource parameter, set oauth.resource: false; if it needs others, set oauth."+paramsKey)
	default:
		return withAdvice(e, "if it needs more parameters, set oauth."+paramsKey)
	}
}
