// Package sso is the gateway's side of a sign-in at the company's OpenID Connect provider, where the gateway is one ordinary client.
package sso

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
)

const (
	// CallbackPath is the redirect URI to register at the provider. Upstreams' issuers
	// have another, so that none of them can pass off its answer as the provider's.
	CallbackPath = "/oauth/sso/callback"
	// Timeout bounds all requests of one step together. Some clients wait only 10 s for a token.
	Timeout = 8 * time.Second
)

// Unavailable says that the provider could not be asked, or has answered in a way that only an operator can mend. It holds no secret.
type Unavailable string

func (u Unavailable) Error() string { return string(u) }

// Refused says that the provider does not vouch for the person. It holds no secret.
type Refused string

func (r Refused) Error() string { return string(r) }

// Provider is the provider that the current config names.
type Provider struct {
	Config func() config.SSO
	// PublicURL is the gateway's public URL.
	PublicURL string
	Now       func() time.Time

	mu    sync.Mutex
	known *discovered
}

// Attempt is what the browser has to keep while the person is at the provider.
type Attempt struct {
	State    string `json:"state"`
	Nonce    string `json:"nonce"`
	Verifier string `json:"verifier"`
}

// Login is what the provider has said about a person.
type Login struct {
	Person caller.Person
	// RefreshToken is "" if the provider has given none.
	RefreshToken string
}

// Lifetime says for how long a sign-in is wanted.
type Lifetime uint8

// The lifetimes.
const (
	// Once is for a visit to the gateway's pages.
	Once Lifetime = iota
	// Lasting asks for a refresh token.
	Lasting
)

// Begin returns the address at which the person signs in.
func (p *Provider) Begin(ctx context.Context, wanted Lifetime) (address string, _ Attempt, _ error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	c, err := p.client(ctx)
	if err != nil {
		return "", Attempt{}, err
	}
	attempt := Attempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	c.oauth.Scopes = c.scopes(wanted)
	params := map[string]string{}
	if slices.Contains(c.oauth.Scopes, oidc.ScopeOfflineAccess) {
		params["prompt"] = "consent" // without it, OpenID Connect has the provider ignore offline_access
	}
	maps.Copy(params, c.settings.AuthParams)
	options := []oauth2.AuthCodeOption{oidc.Nonce(attempt.Nonce), oauth2.S256ChallengeOption(attempt.Verifier)}
	for name, value := range params {
		if value != "" {
			options = append(options, oauth2.SetAuthURLParam(name, value))
		}
	}
	return c.oauth.AuthCodeURL(attempt.State, options...), attempt, nil
}

// Finish redeems the query with which the provider has sent the browser back. The query's state must already have been matched with the attempt.
func (p *Provider) Finish(ctx context.Context, attempt Attempt, query url.Values) (Login, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	c, err := p.client(ctx)
	switch {
	case err != nil:
		return Login{}, err
	case (query.Has("iss") || c.SendsIssuer) && query.Get("iss") != c.settings.Issuer:
		return Login{}, Refused("the answer does not come from the provider that was asked")
	case query.Has("error"):
		return Login{}, Refused("the provider answered " + c.quote(query.Get("error"), query.Get("error_description")))
	}
	token, err := c.oauth.Exchange(c.context(ctx), query.Get("code"), oauth2.VerifierOption(attempt.Verifier))
	if err != nil {
		return Login{}, c.explain(err, query.Get("code"))
	}
	id, err := c.idToken(ctx, token)
	switch {
	case err != nil:
		return Login{}, err
	case id == nil:
		return Login{}, Unavailable("the provider sent no ID token; check that sso.issuer is an OpenID Connect provider")
	case id.Nonce != attempt.Nonce:
		return Login{}, Refused("the provider's ID token belongs to another sign-in")
	}
	person, err := c.describe(ctx, id.Subject, id, token)
	return Login{person, token.RefreshToken}, err
}

// Recheck asks the provider whether the person may still sign in, and with which groups. The error is Refused if not.
// Even with an error, the result has the refresh token to use next, since the provider may have replaced it.
func (p *Provider) Recheck(ctx context.Context, last Login) (Login, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	c, err := p.client(ctx)
	if err != nil {
		return last, err
	}
	subject, isOwn := strings.CutPrefix(string(last.Person.Name), c.settings.Issuer+"#")
	if !isOwn { // another provider must not be sent this one's token
		return last, Refused("the sign-in is from a provider that the gateway no longer uses")
	}
	token, err := c.oauth.TokenSource(c.context(ctx), &oauth2.Token{RefreshToken: last.RefreshToken}).Token()
	if err != nil {
		return last, c.explain(err, last.RefreshToken)
	}
	last.RefreshToken = token.RefreshToken
	id, err := c.idToken(ctx, token)
	if err != nil {
		return last, err
	}
	person, err := c.describe(ctx, subject, id, token)
	if errors.Is(err, errNoClaims) { // the provider has vouched for the person, and says no more
		return last, nil
	} else if err != nil {
		return last, err
	}
	return Login{person, last.RefreshToken}, nil
}

// scopes returns the configured scopes, or else the usual ones that the provider knows.
func (c *client) scopes(wanted Lifetime) []string {
	scopes := slices.Clone(c.settings.Scopes)
	if scopes == nil {
		scopes = slices.DeleteFunc([]string{"email", "profile", "groups", oidc.ScopeOfflineAccess}, func(scope string) bool {
			if c.Scopes == nil { // the provider lists none, so only the standard ones are safe
				return scope != "email" && scope != "profile"
			}
			return !slices.Contains(c.Scopes, scope)
		})
	}
	return append([]string{oidc.ScopeOpenID}, slices.DeleteFunc(scopes, func(scope string) bool {
		return scope == oidc.ScopeOpenID || scope == oidc.ScopeOfflineAccess && wanted == Once
	})...)
}

// explain turns the failure of a token request into Refused or Unavailable. sent is the code or the refresh token.
func (c *client) explain(err error, sent string) error {
	answer, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case !answered:
		return Unavailable(fmt.Sprintf("the request to the provider failed: %.200s", config.Hide(err.Error(), sent, c.settings.ClientSecret)))
	case answer.ErrorCode == "":
		return Unavailable(fmt.Sprintf("the provider answered HTTP %d", answer.Response.StatusCode))
	}
	message := "the provider answered " + c.quote(answer.ErrorCode, answer.ErrorDescription, sent)
	switch answer.ErrorCode {
	case "invalid_grant", "access_denied", "interaction_required", "login_required", "consent_required":
		return Refused(message)
	case "invalid_client", "unauthorized_client":
		return Unavailable(message + "; check sso.client_id and sso.client_secret")
	default:
		return Unavailable(message)
	}
}

// quote returns the provider's error for a message: quoted, shortened, and without secrets.
func (c *client) quote(code, description string, secrets ...string) string {
	text := strings.TrimSuffix(code+": "+description, ": ")
	return fmt.Sprintf("%.300q", config.Hide(text, append(secrets, c.settings.ClientSecret)...))
}
