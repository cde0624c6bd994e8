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
	"example.com/breakwater/internal/upstream/state"
)

// loginTimeout is how long a person has to approve.
const loginTimeout = 30 * time.Minute

// FlowID names a login. It is a digest of the state parameter, so knowing it is not enough to finish the login.
type FlowID string

func idOf(parameter string) FlowID {
	sum := sha256.Sum256([]byte(parameter))
	return FlowID(hex.EncodeToString(sum[:16]))
}

// WellFormed keeps anything else out of store keys.
func (id FlowID) WellFormed() bool {
	return len(id) == 32 && strings.Trim(string(id), "0123456789abcdef") == ""
}

func (id FlowID) sealLabel() string { return "login:" + string(id) }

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
}

// ErrSettingsChanged refuses the callback of a login that was begun under other settings.
var ErrSettingsChanged = errors.New("the upstream's settings have changed since the login began; run it again")

// ErrNoAddress is the error of a login that would have nowhere to come back to.
var ErrNoAddress = errors.New("the issuer has to send the browser back to the gateway; set BREAKWATER_PUBLIC_URL")

// Login starts a sign-in, always with a new discovery. With client credentials it also completes the sign-in, and the
// invitation is zero. base is the gateway's public URL. reregister drops the registered client and the missing scopes.
func (s *SignIn) Login(ctx context.Context, logins Logins, base string, reregister bool) (Invitation, error) {
	r, err := s.vault.read(ctx)
	if err != nil {
		return Invitation{}, err
	}
	if reregister {
		r.Registered, r.MissingScopes = client{}, nil
	}
	g, err := s.issuer.prepareGrant(ctx, r)
	switch {
	case err != nil:
		return Invitation{}, err
	case s.Keys.Empty():
		return Invitation{}, fmt.Errorf("its tokens would have to be encrypted, but %w", secret.ErrNoKey)
	case s.usesClientCredentials():
		return Invitation{}, s.loginWithClientCredentials(ctx, g, r.Registered)
	case base == "":
		return Invitation{}, ErrNoAddress
	case g.Server.AuthURL == "":
		return Invitation{}, permanent("its issuer names no authorization endpoint; it may want oauth.grant: client_credentials")
	case g.Server.Issuer != "" && !slices.Contains(g.Server.ChallengeMethods, "S256"):
		return Invitation{}, permanent("its issuer does not say that it supports PKCE; if it does, set oauth.auth_url and oauth.token_url")
	}
	if g.Client, err = s.issuer.chooseClient(ctx, g.Server, r.Registered, base); err != nil {
		return Invitation{}, err
	}
	err = s.vault.update(ctx, r.Token, func(r *record, _ *state.TokenChange) bool {
		changed := (r.Registered != g.Client || reregister) && !s.vault.unreadable(r.Token)
		r.Registered = g.Client
		if reregister {
			r.MissingScopes = nil
		}
		return changed
	})
	if err != nil {
		return Invitation{}, err
	}
	return s.invite(ctx, logins, g, base+CallbackPath)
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
	g.Scopes = a.Connection.OAuth.Scopes
	if len(g.Scopes) == 0 {
		g.Scopes = strings.Fields(cmp.Or(challenge.Scope, strings.Join(g.Server.ResourceScopes, " ")))
	}
	if len(r.MissingScopes) > 0 {
		g.Scopes = union(g.Scopes, r.Scopes, r.MissingScopes)
	}
	// As the only scope, offline_access would replace the issuer's default scope.
	if offline := "offline_access"; len(g.Scopes) > 0 && !a.usesClientCredentials() && slices.Contains(g.Server.Scopes, offline) {
		g.Scopes = union(g.Scopes, []string{offline})
	}
	g.Scopes, g.Server.Scopes, g.Server.ResourceScopes = union(g.Scopes), nil, nil
	return g, nil
}

func (s *SignIn) loginWithClientCredentials(ctx context.Context, g grant, known client) (err error) {
	if g.Client, err = s.issuer.configuredClient(g.Server, known); err != nil {
		return err
	}
	issued, err := s.issuer.requestToken(ctx, g, g.clientCredentialsForm())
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
	f := flow{Key: s.Key, Grant: g, Verifier: oauth2.GenerateVerifier(), Redirect: redirect, Readers: s.Connection.Readers()}
	parameter := rand.Text()
	id, now := idOf(parameter), s.Now()
	sealed, err := seal(s.Keys, f, id.sealLabel())
	if err == nil {
		err = logins.BeginLogin(ctx, id, sealed, now, now.Add(loginTimeout))
	}
	request := oauth2.Config{ClientID: g.Client.ID, Endpoint: oauth2.Endpoint{AuthURL: g.Server.AuthURL}, RedirectURL: f.Redirect, Scopes: g.Scopes}
	address := request.AuthCodeURL(parameter, oauth2.S256ChallengeOption(f.Verifier), oauth2.SetAuthURLParam("resource", g.Server.Resource))
	return Invitation{id, address}, err
}

// Callback is an issuer's answer to a login.
type Callback struct {
	ID    FlowID
	flow  flow
	query url.Values
}

// ErrNoLogin refuses a callback that no login is waiting for.
var ErrNoLogin = errors.New("this sign-in is unknown, has been used, or is more than 30 minutes old; run `breakwater login` again")

// ClaimCallback matches a callback's query with its login, which no other callback can then finish.
func ClaimCallback(ctx context.Context, logins Logins, keys secret.Keyring, query url.Values, now time.Time) (Callback, error) {
	c := Callback{ID: idOf(query.Get("state")), query: query}
	sealed, err := logins.ClaimLogin(ctx, c.ID, now)
	if err != nil || sealed == "" {
		return c, cmp.Or(err, ErrNoLogin)
	}
	if c.flow, err = unseal[flow](keys, sealed, c.ID.sealLabel()); err != nil {
		return c, permanent("the login cannot be read: %v", err)
	}
	return c, nil
}

// Key returns the upstream that the callback is about.
func (c Callback) Key() breaker.Key { return c.flow.Key }

// Complete redeems a callback's code and stores the tokens.
func (s *SignIn) Complete(ctx context.Context, c Callback) error {
	g, query := c.flow.Grant, c.query
	switch issuer := g.Server.Issuer; {
	case !s.vault.hasReaders(c.flow.Readers):
		return ErrSettingsChanged
	case issuer != "" && (query.Has("iss") || g.Server.SendsIssuer) && !slices.Equal(query["iss"], []string{issuer}):
		return permanent("the answer does not come from the issuer that was asked") // so none of its text may be shown (RFC 9207)
	case query.Has("error"):
		if query.Get("error") == invalidScope {
			s.vault.forgetMissingScopes(ctx)
		}
		return permanent("its issuer answered %s", quoteError(query.Get("error"), query.Get("error_description"), s.issuer.secretsOf(g, query["code"]...)))
	case query.Get("code") == "":
		return permanent("the answer has no code")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshTimeout)
	defer cancel()
	issued, err := s.issuer.requestToken(ctx, g, url.Values{
		"grant_type": {"authorization_code"}, "code": {query.Get("code")}, "code_verifier": {c.flow.Verifier}, "redirect_uri": {c.flow.Redirect},
	})
	if err != nil {
		return err
	}
	return s.vault.saveNewGrant(ctx, "An operator signed in.", func(r *record, issuedAt time.Time) {
		r.setToken(g, issued, issuedAt, issued.Refresh != "")
		r.Registered = g.Client
	})
}
