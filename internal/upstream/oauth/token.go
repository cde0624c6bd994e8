package oauth

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/egress"
)

// Issued is a token response.
type Issued struct {
	Access, Refresh string
	// Lifetime is zero if it is not known.
	Lifetime time.Duration
}

// Usable reports whether token can be sent as a bearer token.
func Usable(token string) bool {
	return token != "" && len(token) <= 32<<10 && !strings.ContainsFunc(token, func(c rune) bool { return c <= ' ' || c > '~' })
}

// Lifetime reads an expires_in, and returns zero for a value that makes no sense.
func Lifetime(expiresIn string) time.Duration {
	const longest = 100 * 365 * 24 * 3600
	if seconds, _ := strconv.ParseFloat(expiresIn, 64); seconds > 0 && seconds < longest {
		return time.Duration(seconds * float64(time.Second))
	}
	return 0
}

// secretOf returns a client's secret. A configured secret is never stored, and is read at each use.
func (a authServer) secretOf(c client) string {
	if settings := a.Connection.OAuth; c.ID == settings.ClientID {
		return settings.ClientSecret
	}
	return c.Secret
}

// secretsOf returns the secrets that an issuer may echo in an error about g, including the extra ones,
// also as they are spelled in a Basic Authorization header and in a quoted string.
func (a authServer) secretsOf(g grant, extra ...string) []string {
	secret := a.secretOf(g.Client)
	header := base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(g.Client.ID) + ":" + url.QueryEscape(secret)))
	secrets := slices.Concat(a.vault.tokens(), extra, []string{secret, header, g.Access, g.Refresh})
	for _, text := range secrets {
		quoted := strconv.Quote(text)
		secrets = append(secrets, quoted[1:len(quoted)-1])
	}
	return secrets
}

// requestToken makes one request for a token. The error is an *Error.
func (a authServer) requestToken(ctx context.Context, g grant, form url.Values) (Issued, error) {
	address, zone := g.Server.TokenURL, g.Server.Zone
	if address == a.Connection.OAuth.TokenURL {
		zone = egress.Anywhere
	}
	httpClient, err := a.Network.Client(a.Connection, zone)
	if err != nil {
		return Issued{}, permanent("%v", err)
	}
	form.Set("resource", g.Server.Resource)
	// This one config serves every grant, since it lets the form name its own.
	request := clientcredentials.Config{ClientID: g.Client.ID, ClientSecret: a.secretOf(g.Client), TokenURL: address, EndpointParams: form}
	ask := func(style oauth2.AuthStyle) (*oauth2.Token, *Error) {
		request.AuthStyle = style // with auto-detection, the library would send a refresh token twice
		token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, httpClient))
		return token, tokenError(address, err, a.secretsOf(g, form.Get("code"), form.Get("code_verifier")))
	}
	style := oauth2.AuthStyleInParams
	if request.ClientSecret != "" && g.usesBasic() {
		style = oauth2.AuthStyleInHeader
	}
	token, failure := ask(style)
	if failure != nil && failure.Code == invalidClient && style == oauth2.AuthStyleInHeader {
		token, failure = ask(oauth2.AuthStyleInParams) // the client may have been registered for client_secret_post
	}
	switch {
	case failure != nil:
		return Issued{}, failure
	case !Usable(token.AccessToken) || strings.EqualFold(token.TokenType, "DPoP"):
		return Issued{}, permanent("%s issued something other than a bearer token", hostOf(address))
	}
	return Issued{token.AccessToken, token.RefreshToken, Lifetime(fmt.Sprint(token.Extra("expires_in")))}, nil
}

// usesBasic reports whether the client sends its secret in a header. Its registration takes precedence over the server's metadata.
func (g grant) usesBasic() bool {
	if method := g.Client.AuthMethod; method == basic || method == post {
		return method == basic
	}
	return preferred(g.Server.AuthMethods, basic, post) == basic
}

const invalidClient, invalidScope = "invalid_client", "invalid_scope"

// tokenError classifies a failed token request. Only a refusal with an OAuth error code is permanent.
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
	if status == http.StatusUnauthorized {
		e.Code = cmp.Or(e.Code, invalidClient)
	}
	if answer.ErrorCode != "" {
		e.Message += ", " + quoteError(answer.ErrorCode, answer.ErrorDescription, secrets)
	}
	e.Permanent = !transient(status) && !slices.Contains([]string{"", "server_error", "temporarily_unavailable", "slow_down"}, answer.ErrorCode)
	return e
}

// quoteError quotes an issuer's error code and description, without the secrets.
func quoteError(code, description string, secrets []string) string {
	return fmt.Sprintf("%.200q", config.Hide(strings.TrimSuffix(code+": "+description, ": "), secrets...))
}

// revoke tells the issuer that a grant is no longer needed (RFC 7009).
func (a authServer) revoke(ctx context.Context, g grant) error {
	address, secret := g.Server.RevocationURL, a.secretOf(g.Client)
	httpClient, err := a.Network.Client(a.Connection, g.Server.Zone)
	if err != nil || address == "" || g.Access == "" {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	form := url.Values{"token": {cmp.Or(g.Refresh, g.Access)}, "client_id": {g.Client.ID}}
	if secret != "" && !g.usesBasic() {
		form.Set("client_secret", secret)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(form.Encode()))
	if err != nil {
		return unanswered(address, err)
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if secret != "" && g.usesBasic() {
		req.SetBasicAuth(url.QueryEscape(g.Client.ID), url.QueryEscape(secret))
	}
	res, err := httpClient.Do(req)
	if err != nil {
		return unanswered(address, err, a.secretsOf(g)...)
	}
	defer res.Body.Close()
	if res.StatusCode/100 != 2 {
		return permanent("%s answered HTTP %d", hostOf(address), res.StatusCode)
	}
	return nil
}
