// Package oauth signs the gateway in to upstreams, and keeps it signed in.
//
//	discover  find an upstream's authorization server     discover.go
//	register  get an identity there                       register.go
//	login     have a person approve, on any instance      login.go
//	use       add the token, and act on its rejection     bearer.go
//	refresh   get the next token, once in the fleet       refresh.go
package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync/atomic"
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

// Options are the dependencies of a SignIn.
type Options struct {
	Key        breaker.Key
	Connection config.Connection
	Tracker    *state.Tracker
	// Challenge asks the upstream how to sign in.
	Challenge func(context.Context) (upstream.Challenge, error)

	Store   Store
	Keys    secret.Keyring
	Network egress.Network
	Now     func() time.Time
	Log     *slog.Logger
}

// SignIn is one instance's view of the sign-in to one upstream.
type SignIn struct {
	Options
	fingerprint string
	// refreshLock is held by the one request of this instance that is refreshing, or waiting for another instance to.
	refreshLock chan struct{}
	opened      atomic.Pointer[opened]
	// lastIssued is the last access token that this instance got from a refresh.
	lastIssued atomic.Pointer[string]
	// unsaved is a token that has been issued but could not be stored yet.
	unsaved atomic.Pointer[renewal]
}

// New returns the sign-in to an upstream.
func New(o Options) *SignIn {
	return &SignIn{Options: o, fingerprint: o.Connection.Fingerprint(), refreshLock: make(chan struct{}, 1)}
}

// secrets is the part of a sign-in that is sealed. Its JSON form is stored.
type secrets struct {
	grant
	// Registered is the client for the next login, which may differ from the grant's client.
	Registered client `json:"registered,omitzero"`
	// Challenge is the upstream's latest challenge, and MissingScopes the scopes that calls have lacked.
	Challenge     upstream.Challenge `json:"challenge,omitzero"`
	MissingScopes []string           `json:"wanted,omitempty"`
	Readers       string             `json:"readers,omitempty"`
}

// hasReaders takes config.Connection.Readers as it was when something was sealed. Releases that did not record it leave it empty.
func (s *SignIn) hasReaders(sealedFor string) bool {
	return sealedFor == "" || sealedFor == s.Connection.Readers()
}

// SealedForOtherReaders reports whether a sealed sign-in was stored while others could read the upstream's requests.
func (s *SignIn) SealedForOtherReaders(sealed string) bool {
	r, _ := s.open(state.Token{Sealed: sealed})
	return !s.hasReaders(r.Readers)
}

// grant is a pair of tokens, with all that is needed to refresh them.
type grant struct {
	Server  server   `json:"server,omitzero"`
	Client  client   `json:"client,omitzero"`
	Scopes  []string `json:"scopes,omitempty"`
	Access  string   `json:"access_token,omitempty"`
	Refresh string   `json:"refresh_token,omitempty"`
}

// record is a sign-in as the store has it.
type record struct {
	state.Token
	secrets
}

// opened caches the result of decrypting a sign-in.
type opened struct {
	sealed  string
	secrets secrets
	err     error
}

func (s *SignIn) sealLabel() string { return "token:" + string(s.Key) }

func (s *SignIn) open(t state.Token) (record, error) {
	if t.Sealed == "" {
		return record{Token: t.Effective(s.fingerprint)}, nil
	}
	o := s.opened.Load()
	if o == nil || o.sealed != t.Sealed {
		o = &opened{sealed: t.Sealed}
		o.secrets, o.err = unseal[secrets](s.Keys, t.Sealed, s.sealLabel())
		s.opened.Store(o)
	}
	return record{t.Effective(s.fingerprint), o.secrets}, o.err
}

func (s *SignIn) unreadable(t state.Token) bool {
	_, err := s.open(t)
	return err != nil
}

// Effective returns a stored token as it applies under this instance's config and keys.
func (s *SignIn) Effective(t state.Token) state.Token {
	r, err := s.open(t)
	if err != nil {
		r.Unreadable = "its stored sign-in cannot be read: " + err.Error()
	}
	r.Refreshable = err == nil && s.renewable(r)
	if !r.Refreshable {
		r.RefreshAt, r.RefreshError = time.Time{}, ""
	}
	return r.Token
}

// cached returns the record as this instance last read it. The record is zero while the status is unknown.
func (s *SignIn) cached() (record, error) {
	status := s.Tracker.Status()
	if status == nil {
		return record{}, nil
	}
	return s.openWithUnsaved(status.Token)
}

// openWithUnsaved is open with the unsaved token applied.
func (s *SignIn) openWithUnsaved(t state.Token) (record, error) {
	r, err := s.open(t)
	if pending := s.unsaved.Load(); pending != nil && err == nil {
		pending.apply(&r)
	}
	return r, err
}

// read returns the record from the store. Secrets that cannot be decrypted read as absent, so that a new sign-in can replace them.
func (s *SignIn) read(ctx context.Context) (record, error) {
	t, _, err := s.Store.ClaimToken(ctx, s.Key, "", s.Now(), time.Time{})
	if err != nil {
		return record{}, err
	}
	s.Tracker.LearnToken(t)
	r, _ := s.open(t)
	return r, nil
}

// update applies change to the record and stores the result, unless change returns false.
// If the stored token is no longer from, update starts again with the stored one.
func (s *SignIn) update(ctx context.Context, from state.Token, change func(*record, *state.TokenChange) bool) error {
	const tries = 20
	for range tries {
		r, _ := s.open(from)
		c := state.TokenChange{At: s.Now()}
		if !change(&r, &c) {
			return nil
		}
		r.Readers = s.Connection.Readers()
		var err error
		if r.Sealed, err = seal(s.Keys, r.secrets, s.sealLabel()); err != nil {
			return err
		}
		c.Token = r.Token
		from, err = s.Store.SaveToken(ctx, s.Key, c)
		if err == nil || errors.Is(err, state.ErrOvertaken) {
			s.Tracker.LearnToken(from)
		}
		if !errors.Is(err, state.ErrOvertaken) {
			return err
		}
	}
	return state.ErrOvertaken
}

// Reseal encrypts the sign-in with the first key, and reports whether another key had encrypted it.
// It fails with secret.ErrWrongKey if no key opens the sign-in.
func (s *SignIn) Reseal(ctx context.Context) (changed bool, err error) {
	r, err := s.read(ctx)
	if err == nil && s.unreadable(r.Token) {
		err = secret.ErrWrongKey
	}
	if err != nil {
		return false, err
	}
	err = s.update(ctx, r.Token, func(r *record, _ *state.TokenChange) bool {
		changed = r.Sealed != "" && !s.Keys.Current(r.Sealed, s.sealLabel()) && !s.unreadable(r.Token)
		return changed
	})
	return changed, err
}

func seal[T secrets | flow](keys secret.Keyring, value T, label string) (string, error) {
	text, _ := json.Marshal(value) //nolint:errchkjson // plain structs
	return keys.Seal(string(text), label)
}

func unseal[T secrets | flow](keys secret.Keyring, sealed, label string) (value T, err error) {
	text, err := keys.Open(sealed, label)
	if err == nil && json.Unmarshal([]byte(text), &value) != nil {
		err = errors.New("it is damaged")
	}
	return value, err
}
