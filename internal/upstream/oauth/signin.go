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
	"fmt"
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

// Store holds the tokens. Both methods return the one that is then in place.
type Store interface {
	// ClaimToken grants holder the sole right to refresh, unless another has it. Without a holder it only reads.
	ClaimToken(ctx context.Context, key breaker.Key, holder string, now, until time.Time) (t state.Token, granted bool, err error)
	// SaveToken fails with state.ErrOvertaken if the token has changed since it was read.
	SaveToken(ctx context.Context, key breaker.Key, change state.TokenChange) (state.Token, error)
}

// Options are what a sign-in works with.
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
	credentials string
	// turn is held by the one request of this instance that is refreshing, or waiting for another instance to.
	turn   chan struct{}
	opened atomic.Pointer[opened]
	// minted is the last access token that this instance got by a refresh.
	minted atomic.Pointer[string]
	// unsaved is a token that has been issued, and that the store was not there to take.
	unsaved atomic.Pointer[renewal]
}

// New returns the sign-in to an upstream.
func New(o Options) *SignIn {
	return &SignIn{Options: o, credentials: o.Connection.Fingerprint(), turn: make(chan struct{}, 1)}
}

// secrets is the part of a sign-in that is sealed. Its JSON form is stored.
type secrets struct {
	grant
	// Registered is the client for the next login, which need not be that of the grant.
	Registered client `json:"registered,omitzero"`
	// Challenge is the upstream's latest, and Wanted the scopes that calls have lacked.
	Challenge upstream.Challenge `json:"challenge,omitzero"`
	Wanted    []string           `json:"wanted,omitempty"`
}

// grant is a pair of tokens, with what it takes to get the next.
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

type opened struct {
	sealed  string
	secrets secrets
	err     error
}

func (s *SignIn) place() string { return "token:" + string(s.Key) }

func (s *SignIn) open(t state.Token) (record, error) {
	if t.Sealed == "" {
		return record{Token: t.Effective(s.credentials)}, nil
	}
	o := s.opened.Load()
	if o == nil || o.sealed != t.Sealed {
		o = &opened{sealed: t.Sealed}
		o.secrets, o.err = unseal[secrets](s.Keys, t.Sealed, s.place())
		s.opened.Store(o)
	}
	return record{t.Effective(s.credentials), o.secrets}, o.err
}

func (s *SignIn) unreadable(t state.Token) bool {
	_, err := s.open(t)
	return err != nil
}

// Effective returns a stored token as it holds under this instance's config and keys.
func (s *SignIn) Effective(t state.Token) state.Token {
	r, err := s.open(t)
	if err != nil {
		r.Unreadable = "its stored sign-in cannot be read: " + err.Error()
	}
	if r.Refreshable = err == nil && s.renewable(r); !r.Refreshable {
		r.RefreshAt, r.RefreshError = time.Time{}, ""
	}
	return r.Token
}

// known returns the record as this instance last knew it.
func (s *SignIn) known() (record, error) {
	status := s.Tracker.Status()
	if status == nil {
		return record{}, nil
	}
	return s.current(status.Token)
}

// current is open with what is unsaved laid over it.
func (s *SignIn) current(t state.Token) (record, error) {
	r, err := s.open(t)
	if pending := s.unsaved.Load(); pending != nil && err == nil {
		pending.apply(&r)
	}
	return r, err
}

// read returns the record as it is now. What cannot be opened reads as absent, so that a new sign-in can replace it.
func (s *SignIn) read(ctx context.Context) (record, error) {
	t, _, err := s.Store.ClaimToken(ctx, s.Key, "", s.Now(), time.Time{})
	if err != nil {
		return record{}, err
	}
	s.Tracker.LearnToken(t)
	r, _ := s.open(t)
	return r, nil
}

// edit changes a record and says what goes with that, or returns false to leave it as it is.
type edit func(*record, *state.TokenChange) bool

// update stores an edit of the token, and edits again if another change has come first.
func (s *SignIn) update(ctx context.Context, from state.Token, change edit) error {
	const tries = 20
	for range tries {
		r, _ := s.open(from)
		c := state.TokenChange{At: s.Now()}
		if !change(&r, &c) {
			return nil
		}
		var err error
		if r.Sealed, err = seal(s.Keys, r.secrets, s.place()); err != nil {
			return err
		}
		c.Token = r.Token
		if from, err = s.Store.SaveToken(ctx, s.Key, c); err == nil || errors.Is(err, state.ErrOvertaken) {
			s.Tracker.LearnToken(from)
		}
		if !errors.Is(err, state.ErrOvertaken) {
			return err
		}
	}
	return state.ErrOvertaken
}

// Reseal encrypts the sign-in with the first key, and reports whether it had another. It fails with secret.ErrWrongKey if it cannot.
func (s *SignIn) Reseal(ctx context.Context) (changed bool, err error) {
	r, err := s.read(ctx)
	if err == nil && s.unreadable(r.Token) {
		err = secret.ErrWrongKey
	}
	if err != nil {
		return false, err
	}
	err = s.update(ctx, r.Token, func(r *record, _ *state.TokenChange) bool {
		changed = r.Sealed != "" && !s.Keys.Current(r.Sealed, s.place()) && !s.unreadable(r.Token)
		return changed
	})
	return changed, err
}

func seal[T secrets | flow](keys secret.Keyring, value T, place string) (string, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return "", fmt.Errorf("encode a sign-in: %w", err)
	}
	return keys.Seal(string(text), place)
}

func unseal[T secrets | flow](keys secret.Keyring, sealed, place string) (value T, err error) {
	text, err := keys.Open(sealed, place)
	if err == nil && json.Unmarshal([]byte(text), &value) != nil {
		err = errors.New("it is damaged")
	}
	return value, err
}
