package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/state"
)

// vault reads and writes the sealed record of a sign-in.
type vault struct {
	*Options
	// fingerprint is that of the configured credentials.
	fingerprint string
	opened      atomic.Pointer[opened]
	// unsaved is a token that has been issued but could not be stored yet.
	unsaved atomic.Pointer[renewal]
}

// forgetMissingScopes keeps a scope that the issuer does not have from failing every later login.
func (v *vault) forgetMissingScopes(ctx context.Context) {
	if r, err := v.read(ctx); err == nil && len(r.MissingScopes) > 0 {
		_ = v.update(ctx, r.Token, func(r *record, _ *state.TokenChange) bool { // if this fails, the next login tries again
			r.MissingScopes = nil
			return true
		})
	}
}

// saveNewGrant stores a new sign-in, which clears needs_reauth and schedules a check.
func (v *vault) saveNewGrant(ctx context.Context, message string, replace func(*record, time.Time)) error {
	r, err := v.read(ctx)
	if err != nil {
		return err
	}
	return v.update(ctx, r.Token, func(r *record, c *state.TokenChange) bool {
		replace(r, c.At)
		r.Grant, r.Credentials, r.Entered = rand.Text()[:8], v.fingerprint, v.owner.EntersSecret
		if next := r.ReconnectAt.Add(reconnectGap); !c.At.Before(next) {
			r.ReconnectAt = c.At
		} else if !c.At.Before(r.ReconnectAt) {
			r.ReconnectAt = next
		}
		c.Wake, c.Event = true, &state.Event{Type: state.SignInChanged, Message: message}
		return true
	})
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
	// Entered is Owner.EntersSecret as it was when the caller connected.
	Entered bool `json:"entered,omitempty"`
	// UnclearAnswers counts the latest refreshes in a row whose error code the gateway does not know.
	UnclearAnswers int `json:"unclear_answers,omitempty"`
}

// hasReaders reports whether the upstream still has the readers for which something was sealed. sealedFor is "" if an older release sealed it.
func (v *vault) hasReaders(sealedFor string) bool {
	return sealedFor == "" || sealedFor == v.Connection.Readers()
}

// grant is a pair of tokens, with all that is needed to refresh them.
type grant struct {
	Server  server   `json:"server,omitzero"`
	Client  client   `json:"client,omitzero"`
	Scopes  []string `json:"scopes,omitempty"`
	Access  string   `json:"access_token,omitempty"`
	Refresh string   `json:"refresh_token,omitempty"`
	// AcceptedAuth is the method by which the client got these tokens, if that is known.
	AcceptedAuth authMethod `json:"accepted_auth,omitempty"`
}

// record is a sign-in as the store has it.
type record struct {
	state.Token
	secrets
}

// hasExpired takes the clock, which it reads only for a token that has a lifetime.
func (r *record) hasExpired(now func() time.Time) bool {
	return !r.ExpiresAt.IsZero() && !now().Before(r.ExpiresAt)
}

// opened caches the result of decrypting a sign-in.
type opened struct {
	sealed  string
	secrets secrets
	err     error
	// forOtherUse marks a caller's sign-in that counts as absent, because it was given for other readers or another kind of header.
	forOtherUse bool
}

func (v *vault) sealLabel() string {
	if v.owner.Caller != "" {
		return CallerLabel(v.Key, v.owner.Caller)
	}
	return "token:" + string(v.Key)
}

func (v *vault) open(t state.Token) (record, error) {
	if t.Sealed == "" {
		return record{Token: t.Effective(v.fingerprint)}, nil
	}
	o := v.opened.Load()
	if o == nil || o.sealed != t.Sealed {
		o = &opened{sealed: t.Sealed}
		o.secrets, o.err = secret.OpenJSON[secrets](v.Keys, t.Sealed, v.sealLabel())
		otherReaders := v.owner.Caller != "" && !v.owner.Trusted && !v.hasReaders(o.secrets.Readers)
		otherKind := o.err == nil && o.secrets.Entered != v.owner.EntersSecret
		o.forOtherUse = otherReaders || otherKind
		v.opened.Store(o)
	}
	if o.forOtherUse {
		return record{Token: state.Token{Serial: t.Serial, Revision: t.Revision}}, nil
	}
	return record{t.Effective(v.fingerprint), o.secrets}, o.err
}

func (v *vault) unreadable(t state.Token) bool {
	_, err := v.open(t)
	return err != nil
}

// isEmpty reports whether this instance knows of neither a sign-in nor a refusal.
func (v *vault) isEmpty() bool {
	t := v.Tracker.StoredToken()
	if t == nil {
		return true
	}
	return t.Sealed == "" && t.Refusal == "" && v.unsaved.Load() == nil
}

