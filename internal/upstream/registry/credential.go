package registry

import (
	"context"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/bridge"
	"example.com/breakwater/internal/upstream/egress"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/state"
)

// Credential is the identity that requests to an upstream carry. All callers share the operator's.
type Credential struct {
	// Fingerprint changes when the configured credentials change.
	Fingerprint string
	// SignIn holds the OAuth tokens. It is nil if the upstream has a Problem, or does not use OAuth.
	SignIn *oauth.SignIn

	// authorizer is nil if the configured headers are the whole credential.
	authorizer upstream.Authorizer
}

func (r *Registry) newCredential(u *Upstream) *Credential {
	c := &Credential{Fingerprint: u.Fingerprint()}
	if u.Problem != "" {
		return c
	}
	if u.SigV4.Service != "" {
		c.authorizer = r.Signer(u.SigV4)
	} else if !u.HasFixedCredentials() {
		c.SignIn = r.SignInOf(u)
		c.authorizer = c.SignIn
	}
	return c
}

// effective returns a stored token as this credential can use it.
func (c *Credential) effective(stored state.Token) state.Token {
	if c.SignIn == nil {
		return state.Token{}
	}
	return c.SignIn.Effective(stored)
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
	return u.Client().Challenge(ctx)
}

// tokenStore refuses a token that was obtained under a definition whose tokens have since been dropped.
// Otherwise an instance that has not yet seen the change would store a token for the new readers.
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
