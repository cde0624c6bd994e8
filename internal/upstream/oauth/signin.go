// Package oauth signs the gateway in to upstreams, and keeps it signed in.
//
//	discover  find an upstream's authorization server     discover.go, metadata.go
//	register  get an identity there                       register.go
//	login     have a person approve, on any instance      login.go, callback.go
//	token     ask for a token, as that client             token.go, clientauth.go, refusal.go
//	use       add the token, and act on its rejection     bearer.go
//	refresh   get the next token, once in the fleet       refresh.go
//	replace   take a token from elsewhere, or sign out    replace.go
//	keep      seal the tokens, and store them             vault.go
//
// A sign-in is the operator's, or one caller's own (owner.go).
//
// An upstream's readers are all who can read its requests, as config.Connection.Readers names them.
// A sign-in records the readers that it was given for, so that its tokens are not sent to others.
package oauth

import (
	"context"
	"log/slog"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/egress"
	"example.com/breakwater/internal/upstream/state"
)

// Store holds the tokens. Both methods return the token that is stored afterwards.
type Store interface {
	// ClaimToken grants holder the lease to refresh, unless another holder has it. Without a holder it only reads.
	ClaimToken(ctx context.Context, key breaker.Key, holder string, now, until time.Time) (t state.Token, granted bool, err error)
	// SaveToken fails with state.ErrOvertaken if the token has changed since it was read.
	SaveToken(ctx context.Context, key breaker.Key, change state.TokenChange) (state.Token, error)
}

// TokenCache is an instance's copy of a stored token.
type TokenCache interface {
	// StoredToken returns nil while the token is not known.
	StoredToken() *state.Token
	// LearnToken takes a token that has just been read or written.
	LearnToken(t state.Token)
}

// Options are the dependencies of a SignIn.
type Options struct {
	Key        breaker.Key
	Connection config.Connection
	Tracker    TokenCache
	// Challenge asks the upstream how to sign in.
	Challenge func(context.Context) (upstream.Challenge, error)

	Store   Store
	Keys    secret.Keyring
	Network egress.Network
	Now     func() time.Time
	Log     *slog.Logger

	// owner is zero and operator is nil for the operator's own sign-in.
	owner    Owner
	operator *SignIn
}

// SignIn is one instance's view of the sign-in to one upstream.
type SignIn struct {
	*Options
	vault     *vault
	issuer    authServer
	refresher *refresher
}

// authServer makes the requests to an upstream's authorization server.
type authServer struct {
	*Options
	vault *vault
}

// New returns the operator's sign-in to an upstream.
func New(o Options) *SignIn { return newSignIn(o, o.Connection.Fingerprint()) }

func newSignIn(o Options, fingerprint string) *SignIn {
	v := &vault{Options: &o, fingerprint: fingerprint}
	issuer := authServer{&o, v}
	return &SignIn{Options: &o, vault: v, issuer: issuer, refresher: &refresher{Options: &o, vault: v, issuer: issuer, lock: make(chan struct{}, 1)}}
}

// SealedForOtherReaders reports whether a sealed sign-in was stored when the upstream had other readers than it has now.
func (s *SignIn) SealedForOtherReaders(sealed string) bool {
	r, _ := s.vault.open(state.Token{Sealed: sealed})
	return !s.vault.hasReaders(r.Readers)
}

// Effective returns a stored token as it applies under this instance's config and keys.
func (s *SignIn) Effective(t state.Token) state.Token {
	r, err := s.vault.open(t)
	if err != nil {
		r.Unreadable = "its stored sign-in cannot be read: " + err.Error()
	}
	r.Refreshable = err == nil && s.renewable(r)
	if !r.Refreshable {
		r.RefreshAt, r.RefreshError = time.Time{}, ""
	}
	return r.Token
}

// Reseal encrypts the sign-in with the first key, and reports whether another key had encrypted it.
// It fails with secret.ErrWrongKey if no key opens the sign-in.
func (s *SignIn) Reseal(ctx context.Context) (changed bool, err error) {
	r, err := s.vault.read(ctx)
	if err == nil && s.vault.unreadable(r.Token) {
		err = secret.ErrWrongKey
	}
	if err != nil {
		return false, err
	}
	err = s.vault.update(ctx, r.Token, func(r *record, _ *state.TokenChange) bool {
		changed = r.Sealed != "" && !s.Keys.Current(r.Sealed, s.vault.sealLabel()) && !s.vault.unreadable(r.Token)
		return changed
	})
	return changed, err
}
