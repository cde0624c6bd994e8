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

// flowTime is how long a person has to approve.
const flowTime = 30 * time.Minute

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

func (id FlowID) place() string { return "login:" + string(id) }

// FlowStatus is how far a login has got.
type FlowStatus string

// The statuses. Only the last two are stored.
const (
	Pending FlowStatus = "pending"
	Expired FlowStatus = "expired"
	Done    FlowStatus = "done"
	Failed  FlowStatus = "failed"
)

// Progress is what is known of a login. It is zero for one that there is not.
type Progress struct {
	Status    FlowStatus `json:"status"`
	Message   string     `json:"message,omitempty"`
	ExpiresAt time.Time  `json:"expires_at"`
}

// Logins holds the logins that wait for a person.
type Logins interface {
	BeginLogin(ctx context.Context, id FlowID, sealed string, now, expires time.Time) error
	// ClaimLogin returns what was sealed, once and only in time. Otherwise it returns "".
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
}

// ErrNoAddress is the error of a login that would have nowhere to come back to.
var ErrNoAddress = errors.New("the issuer has to send the browser back to the gateway; set BREAKWATER_PUBLIC_URL")

// Login discovers afresh. If the upstream needs no person, it also signs in, and the invitation is zero.
// base is the gateway's outside address, and anew drops the client that is registered, and the scopes that calls have lacked.
func (s *SignIn) Login(ctx context.Context, logins Logins, base string, anew bool) (Invitation, error) {
	r, err := s.read(ctx)
	if err != nil {
		return Invitation{}, err
	}
	if anew {
		r.Registered, r.Wanted = client{}, nil
	}
	g, err := s.explore(ctx, r)
	switch {
	case err != nil:
		return Invitation{}, err
	case s.Keys.Empty():
		return Invitation{}, fmt.Errorf("its tokens would have to be encrypted, but %w", secret.ErrNoKey)
	case s.machine():
		return Invitation{}, s.loginAlone(ctx, g, r.Registered)
	case base == "":
		return Invitation{}, ErrNoAddress
	case g.Server.AuthURL == "":
		return Invitation{}, refused("its issuer names no authorization endpoint; it may want oauth.grant: client_credentials")
	case g.Server.Issuer != "" && !slices.Contains(g.Server.ChallengeMethods, "S256"):
		return Invitation{}, refused("its issuer does not say that it supports PKCE; if it does, set oauth.auth_url and oauth.token_url")
	}
	if g.Client, err = s.identify(ctx, g.Server, r.Registered, base); err != nil {
		return Invitation{}, err
	}
	err = s.update(ctx, r.Token, func(r *record, _ *state.TokenChange) bool {
		changed := (r.Registered != g.Client || anew) && !s.unreadable(r.Token)
		if r.Registered = g.Client; anew {
			r.Wanted = nil
		}
		return changed
	})
	if err != nil {
		return Invitation{}, err
	}
	return s.invite(ctx, logins, flow{Key: s.Key, Grant: g, Verifier: oauth2.GenerateVerifier(), Redirect: base + CallbackPath})
}

// explore finds the server to ask, and the scopes to ask it for.
func (s *SignIn) explore(ctx context.Context, r record) (g grant, err error) {
	challenge, err := s.Challenge(ctx)
	if e := upstream.AsError(err); e != nil && s.Connection.OAuth.TokenURL == "" {
		return g, &Error{Message: "it " + e.Description}
	}
	if !challenge.Bearer {
		challenge = r.Challenge // it may ask only for some requests
	}
	if g.Server, err = s.discover(ctx, challenge); err != nil {
		return g, err
	}
	if g.Scopes = s.Connection.OAuth.Scopes; len(g.Scopes) == 0 {
		g.Scopes = strings.Fields(cmp.Or(challenge.Scope, strings.Join(g.Server.ResourceScopes, " ")))
	}
	if len(r.Wanted) > 0 {
		g.Scopes = union(g.Scopes, r.Scopes, r.Wanted)
	}
	// Alone it would replace the issuer's default scope.
	if offline := "offline_access"; len(g.Scopes) > 0 && !s.machine() && slices.Contains(g.Server.Scopes, offline) {
		g.Scopes = union(g.Scopes, []string{offline})
	}
	g.Scopes, g.Server.Scopes, g.Server.ResourceScopes = union(g.Scopes), nil, nil
	return g, nil
}