// cached returns the record as this instance last read it. The record is zero while the status is unknown.
func (v *vault) cached() (record, error) {
	t := v.Tracker.StoredToken()
	if t == nil {
		return record{}, nil
	}
	return v.openWithUnsaved(*t)
}

// openWithUnsaved is open with the unsaved token applied.
func (v *vault) openWithUnsaved(t state.Token) (record, error) {
	r, err := v.open(t)
	if pending := v.unsaved.Load(); pending != nil && err == nil {
		pending.apply(&r)
	}
	return r, err
}

// read returns the record from the store. Secrets that cannot be decrypted read as absent, so that a new sign-in can replace them.
func (v *vault) read(ctx context.Context) (record, error) {
	t, _, err := v.Store.ClaimToken(ctx, v.Key, "", v.Now(), time.Time{})
	if err != nil {
		return record{}, err
	}
	v.Tracker.LearnToken(t)
	r, _ := v.open(t)
	return r, nil
}

// update applies change to the record and stores the result, unless change returns false.
// from is the token as it was last read. If another write came first, update starts again with the stored token.
func (v *vault) update(ctx context.Context, from state.Token, change func(*record, *state.TokenChange) bool) error {
	const tries = 20
	for range tries {
		r, _ := v.open(from)
		c := state.TokenChange{At: v.Now()}
		if !change(&r, &c) {
			return nil
		}
		r.Readers = v.Connection.Readers()
		var err error
		if r.Sealed, err = secret.SealJSON(v.Keys, r.secrets, v.sealLabel()); err != nil {
			return err
		}
		c.Token = r.Token
		from, err = v.Store.SaveToken(ctx, v.Key, c)
		if err == nil || errors.Is(err, state.ErrOvertaken) {
			v.Tracker.LearnToken(from)
		}
		if !errors.Is(err, state.ErrOvertaken) {
			return err
		}
	}
	return state.ErrOvertaken
}

// tokens returns the secrets of the current grant.
func (v *vault) tokens() []string {
	r, _ := v.cached()
	return []string{r.Access, r.Refresh, r.Client.Secret}
}

// renewal is a token that has just been issued, with the previous token that it is to replace.
type renewal struct {
	previous    state.Token
	holder      string
	grant       grant
	issued      Issued
	at          time.Time
	fingerprint string
}

// apply sets the new token in r, unless the sign-in has been replaced meanwhile.
func (n *renewal) apply(r *record) bool {
	if r.Serial != n.previous.Serial {
		return false
	}
	r.setToken(n.grant, n.issued, n.at, true)
	r.Credentials = n.fingerprint
	if r.Registered.ID == "" {
		r.Registered = n.grant.Client
	}
	return true
}

// setToken sets a new token, and plans its refresh for when three quarters of its lifetime are over.
func (r *record) setToken(g grant, issued Issued, issuedAt time.Time, refreshable bool) {
	r.grant, r.Access, r.Refresh, r.UnclearAnswers = g, issued.Access, issued.Refresh, 0
	r.Token = state.Token{
		Grant: r.Grant, ReconnectAt: r.ReconnectAt, Revision: r.Revision, Sealed: r.Sealed,
		Serial: r.Serial + 1, Held: issued.Access != "", Refreshable: refreshable,
	}
	if issued.Lifetime > 0 {
		r.ExpiresAt = issuedAt.Add(issued.Lifetime)
		if refreshable {
			r.RefreshAt = issuedAt.Add(max(issued.Lifetime/4*3, minRefreshInterval))
		}
	}
}

// saveRenewal stores the unsaved token, if there is one. If that fails, the token stays unsaved.
func (v *vault) saveRenewal(ctx context.Context) {
	n := v.unsaved.Load()
	if n == nil {
		return
	}
	err := v.update(ctx, n.previous, func(r *record, c *state.TokenChange) bool {
		c.Holder = n.holder
		return n.apply(r)
	})
	if err == nil {
		v.unsaved.CompareAndSwap(n, nil)
	}
}

// saveClient stores the client that a login has chosen, for the next login.
func (v *vault) saveClient(ctx context.Context, chosen client, l loginRequest) error {
	r, err := v.read(ctx)
	if err != nil {
		return err
	}
	return v.update(ctx, r.Token, func(r *record, _ *state.TokenChange) bool {
		changed := (r.Registered != chosen || l.reregister) && !v.unreadable(r.Token)
		r.Registered = chosen
		if l.reregister {
			r.MissingScopes = nil
		}
		return changed
	})
}
