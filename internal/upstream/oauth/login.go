package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/upstream"
)

// loginTimeout is how long a person has to approve.
const loginTimeout = 30 * time.Minute

// FlowID names a login. It is a digest of the state parameter, so knowing it is not enough to finish the login.
type FlowID string

func idOf(parameter string) FlowID {
	sum := sha256.Sum256([]byte(parameter))
	return FlowID(hex.EncodeToString(sum[:16]))
}

// WellFormed keeps text that cannot be an id out of store keys.
func (id FlowID) WellFormed() bool {
	return len(id) == 32 && strings.Trim(string(id), "0123456789abcdef") == ""
}

// FlowStatus is how far a login has got.
type FlowStatus string

// The statuses. Only the last two are stored.
const (
	Pending FlowStatus = "pending"
	Expired FlowStatus = "expired"
	Done    FlowStatus = "done"
	Failed  FlowStatus = "failed"
)

// Progress is what is known of a login. It is zero for an unknown login.
type Progress struct {
	Status    FlowStatus `json:"status"`
	Message   string     `json:"message,omitempty"`
	ExpiresAt time.Time  `json:"expires_at"`
}

// Logins holds the logins that wait for a person.
type Logins interface {
	BeginLogin(ctx context.Context, id FlowID, sealed string, now, expires time.Time) error
	// ClaimLogin returns the sealed login, only once and only before it expires. Otherwise it returns "".
	ClaimLogin(ctx context.Context, id FlowID, now time.Time) (sealed string, err error)
	FinishLogin(ctx context.Context, id FlowID, status FlowStatus, message string) error
	ReadLogin(ctx context.Context, id FlowID) (Progress, error)
}

// Invitation is where a person is to approve a login.
type Invitation struct {
	FlowID FlowID `json:"flow_id,omitempty"`
	URL    string `json:"url,omitempty"`
}

// flow is what a callback needs, on whichever instance it lands. Its JSON form is stored.
type flow struct {
	Key      breaker.Key `json:"key"`
	Grant    grant       `json:"grant"`
	Verifier string      `json:"verifier"`
	Redirect string      `json:"redirect"`
	Readers  string      `json:"readers,omitempty"`
	// Caller is "" for the operator.
	Caller string `json:"caller,omitempty"`
}

// ErrNoAddress refuses a login while the gateway has no public URL for the callback.
var ErrNoAddress = errors.New("the issuer has to send the browser back to the gateway; set BREAKWATER_PUBLIC_URL")

// loginRequest is what an operator has asked of a login.
type loginRequest struct {
	base       string
	reregister bool
	// mayGuess allows the default endpoints of an upstream that publishes no metadata.
	mayGuess bool
}

// Login starts a sign-in, always with a new discovery. With client credentials it also completes the sign-in, and the
// invitation is zero. base is the gateway's public URL. reregister drops the registered client and the missing scopes.
func (s *SignIn) Login(ctx context.Context, logins Logins, base string, reregister bool) (Invitation, error) {
	return s.login(ctx, logins, loginRequest{base: base, reregister: reregister, mayGuess: s.usesClientCredentials()})
}

// LoginWithoutMetadata is for an upstream that is known to want credentials, after Login has failed with ErrNotOffered.
// It uses the default endpoints of MCP's revision 2025-03-26.
func (s *SignIn) LoginWithoutMetadata(ctx context.Context, logins Logins, base string, reregister bool) (Invitation, error) {
	return s.login(ctx, logins, loginRequest{base: base, reregister: reregister, mayGuess: true})
}

func (s *SignIn) login(ctx context.Context, logins Logins, l loginRequest) (Invitation, error) {
	r, err := s.readWithClient(ctx)
	if err != nil {
		return Invitation{}, err
	}
	if l.reregister {
		r.Registered, r.MissingScopes = client{}, nil
	}
	g, err := s.issuer.prepareGrant(ctx, r)
	switch {
	case err != nil:
		return Invitation{}, err
	case g.Server.guessed && !l.mayGuess:
		return Invitation{}, ErrNotOffered
	case g.Server.guessed && s.Keys.Empty():
		return Invitation{}, fmt.Errorf("%w, and its default endpoints are not tried while %w", ErrNotOffered, secret.ErrNoKey)
	case s.Keys.Empty():
		return Invitation{}, fmt.Errorf("its tokens would have to be encrypted, but %w", secret.ErrNoKey)
	case s.usesClientCredentials():
		return Invitation{}, s.loginWithClientCredentials(ctx, g, r.Registered)
	case l.base == "":
		return Invitation{}, ErrNoAddress
	case g.Server.AuthURL == "":
		return Invitation{}, permanent("its issuer names no authorization endpoint; set oauth.auth_url, or oauth.grant: client_credentials")
	case s.Connection.OAuth.AuthURL == "" && !slices.Contains(g.Server.ChallengeMethods, "S256"):
		return Invitation{}, permanent("its issuer does not say that it supports PKCE; if it does, set oauth.auth_url to %.200q", g.Server.AuthURL)
	}
	if g.Client, err = s.issuer.chooseClient(ctx, g, r, l); err != nil {
		return Invitation{}, err
	}
	operator := cmp.Or(s.operator, s) // callers share the operator's registered client
	if err := operator.vault.saveClient(ctx, g.Client, l); err != nil {
		return Invitation{}, err
	}
	return s.invite(ctx, logins, g, l.base+CallbackPath)
}

