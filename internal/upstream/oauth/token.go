package oauth

import (
	"bytes"
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/egress"
)

// Issued is a token response.
type Issued struct {
	Access, Refresh string
	// Lifetime is zero if it is not known.
	Lifetime time.Duration
}

const maxTokenSize = 32 << 10

// Usable reports whether token can be sent as a bearer token.
func Usable(token string) bool {
	return token != "" && len(token) <= maxTokenSize && !strings.ContainsFunc(token, func(c rune) bool { return c <= ' ' || c > '~' })
}

// Lifetime reads an expires_in, and returns zero for a value that makes no sense.
func Lifetime(expiresIn string) time.Duration {
	const longest = 100 * 365 * 24 * 3600
	if seconds, _ := strconv.ParseFloat(expiresIn, 64); seconds > 0 && seconds < longest {
		return time.Duration(seconds * float64(time.Second))
	}
	return 0
}

// tokenResponse is the answer of a token endpoint. A revocation endpoint reports its errors in the same form.
type tokenResponse struct {
	Issued
	tokenType                   string
	errorCode, errorDescription string
}

// parseTokenResponse reads JSON or a form, whatever the content type. A field of the wrong
// type does not spoil the others, since the issuer may have spent a refresh token on this answer.
func parseTokenResponse(body []byte) tokenResponse {
	field := func(name string) string {
		if value := gjson.GetBytes(body, name); value.Type == gjson.String || value.Type == gjson.Number {
			return value.String()
		}
		return ""
	}
	if !gjson.ValidBytes(body) {
		form, _ := url.ParseQuery(string(bytes.TrimSpace(body))) // it keeps the fields that it can read
		field = form.Get
	}
	return tokenResponse{
		Issued:    Issued{Access: field("access_token"), Refresh: field("refresh_token"), Lifetime: Lifetime(field("expires_in"))},
		tokenType: field("token_type"), errorCode: field("error"), errorDescription: field("error_description"),
	}
}

// credentialsOf returns a client's credentials. A configured secret is never stored, and is read at each use.
func (a authServer) credentialsOf(c client) credentials {
	if settings := a.Connection.OAuth; c.ID == settings.ClientID {
		return credentials{c.ID, settings.ClientSecret}
	}
	return credentials{c.ID, c.Secret}
}

// secretsOf returns the secrets that an issuer may echo in an error about g, including the extra ones,
// also as they are spelled in a Basic Authorization header and in a quoted string.
func (a authServer) secretsOf(g grant, extra ...string) []string {
	client := a.credentialsOf(g.Client)
	secrets := slices.Concat(a.vault.tokens(), a.Connection.OAuth.Secrets(), extra)
	secrets = append(secrets, client.secret, client.basic(), client.basicUnescaped(), g.Access, g.Refresh)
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

// requestToken asks for a token, and notes in g how the issuer has accepted the client. The error is an *Error.
func (a authServer) requestToken(ctx context.Context, g *grant, form url.Values) (Issued, error) {
	address, zone, settings := g.Server.TokenURL, g.Server.Zone, a.settingsFor(*g)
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
	request := clientRequest{
		httpClient: httpClient, address: address, form: form, client: a.credentialsOf(g.Client),
		secrets: a.secretsOf(*g, form.Get("code"), form.Get("code_verifier")),
	}
	response, method, failure := request.sendFor(ctx, *g)
	if failure == nil && response.Access == "" {
		failure = &Error{Message: hostOf(address) + " answered without a token", notAnEndpoint: true}
	}
	switch {
	case failure != nil:
		return Issued{}, a.adviseOnToken(failure, *g)
	case !Usable(response.Access) || strings.EqualFold(response.tokenType, "DPoP"):
		return Issued{}, permanent("%s issued something other than a bearer token", hostOf(address))
	}
	g.AcceptedAuth = method
	return response.Issued, nil
}

// setParam sets a parameter, or removes it if the value is empty.
func setParam(params url.Values, name, value string) {
	if value == "" {
		params.Del(name)
	} else {
		params.Set(name, value)
	}
}

const revokeTimeout = 3 * time.Second

// revoke tells the issuer that a grant is no longer needed (RFC 7009).
func (a authServer) revoke(ctx context.Context, g grant) error {
	httpClient, err := a.Network.Client(a.Connection, g.Server.Zone)
	if err != nil || g.Server.RevocationURL == "" || g.Access == "" {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, revokeTimeout)
	defer cancel()
	request := clientRequest{
		httpClient: httpClient, address: g.Server.RevocationURL, form: url.Values{"token": {cmp.Or(g.Refresh, g.Access)}},
		client: a.credentialsOf(g.Client), secrets: a.secretsOf(g),
	}
	_, _, failure := request.sendFor(ctx, g)
	if failure.hasCode(invalidRequest) {
		// Some issuers want this field from every client. RFC 6749 has an empty parameter count as absent.
		request.form.Set("client_secret", "")
		g.AcceptedAuth = "" // this endpoint may take other methods than the token endpoint
		_, _, failure = request.sendFor(ctx, g)
	}
	if failure != nil {
		return failure
	}
	return nil
}
