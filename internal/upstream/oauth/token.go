package oauth

import (
	"cmp"
	"context"
	"encoding/base64"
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
	secrets := slices.Concat(a.vault.tokens(), a.Connection.OAuth.Secrets(), extra, []string{secret, header, g.Access, g.Refresh})
	for _, text := range secrets {
		quoted := strconv.Quote(text)
		secrets = append(secrets, quoted[1:len(quoted)-1])
	}
	return secrets
}

// settingsFor returns the settings for a grant's token requests. A grant from before the config
// named another client or server gets none of them, since they may hold that server's secrets.
func (a authServer) settingsFor(g grant) config.OAuth {
	settings := a.Connection.OAuth
	otherClient := settings.ClientID != "" && settings.ClientID != g.Client.ID
	otherEndpoint := settings.TokenURL != "" && settings.TokenURL != g.Server.TokenURL
	otherIssuer := settings.Issuer != "" && !sameIssuer(settings.Issuer, g.Server.Issuer)
	if otherClient || otherEndpoint || otherIssuer {
		return config.OAuth{Resource: settings.Resource}
	}
	return settings
}

// requestToken asks for a token. The error is an *Error.
func (a authServer) requestToken(ctx context.Context, g grant, form url.Values) (Issued, error) {
	address, zone, settings := g.Server.TokenURL, g.Server.Zone, a.settingsFor(g)
	if address == a.Connection.OAuth.TokenURL {
		zone = egress.Anywhere
	}
	httpClient, err := a.Network.Client(a.Connection, zone)
	if err != nil {
		return Issued{}, permanent("%v", err)
	}
	setParam(form, "resource", settings.Resource.Or(g.Server.Resource))
	for name, value := range settings.TokenParams {
		setParam(form, name, value)
	}
	request := tokenRequest{
		address: address, form: form, clientID: g.Client.ID, clientSecret: a.secretOf(g.Client),
		secrets: a.secretsOf(g, form.Get("code"), form.Get("code_verifier")),
	}
	token, failure := request.sendAs(context.WithValue(ctx, oauth2.HTTPClient, httpClient), g)
	switch {
	case failure != nil && g.Server.guessed && !failure.Permanent:
		return Issued{}, withAdvice(failure, "the upstream publishes no OAuth metadata, so set oauth.token_url or oauth.issuer")
	case failure != nil:
		return Issued{}, a.advise(failure, g, "token_params")
	case !Usable(token.AccessToken) || strings.EqualFold(token.TokenType, "DPoP"):
		return Issued{}, permanent("%s issued something other than a bearer token", hostOf(address))
	}
	return Issued{token.AccessToken, token.RefreshToken, Lifetime(fmt.Sprint(token.Extra("expires_in")))}, nil
}

// setParam sets a parameter, or removes it if the value is empty.
func setParam(params url.Values, name, value string) {
	if value == "" {
		params.Del(name)
	} else {
		params.Set(name, value)
	}
}

// tokenRequest is a request to a token endpoint.
type tokenRequest struct {
	address, clientID, clientSecret string
	form                            url.Values
	// secrets are hidden in its errors.
	secrets []string
}

// sendAs authenticates the request in the way that the grant's client is expected to. A configured client may have
// been registered for another way, so those are tried if the issuer refuses the client, which spends no code or token.
func (r tokenRequest) sendAs(ctx context.Context, g grant) (*oauth2.Token, *Error) {
	if r.clientSecret == "" || !g.usesBasic() {
		return r.send(ctx, oauth2.AuthStyleInParams)
	}
	token, failure := r.send(ctx, oauth2.AuthStyleInHeader)
	if failure.hasCode(invalidClient) {
		token, failure = r.send(ctx, oauth2.AuthStyleInParams)
	}
	if !failure.hasCode(invalidClient, invalidRequest) {
		return token, failure
	}
	// Some issuers want client_id in the form beside the header. Others refuse that, so it comes last.
	r.form.Set("client_id", r.clientID)
	token, last := r.send(ctx, oauth2.AuthStyleInHeader)
	gotFurther := failure.hasCode(invalidClient) && !last.hasCode(invalidClient, invalidRequest)
	if last == nil || gotFurther {
		return token, last
	}
	return nil, failure
}

// send makes one request. The style is never left to the library, which would send a refresh token again after any error.
func (r tokenRequest) send(ctx context.Context, style oauth2.AuthStyle) (*oauth2.Token, *Error) {
	// This one config serves every grant, since it lets the form name its own.
	request := clientcredentials.Config{ClientID: r.clientID, ClientSecret: r.clientSecret, TokenURL: r.address, EndpointParams: r.form, AuthStyle: style}
	token, err := request.Token(ctx)
	return token, tokenError(r.address, err, r.secrets)
}

// usesBasic reports whether the client sends its secret in a header. Its registration takes precedence over the server's metadata.
func (g grant) usesBasic() bool {
	if method := g.Client.AuthMethod; method == basic || method == post {
		return method == basic
	}
	return preferred(g.Server.AuthMethods, basic, post) == basic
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
