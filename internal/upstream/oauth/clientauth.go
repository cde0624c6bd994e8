package oauth

import (
	"context"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// authMethod is a way for a client to authenticate at an issuer. Its values are stored.
type authMethod string

// The methods of RFC 7591.
const (
	authNone  authMethod = "none"
	authBasic authMethod = "client_secret_basic"
	authPost  authMethod = "client_secret_post"
)

// The variants of authBasic that some issuers need, and others refuse.
const (
	// authBasicWithID repeats client_id in the form.
	authBasicWithID authMethod = "basic_with_client_id"
	// authBasicUnescaped is for an issuer that does not URL-decode the credentials in the header.
	authBasicUnescaped authMethod = "basic_unescaped"
)

// preferred returns the first of the choices that is offered. If none is, it returns the first choice.
func preferred(offered []authMethod, choices ...authMethod) authMethod {
	return choices[max(slices.IndexFunc(choices, func(choice authMethod) bool { return slices.Contains(offered, choice) }), 0)]
}

// credentials are a client's id and secret. A public client has no secret.
type credentials struct{ id, secret string }

// basic returns the credentials for a Basic header, escaped as RFC 6749 asks.
// A space becomes %20, since not every issuer decodes a plus sign.
func (c credentials) basic() string {
	escaped := url.QueryEscape(c.id) + ":" + url.QueryEscape(c.secret)
	return base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(escaped, "+", "%20")))
}

func (c credentials) basicUnescaped() string {
	return base64.StdEncoding.EncodeToString([]byte(c.id + ":" + c.secret))
}

// addTo authenticates a request by a method.
func (c credentials) addTo(header http.Header, form url.Values, method authMethod) {
	switch method {
	case authNone:
		form.Set("client_id", c.id)
	case authPost:
		form.Set("client_id", c.id)
		form.Set("client_secret", c.secret)
	case authBasic:
		header.Set("Authorization", "Basic "+c.basic())
	case authBasicWithID:
		header.Set("Authorization", "Basic "+c.basic())
		form.Set("client_id", c.id)
	case authBasicUnescaped:
		header.Set("Authorization", "Basic "+c.basicUnescaped())
	}
}

// methodsFor returns the methods to try for a grant, in order. The method that has worked before comes first, then the one in the client's
// registration, then the one in the issuer's metadata. The rest follow, since nothing says how a configured client was registered.
func (c credentials) methodsFor(g grant) []authMethod {
	if c.secret == "" {
		return []authMethod{authNone}
	}
	methods := []authMethod{authBasic, authPost, authBasicWithID}
	if c.basic() != c.basicUnescaped() {
		methods = append(methods, authBasicUnescaped)
	}
	for _, better := range []authMethod{preferred(g.Server.AuthMethods, authBasic, authPost), g.Client.AuthMethod, g.AcceptedAuth} {
		if i := slices.Index(methods, better); i > 0 {
			methods = slices.Insert(slices.Delete(methods, i, i+1), 0, better)
		}
	}
	return methods
}

// clientRequest is a request that a client authenticates: one to a token or a revocation endpoint.
type clientRequest struct {
	httpClient *http.Client
	address    string
	form       url.Values
	client     credentials
	// secrets are hidden in its errors.
	secrets []string
}

// sendFor sends the request by each of a grant's methods, until the issuer accepts the client, and returns that method.
// A request whose client is refused spends no code or token. No other failure is tried again, since a refresh token may work only once.
func (r clientRequest) sendFor(ctx context.Context, g grant) (tokenResponse, authMethod, *Error) {
	refusals := map[authMethod]*Error{}
	methods := r.client.methodsFor(g)
	for _, method := range methods {
		response, failure := r.send(ctx, method)
		// Some issuers call a request invalid if its credentials are not where they look for them.
		mayBeWrongMethod := failure.hasCode(invalidClient) || (failure.hasCode(invalidRequest) && method != g.AcceptedAuth)
		if !mayBeWrongMethod || len(methods) == 1 {
			return response, method, failure
		}
		refusals[method] = failure
	}
	return tokenResponse{}, "", mostTelling(refusals, g.AcceptedAuth)
}

// mostTelling picks one of the refusals of all methods. Either the credentials are wrong,
// or one method was right and the fault is elsewhere in the request.
func mostTelling(refusals map[authMethod]*Error, acceptedBefore authMethod) *Error {
	if refusal, tried := refusals[acceptedBefore]; tried {
		return refusal
	}
	inHeader, inForm := refusals[authBasic], refusals[authPost]
	switch {
	case inHeader.hasCode(invalidRequest) && refusals[authBasicWithID].hasCode(invalidRequest):
		return inHeader
	case inHeader.hasCode(invalidClient) && inForm.hasCode(invalidRequest):
		inForm.Message += ", and refused the client's credentials in a header; " + checkClient
	}
	return inForm
}

func (r clientRequest) send(ctx context.Context, method authMethod) (tokenResponse, *Error) {
	form := maps.Clone(r.form)
	header := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	r.client.addTo(header, form, method)
	status, body, failure := roundTrip(ctx, r.httpClient, r.address, header, form.Encode(), r.secrets)
	if failure != nil {
		return tokenResponse{}, failure
	}
	response := parseTokenResponse(body)
	errorInBody := response.errorCode != "" && response.Access == ""
	if status/100 != 2 || errorInBody {
		return tokenResponse{}, tokenError(r.address, status, response, r.secrets)
	}
	return response, nil
}
