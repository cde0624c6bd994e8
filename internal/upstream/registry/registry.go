// Package registry holds the upstreams that this instance serves, from the config
// file and from the admin API, each with its endpoints and its credentials.
package registry

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/backoff"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/identity"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/outage"
	"example.com/breakwater/internal/upstream/percaller"
	"example.com/breakwater/internal/upstream/state"
	"example.com/breakwater/internal/upstream/toolsets"
)

// Store holds the state that instances share about each upstream.
type Store interface {
	breaker.Store
	state.Store
	catalogue.Store
	oauth.Store
}

// Reads is a batch of reads from the store. Send makes them all in one round trip.
type Reads interface {
	breaker.Reader
	state.Reader
	session.Reader
	caller.Spender
	percaller.Reader
	toolsets.Reader
	ReadDefinitions(known string, done func(state.Definitions, error))
	ReadNews(wakeUps bool, done func(state.Changes, error))
	ReadPulse(done func(state.Heartbeat, error))
	Send(ctx context.Context)
}

// Options are a registry's dependencies.
type Options struct {
	Store    Store
	Outages  outage.Store
	Replicas state.ReplicaStore
	Backoffs backoff.Store
	// Reads returns an empty batch each time it is called.
	Reads   func() Reads
	Keys    secret.Keyring
	Dial    upstream.Dialer
	Resolve Resolver
	// Memory is the budget for what the upstreams send to the gateway itself. It is nil for no limit.
	Memory *memory.Budget
	// Signer returns the Authorizer that signs requests for AWS.
	Signer func(config.SigV4) upstream.Authorizer
	// Accounts serves the upstreams with credentials: per_caller, and Identities those with identity: jwt.
	Accounts   *percaller.Service
	Identities *identity.Signer
	Now        func() time.Time
	Log        *slog.Logger
}

// Registry finds upstreams by name.
type Registry struct {
	Options
	// Sets are the tool sets over these upstreams.
	Sets    toolsets.Directory
	current atomic.Pointer[Snapshot]
	// listingChanges counts the changes of snapshots and of statuses that may have changed a listing.
	listingChanges atomic.Int64
	// hasRevocable is set if people sign in, or callers have accounts.
	hasRevocable atomic.Bool
	nameLimit    atomic.Int64

	mu       sync.Mutex
	file     config.Config
	added    map[string]*Added
	revision string
	fresh    fleet.Freshness
}

// Snapshot is the upstreams at one moment. Any change makes a new Snapshot.
type Snapshot struct {
	byName map[string]*Upstream
	// All is sorted by name.
	All []*Upstream
}

// New returns an empty registry.
func New(o Options) *Registry {
	r := &Registry{Options: o}
	r.Sets.Reads, r.Sets.Now = func() toolsets.Batch { return r.Reads() }, o.Now
	r.current.Store(new(Snapshot))
	return r
}

// Snapshot returns the upstreams that this instance knows of.
func (r *Registry) Snapshot() *Snapshot { return r.current.Load() }

// ListingVersion stays the same for as long as this instance has learned of no change to any upstream's listings.
func (r *Registry) ListingVersion() int64 { return r.listingChanges.Load() }

// Find returns the named upstream without asking the store, or nil.
func (r *Registry) Find(name string) *Upstream { return r.Snapshot().byName[name] }

// File returns the current config.
func (r *Registry) File() config.Config {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.file
}

// NameLimit returns the current config's limit on the length of a qualified name. Each call on /mcp asks, so it takes no lock.
func (r *Registry) NameLimit() int { return int(r.nameLimit.Load()) }

// Apply switches to a new config, and reports whether any upstream or tool set has changed.
func (r *Registry) Apply(file config.Config) (changed bool) {
	setsChanged := r.Sets.Apply(file.ToolSets)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.file = file
	r.nameLimit.Store(int64(file.NameLimit()))
	upstreamsChanged := r.rebuild(nil) // an added upstream depends on the file too, so none is reused as it is
	return upstreamsChanged || setsChanged
}

// Transports yields the transport of each endpoint that has one.
func (r *Registry) Transports(yield func(*upstream.Transport) bool) {
	for _, u := range r.Snapshot().All {
		for _, e := range u.Pool.all() {
			if e.Transport != nil && !yield(e.Transport) {
				return
			}
		}
	}
}

// rebuild makes a new snapshot. If the file and the admin API use the same name, the file wins. An added
// upstream in reusable is taken over as it is if its definition has not changed. r.mu must be held.
func (r *Registry) rebuild(reusable map[string]*Upstream) (changed bool) {
	before, after := r.Snapshot().byName, make(map[string]*Upstream, len(r.file.Upstreams)+len(r.added))
	for _, entry := range r.file.Upstreams {
		after[entry.Name] = r.newUpstream(entry, nil, before[entry.Name])
	}
	for name, added := range r.added {
		if after[name] != nil {
			continue
		}
		if old := reusable[name]; old != nil && old.Added == added {
			after[name] = old
		} else {
			after[name] = r.newUpstream(added.upstream(name, r.file), added, before[name])
		}
	}
	perCaller := slices.ContainsFunc(slices.Collect(maps.Values(after)), func(u *Upstream) bool { return u.PerCaller() })
	r.hasRevocable.Store(perCaller || r.file.Access.SSO.Issuer != "")
	if maps.Equal(before, after) {
		return false
	}
	r.current.Store(&Snapshot{after, slices.SortedFunc(maps.Values(after), func(a, b *Upstream) int { return cmp.Compare(a.Name, b.Name) })})
	r.listingChanges.Add(1)
	for name, old := range before {
		for _, e := range old.Pool.all() {
			kept := after[name] != nil && after[name].Pool.Has(e)
			if e.Transport != nil && !kept {
				e.Transport.Close()
			}
		}
	}
	return true
}