func (s *SignIn) loginAlone(ctx context.Context, g grant, known client) (err error) {
	if g.Client, err = s.configured(g.Server, known); err != nil {
		return err
	}
	issued, err := s.redeem(ctx, g, g.machineForm())
	if e, ok := errors.AsType[*Error](err); ok && e.Code == invalidScope {
		s.forgetWanted(ctx)
	}
	if err != nil {
		return err
	}
	return s.adopt(ctx, "Signed in with its client credentials.", func(r *record, at time.Time) {
		r.take(g, issued, at, true)
		r.Registered = g.Client
	})
}

// forgetWanted keeps a scope that the issuer does not have from failing every later login.
func (s *SignIn) forgetWanted(ctx context.Context) {
	if r, err := s.read(ctx); err == nil && len(r.Wanted) > 0 {
		_ = s.update(ctx, r.Token, func(r *record, _ *state.TokenChange) bool { // or else the next login does
			r.Wanted = nil
			return true
		})
	}
}

func (s *SignIn) invite(ctx context.Context, logins Logins, f flow) (Invitation, error) {
	parameter := rand.Text()
	id, now := idOf(parameter), s.Now()
	sealed, err := seal(s.Keys, f, id.place())
	if err == nil {
		err = logins.BeginLogin(ctx, id, sealed, now, now.Add(flowTime))
	}
	request := oauth2.Config{ClientID: f.Grant.Client.ID, Endpoint: oauth2.Endpoint{AuthURL: f.Grant.Server.AuthURL}, RedirectURL: f.Redirect, Scopes: f.Grant.Scopes}
	return Invitation{id, request.AuthCodeURL(parameter, oauth2.S256ChallengeOption(f.Verifier), oauth2.SetAuthURLParam("resource", f.Grant.Server.Resource))}, err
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
	if c.flow, err = unseal[flow](keys, sealed, c.ID.place()); err != nil {
		return c, refused("the login cannot be read: %v", err)
	}
	return c, nil
}

// Key returns the upstream that the callback is about.
func (c Callback) Key() breaker.Key { return c.flow.Key }

// Complete redeems a callback's code and stores the tokens.
func (s *SignIn) Complete(ctx context.Context, c Callback) error {
	g, query := c.flow.Grant, c.query
	switch issuer := g.Server.Issuer; {
	case issuer != "" && (query.Has("iss") || g.Server.SendsIssuer) && !slices.Equal(query["iss"], []string{issuer}):
		return refused("the answer does not come from the issuer that was asked") // so nothing in it is to be shown (RFC 9207)
	case query.Has("error"):
		if query.Get("error") == invalidScope {
			s.forgetWanted(ctx)
		}
		return refused("its issuer answered %s", quoteError(query.Get("error"), query.Get("error_description"), s.secretsOf(g, query["code"]...)))
	case query.Get("code") == "":
		return refused("the answer has no code")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshTime)
	defer cancel()
	issued, err := s.redeem(ctx, g, url.Values{
		"grant_type": {"authorization_code"}, "code": {query.Get("code")}, "code_verifier": {c.flow.Verifier}, "redirect_uri": {c.flow.Redirect},
	})
	if err != nil {
		return err
	}
	return s.adopt(ctx, "An operator signed in.", func(r *record, at time.Time) {
		r.take(g, issued, at, issued.Refresh != "")
		r.Registered = g.Client
	})
}
