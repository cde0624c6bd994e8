package registry

import (
	"context"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/bridge"
	"example.com/breakwater/internal/upstream/egress"
	"example.com/breakwater/internal/upstream/identity"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/percaller"
	"example.com/breakwater/internal/upstream/state"
)

// Credential is the identity that requests to an upstream carry.
type Credential struct {
	// Account is nil unless the credential is a caller's own.
	Account *percaller.Account

	// authorizer is nil if the configured headers are the whole credential, and identity is nil unless the upstream is told who is calling.
	authorizer, identity upstream.Authorizer
}

// SignInID names the caller's sign-in that requests carry now. It is "" for the operator's credentials.
func (c *Credential) SignInID() string {
	if c.Account == nil {
		return ""
	}
	return c.Account.SignInID()
}

// Owns reports whether a session was opened with this credential. Some upstreams look at the
// credential only in the handshake, so in any other session a call would run as someone else.
func (c *Credential) Owns(ctx context.Context, s upstream.Session) bool {
	if c.Account != nil && s.ID != "" && s.Account != c.SignInID() {
		c.Account.Reload(ctx) // the session may be newer than this instance's copy of the account
	}
	return s.ID == "" || s.Account == c.SignInID()
}

// Credentials are all the identities that the gateway can show one upstream.
type Credentials struct {
	// Operator serves the checks, and also all callers unless each has its own account.
	Operator *Credential
	// Fingerprint changes when the operator's configured credentials change.
	Fingerprint string
	// SignIn holds the operator's OAuth tokens. It is nil if the upstream has a Problem, or the operator does not use OAuth.
	SignIn *oauth.SignIn
	// Accounts is nil unless the upstream has credentials: per_caller, and no Problem.
	Accounts *percaller.Accounts

	// identity is nil unless the upstream has identity: jwt.
	identity *identity.Header
}

func (r *Registry) newCredentials(u *Upstream) *Credentials {
	all := &Credentials{Operator: new(Credential), Fingerprint: u.Fingerprint()}
	if u.Problem != "" {
		return all
	}
	if u.SigV4.Service != "" {
		all.Operator.authorizer = r.Signer(u.SigV4)
	} else if !u.HasFixedCredentials() {
		all.SignIn = r.SignInOf(u)
		all.Operator.authorizer = all.SignIn
	}
	if u.PerCaller() {
		all.Accounts = r.Accounts.At(percaller.Upstream{Operator: r.SignInOf(u), Headers: u.CallerHeaders, Trusted: u.Added == nil})
	}
	if u.IdentityMode == config.IdentityJWT {
		all.identity = new(r.Identities.For(u.URL))
		all.Operator.identity = all.identity
	}
	return all
}

// For returns the credential that a caller's requests carry. It does not ask the store.
func (all *Credentials) For(c *caller.Caller) *Credential {
	if all.Accounts == nil && all.identity == nil {
		return all.Operator
	}
	own := *all.Operator
	if all.Accounts != nil {
		own.Account = all.Accounts.Of(c.Name)
		own.authorizer = own.Account
	}
	if all.identity != nil {
		own.identity = all.identity.As(c)
	}
	return &own
}

// effective returns the operator's stored token as it can be used.
func (all *Credentials) effective(stored state.Token) state.Token {
	if all.SignIn == nil {
		return state.Token{}
	}
	return all.SignIn.Effective(stored)
}

// SignInOf gives access to an upstream's stored sign-in, whether or not its config uses OAuth.
func (r *Registry) SignInOf(u *Upstream) *oauth.SignIn {
	server := u.Server()
	if u.Added == nil {
		server.Replicas = nil // whoever writes the file is trusted with the tokens, so a new replica costs no sign-in
	}
	return oauth.New(oauth.Options{
		Key: u.Key, Connection: server, Tracker: u.Tracker, Store: tokenStore{r.Store, r, u},
		Keys: r.Keys, Network: egress.System(), Now: r.Now, Log: u.Log,
		Challenge: u.challenge,
	})
}

// challenge asks the upstream how to sign in.
func (u *Upstream) challenge(ctx context.Context) (upstream.Challenge, error) {
	if u.BehindSSE != nil {
		return bridge.Challenge(ctx, u.Connection)
	}
	return u.Pool.EndpointFor(upstream.Session{}).Transport.Challenge(ctx)
}

// tokenStore refuses a token that was obtained under a definition whose tokens have since been dropped.
// Otherwise an instance that has not yet seen the change would store a token that the new definition could send elsewhere.
type tokenStore struct {
	oauth.Store
	registry *Registry
	owner    *Upstream
}

// SaveToken implements oauth.Store.
func (s tokenStore) SaveToken(ctx context.Context, key breaker.Key, change state.TokenChange) (state.Token, error) {
	if s.owner.Added != nil {
		if err := s.registry.Sync(ctx); err != nil {
			return state.Token{}, err
		}
		if current := s.registry.Find(s.owner.Name); current == nil || current.Tracker != s.owner.Tracker {
			return state.Token{}, state.ErrOvertaken
		}
	}
	return s.Store.SaveToken(ctx, key, change)
}