// readWithClient reads the record. For a caller it fills in the operator's registered client, and what the checks have learnt of the upstream.
func (s *SignIn) readWithClient(ctx context.Context) (record, error) {
	r, err := s.vault.read(ctx)
	if err != nil || s.operator == nil {
		return r, err
	}
	shared, err := s.operator.vault.read(ctx)
	r.Registered, r.Client, r.Challenge = shared.Registered, shared.Client, cmp.Or(shared.Challenge, r.Challenge)
	return r, err
}

// prepareGrant finds the server to ask, and the scopes to ask it for.
func (a authServer) prepareGrant(ctx context.Context, r record) (g grant, err error) {
	challenge, err := a.Challenge(ctx)
	if e := upstream.AsError(err); e != nil && a.Connection.OAuth.TokenURL == "" {
		return g, &Error{Message: "it " + e.Description}
	}
	if !challenge.Bearer {
		challenge = r.Challenge // the upstream may ask for a token only on some requests
	}
	if g.Server, err = a.discover(ctx, challenge); err != nil {
		return g, err
	}
	g.Scopes = a.chooseScopes(g.Server, challenge, r)
	g.Server.Scopes, g.Server.ResourceScopes = nil, nil
	return g, nil
}

const offlineAccess = "offline_access"

// chooseScopes returns the configured scopes or else the upstream's, with those that calls have lacked.
func (a authServer) chooseScopes(srv server, challenge upstream.Challenge, r record) []string {
	if configured := a.Connection.OAuth.Scopes; len(configured) > 0 {
		return union(configured, r.MissingScopes)
	}
	scopes := strings.Fields(cmp.Or(challenge.Scope, strings.Join(srv.ResourceScopes, " ")))
	if len(r.MissingScopes) > 0 {
		scopes = slices.Concat(scopes, r.Scopes, r.MissingScopes)
	}
	// As the only scope, offline_access would replace the issuer's default scope.
	if len(scopes) > 0 && !a.usesClientCredentials() && slices.Contains(srv.Scopes, offlineAccess) {
		scopes = append(scopes, offlineAccess)
	}
	return union(scopes)
}

func (s *SignIn) loginWithClientCredentials(ctx context.Context, g grant, known client) (err error) {
	if g.Client, err = s.issuer.configuredClient(g.Server, known); err != nil {
		return err
	}
	issued, err := s.issuer.requestToken(ctx, &g, g.clientCredentialsForm())
	if e, ok := errors.AsType[*Error](err); ok && e.Code == invalidScope {
		s.vault.forgetMissingScopes(ctx)
	}
	if err != nil {
		return err
	}
	return s.vault.saveNewGrant(ctx, "Signed in with its client credentials.", func(r *record, issuedAt time.Time) {
		r.setToken(g, issued, issuedAt, true)
		r.Registered = g.Client
	})
}

func (s *SignIn) invite(ctx context.Context, logins Logins, g grant, redirect string) (Invitation, error) {
	f := flow{Key: s.Key, Grant: g, Verifier: oauth2.GenerateVerifier(), Redirect: redirect, Readers: s.Connection.Readers(), Caller: s.owner.Caller}
	parameter := rand.Text()
	if f.Caller != "" {
		parameter = callerStatePrefix + parameter
	}
	address, err := s.issuer.authorizationURL(f, parameter)
	if err != nil {
		return Invitation{}, err
	}
	id, now := idOf(parameter), s.Now()
	sealed, err := secret.SealJSON(s.Keys, f, flowLabel(parameter))
	if err == nil {
		err = logins.BeginLogin(ctx, id, sealed, now, now.Add(loginTimeout))
	}
	return Invitation{id, address}, err
}

// authorizationURL returns the address at which a person approves a login. It keeps the endpoint's own query.
func (a authServer) authorizationURL(f flow, state string) (string, error) {
	g, settings := f.Grant, a.Connection.OAuth
	address, err := url.Parse(g.Server.AuthURL)
	if err != nil {
		return "", permanent("its authorization endpoint is not a valid URL; set oauth.auth_url")
	}
	query := address.Query()
	if len(settings.Scopes) > 0 || !query.Has("scope") {
		setParam(query, "scope", strings.Join(g.Scopes, " "))
	}
	if slices.Contains(g.Scopes, offlineAccess) && !query.Has("prompt") {
		query.Set("prompt", "consent") // without it, OpenID Connect has the issuer ignore offline_access
	}
	for name, value := range settings.AuthParams {
		setParam(query, name, value)
	}
	for name, value := range map[string]string{
		"response_type": "code", "client_id": g.Client.ID, "redirect_uri": f.Redirect, "resource": settings.Resource.Or(g.Server.Resource),
		"state": state, "code_challenge": oauth2.S256ChallengeFromVerifier(f.Verifier), "code_challenge_method": "S256",
	} {
		setParam(query, name, value)
	}
	address.RawQuery = query.Encode()
	return address.String(), nil
}
