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

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
)

// ErrNoCredential refuses a request without a credential, where one is needed.
var ErrNoCredential = errors.New("this needs a key or a token, as Authorization: Bearer KEY")

// BadCredential says why a key or a token is not accepted.
type BadCredential string

func (b BadCredential) Error() string { return string(b) }

// Caller is one client of the gateway, as far as its credential tells clients apart.
type Caller struct {
	Name session.Caller
	config.Rules
	// Private is set if callers differ, so that no answer may be shared between them.
	Private bool

	set     *callerSet
	expires time.Time
}

// Current reports whether the credential would still be accepted, with the same rules.
func (c *Caller) Current(now time.Time) bool {
	return !c.set.replaced.Load() && (c.expires.IsZero() || now.Before(c.expires))
}

// Directory identifies callers by the current config.
type Directory struct {
	// Open lets in clients without a credential, for as long as the config names no callers. Anonymous always lets them in.
	Open, Anonymous bool
	Now             func() time.Time
	Log             *slog.Logger

	current atomic.Pointer[callerSet]
}

// callerSet is the callers of one config.
type callerSet struct {
	access config.Access
	keys   []key
	// anonymous and issuer may be nil.
	anonymous *Caller
	issuer    *issuer
	replaced  atomic.Bool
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
	r := &callerSet{access: access}
	if d.Anonymous || d.Open && !access.Configured {
		r.anonymous = &Caller{Name: session.Anonymous, Rules: config.Everything(), Private: access.Configured, set: r}
	}
	for _, c := range access.Callers {
		known := &Caller{Name: session.Caller(c.Name), Rules: c.Rules, Private: true, set: r}
		if c.Name == config.Anonymous && (d.Open || d.Anonymous) {
			r.anonymous = known
		}
		for _, digest := range c.Keys {
			r.keys = append(r.keys, key{digest, known})
		}
	}
	if access.JWT.Issuer != "" {
		r.issuer = newIssuer(r, d.Now, d.Log)
		if old != nil && old.issuer != nil {
			r.issuer.inherit(old.issuer)
		}
	}
	d.current.Store(r)
	if old != nil {
		old.replaced.Store(true)
	}
	return true
}

// JWT returns the settings for tokens. Without an Issuer, none are accepted.
func (d *Directory) JWT() config.JWT { return d.current.Load().access.JWT }

// Identify returns the caller who holds a credential, which is "" for none.
func (d *Directory) Identify(ctx context.Context, credential string) (*Caller, error) {
	r := d.current.Load()
	if credential == "" || !r.access.Configured {
		if r.anonymous == nil {
			return nil, ErrNoCredential
		}
		return r.anonymous, nil
	}
	// All digests have the same length and all are compared, so the timing reveals nothing.
	digest := sha256.Sum256([]byte(credential))
	var found *Caller
	for i := range r.keys {
		if subtle.ConstantTimeCompare(digest[:], r.keys[i].digest[:]) == 1 {
			found = r.keys[i].caller
		}
	}
	switch {
	case found != nil:
		return found, nil
	case r.issuer != nil && strings.Count(credential, ".") == 2:
		return r.issuer.identify(ctx, credential, digest)
	default:
		return nil, BadCredential("the key is not valid")
	}
}
