package oauth

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"example.com/breakwater/internal/config"
)

// Error codes of RFC 6749 and RFC 8707.
const (
	accessDenied       = "access_denied"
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
	refusalCodes = slices.Concat(loginCodes, []string{invalidClient, invalidScope, unauthorizedClient, unsupportedGrant, accessDenied})
	// outageCodes say that the fault is the issuer's own. So does an answer without a code, which may be a proxy's.
	outageCodes = []string{"", "server_error", "internal_error", "temporarily_unavailable", "slow_down"}
)

const checkClient = "check oauth.client_id and oauth.client_secret"

// hasCode reports whether there is an error, and it has one of the codes.
func (e *Error) hasCode(codes ...string) bool { return e != nil && slices.Contains(codes, e.Code) }

// tokenError classifies an answer that is no success. Only a refusal of the grant or the client is permanent.
func tokenError(address string, status int, response tokenResponse, secrets []string) *Error {
	e := &Error{Code: response.errorCode, Message: fmt.Sprintf("%s answered HTTP %d", hostOf(address), status)}
	if e.Code != "" {
		e.Message += ", " + quoteError(e.Code, response.errorDescription, secrets)
	}
	e.notAnEndpoint = e.Code == "" && !transient(status) && status != http.StatusUnauthorized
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

// adviseOnAuthorization adds advice to the error in a callback.
func (a authServer) adviseOnAuthorization(e *Error, g grant) error {
	switch {
	case e.hasCode(accessDenied):
		return withAdvice(e, "unless a person declined it, or may not use this client, set oauth.scopes or oauth.auth_params")
	case e.hasCode(outageCodes...):
		return withAdvice(e, "run the login again")
	case e.hasCode(invalidRequest) && len(g.Scopes) == 0:
		return withAdvice(a.advise(e, g, "auth_params"), "if it needs a scope, set oauth.scopes")
	default:
		return a.advise(e, g, "auth_params")
	}
}

// adviseOnToken adds advice to the failure of a token request.
func (a authServer) adviseOnToken(e *Error, g grant) error {
	switch {
	case g.Server.guessed && !e.Permanent:
		return withAdvice(e, "the upstream publishes no OAuth metadata, so set oauth.token_url or oauth.issuer")
	case e.notAnEndpoint:
		return withAdvice(e, "if that lasts, set oauth.token_url to the issuer's token endpoint")
	case e.Permanent, e.unclear, e.hasCode(invalidClient):
		return a.advise(e, g, "token_params")
	default:
		return e
	}
}

// advise adds to an issuer's refusal the keys that may get past it. paramsKey is the key that adds parameters to the refused request.
func (a authServer) advise(e *Error, g grant, paramsKey string) error {
	settings := a.Connection.OAuth
	switch {
	case e.hasCode(loginCodes...):
		return e
	case e.hasCode(invalidScope):
		return withAdvice(e, "set oauth.scopes to scopes that it grants")
	case e.hasCode(invalidClient, unauthorizedClient) && settings.ClientID != "":
		return withAdvice(e, checkClient)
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
