// Package roster holds the upstreams that this instance serves, each with its
// connections and its breaker.
package roster

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream"
)

// Target is one upstream as it is configured now. It never changes: a new
// config makes new targets, and calls in flight finish on the old.
type Target struct {
	config.Upstream
	// Key stands for the name and the URL together, and holds no secret.
	Key string
	// Client is nil if there is a Problem.
	Client  *upstream.Client
	Breaker *breaker.Breaker
	Log     *slog.Logger
}

// Roster finds targets by name.
type Roster struct {
	store breaker.Store
	now   func() time.Time
	log   *slog.Logger

	applying sync.Mutex
	targets  atomic.Pointer[map[string]*Target]
}

// New returns an empty roster.
func New(store breaker.Store, now func() time.Time, log *slog.Logger) *Roster {
	r := &Roster{store: store, now: now, log: log}
	r.targets.Store(&map[string]*Target{})
	return r
}

// Find returns the named target, or nil.
func (r *Roster) Find(name string) *Target { return (*r.targets.Load())[name] }

// All returns the targets in the order of their names.
func (r *Roster) All() []*Target {
	return slices.SortedFunc(maps.Values(*r.targets.Load()), func(a, b *Target) int { return cmp.Compare(a.Name, b.Name) })
}

// Apply replaces the targets, and reports whether any differs. An upstream keeps
// its connections and what is known of its circuit as far as they still apply.
func (r *Roster) Apply(upstreams []config.Upstream) (changed bool) {
	r.applying.Lock()
	defer r.applying.Unlock()
	before, after := *r.targets.Load(), make(map[string]*Target, len(upstreams))
	for _, u := range upstreams {
		after[u.Name] = r.target(u, before[u.Name])
	}
	r.targets.Store(&after)
	for name, old := range before {
		if t := after[name]; old.Client != nil && (t == nil || t.Client != old.Client) {
			old.Client.Close()
		}
	}
	return !maps.Equal(before, after)
}

func (r *Roster) target(u config.Upstream, old *Target) *Target {
	if old != nil && reflect.DeepEqual(old.Upstream, u) {
		return old
	}
	sum := sha256.Sum256([]byte(u.URL))
	t := &Target{Upstream: u, Key: u.Name + ":" + hex.EncodeToString(sum[:8]), Log: r.log.With("upstream", u.Name)}

	policy := breaker.Policy{Threshold: u.FailureThreshold, MaxBackoff: u.MaxBackoff}
	if old != nil && old.Key == t.Key {
		t.Breaker = old.Breaker
		t.Breaker.SetPolicy(policy)
	} else {
		t.Breaker = breaker.New(breaker.Key(t.Key), policy, r.store, r.now, t.Log)
	}

	var err error
	switch {
	case u.Problem != "":
	case old != nil && old.Client != nil && reflect.DeepEqual(old.Connection, u.Connection):
		t.Client = old.Client
	default:
		if t.Client, err = upstream.NewClient(u.Connection); err != nil {
			t.Problem = err.Error()
		}
	}
	if t.Problem != "" {
		t.Log.Error("the upstream cannot be used as configured", "problem", t.Problem)
	}
	return t
}
