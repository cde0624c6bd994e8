// Package caller finds out who is calling, what they may use, and how often.
package caller

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"log/slog"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/boundedmap"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/fleet/session"
)

// ErrNoCredential refuses a request without a credential, where one is needed.
var ErrNoCredential = errors.New("this needs a key or a token, as Authorization: Bearer KEY")

// BadCredential says why a key or a token is not accepted.
type BadCredential string

func (b BadCredential) Error() string { return string(b) }

// ErrUnknownKey refuses a credential that is neither a key of the config nor a token.
const ErrUnknownKey = BadCredential("the key is not valid")

// Caller is one client of the gateway, as far as its credential tells clients apart.
type Caller struct {
	Person
	config.Rules
	// Private is set if callers differ, so that no answer may be shared between them.
	Private bool
	// Resource and Revocation are zero unless the credential is one of the gateway's own tokens.
	Resource   Resource
	Revocation *revocation.Watch

	set     *callerSet
	expires time.Time
}

// Current reports whether the credential would still be accepted, with the same rules.
func (c *Caller) Current(now time.Time) bool {
	return !c.HasOldRules() && (c.expires.IsZero() || now.Before(c.expires)) && !c.Revocation.Revoked()
}

// HasOldRules reports whether the config's callers, groups or admins have changed since the caller was identified.
func (c *Caller) HasOldRules() bool { return c.set.replaced.Load() }

// Named returns a caller without any rules. The gateway uses it to clean up, as when it ends the caller's sessions.
func Named(name session.Caller) *Caller { return &Caller{Person: Person{Name: name}} }

// IsAnonymous reports whether the caller has shown no credential.
func (c *Caller) IsAnonymous() bool { return c.Name == session.Anonymous }

// IsPerson reports whether the caller's name comes from an issuer's token rather than from the config.
func (c *Caller) IsPerson() bool { return strings.Contains(string(c.Name), "#") }

// Directory identifies callers by the current config.
type Directory struct {
	// Open lets in clients without a credential, for as long as the config names no callers. Anonymous always lets them in.
	Open, Anonymous bool
	// Keys, PublicURL and Revocations are for the gateway's own tokens.
	Keys        secret.Keyring
	PublicURL   string
	Revocations *revocation.List
	Now         func() time.Time
	Log         *slog.Logger

	current atomic.Pointer[callerSet]
}

// callerSet is the callers of one config.
type callerSet struct {
	access config.Access
	keys   []key
	// anonymous and issuer may be nil.
	anonymous *Caller
	issuer    *issuer
	// holders caches the callers of the gateway's own tokens, by the digest of the token.
	holders  boundedmap.Map[[sha256.Size]byte, *Caller]
	replaced atomic.Bool
}

type key struct {
	digest [sha256.Size]byte
	caller *Caller
}

// Apply makes a config the current one.
func (d *Directory) Apply(access config.Access) (changed bool) {
	old := d.current.Load()
	if old != nil && reflect.DeepEqual(old.access, access) {
		return false
	}
	set := &callerSet{access: access}
	if d.Anonymous || (d.Open && !access.Configured) {
		set.anonymous = &Caller{Person: Person{Name: session.Anonymous}, Rules: config.Everything(), Private: access.Configured, set: set}
	}
	for _, c := range access.Callers {
		known := &Caller{Person: Person{Name: session.Caller(c.Name)}, Rules: c.Rules, Private: true, set: set}
		if c.Name == config.Anonymous && (d.Open || d.Anonymous) {
			set.anonymous = known
		}
		for _, digest := range c.Keys {
			set.keys = append(set.keys, key{digest, known})
		}
	}
	if access.JWT.Issuer != "" {
		set.issuer = newIssuer(set, old, d.Now, d.Log)
	}
	d.current.Store(set)
	if old != nil {
		old.replaced.Store(true)
	}
	return true
}

// Access returns the current config. It must not be modified.
func (d *Directory) Access() *config.Access { return &d.current.Load().access }

// Identify returns the caller who holds a credential, which is "" for none.
func (d *Directory) Identify(ctx context.Context, credential string) (*Caller, error) {
	set := d.current.Load()
	if credential == "" || !set.access.Configured {
		if set.anonymous == nil {
			return nil, ErrNoCredential
		}
		return set.anonymous, nil
	}
	digest := sha256.Sum256([]byte(credential))
	found := set.callerWithKey(digest)
	switch {
	case found != nil:
		return found, nil
	case IsAccessToken(credential):
		return d.identifyByAccessToken(set, credential, digest)
	case set.issuer != nil && strings.Count(credential, ".") == 2:
		return set.issuer.identify(ctx, credential, digest)
	default:
		return nil, ErrUnknownKey
	}
}

// HasKey reports whether a credential is the key of a caller or of an admin.
func (d *Directory) HasKey(credential string) bool {
	digest := sha256.Sum256([]byte(credential))
	return d.current.Load().callerWithKey(digest) != nil || d.adminWithKey(digest).Role != ""
}

// callerWithKey returns nil if no caller has the key. All digests have the same length and all are compared, so the timing reveals nothing.
func (s *callerSet) callerWithKey(digest [sha256.Size]byte) (found *Caller) {
	for i := range s.keys {
		if subtle.ConstantTimeCompare(digest[:], s.keys[i].digest[:]) == 1 {
			found = s.keys[i].caller
		}
	}
	return found
}
