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
	// Memory is the room for what the upstreams send to the gateway itself. It is nil for no limit.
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

// NameLimit is that of the current config. Each call on /mcp asks, so it takes no lock.
func (r *Registry) NameLimit() int { return int(r.nameLimit.Load()) }

// Apply switches to a new config, and reports whether any upstream or tool set has changed.
func (r *Registry) Apply(file config.Config) (changed bool) {
	setsChanged := r.Sets.Apply(file.ToolSets)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.file = file
	r.nameLimit.Store(int64(file.NameLimit()))
	return r.rebuild(true) || setsChanged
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

// rebuild makes a new snapshot. If the file and the admin API use the same name, the file wins. r.mu must be held.
func (r *Registry) rebuild(fileChanged bool) (changed bool) {
	before, after := r.Snapshot().byName, make(map[string]*Upstream, len(r.file.Upstreams)+len(r.added))
	for _, entry := range r.file.Upstreams {
		after[entry.Name] = r.newUpstream(entry, nil, before[entry.Name])
	}
	for name, added := range r.added {
		if after[name] != nil {
			continue
		}
		if old := before[name]; old != nil && old.Added == added && !fileChanged {
			after[name] = old
		} else {
			after[name] = r.newUpstream(added.upstream(name, r.file), added, old)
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
			if kept := after[name] != nil && after[name].Pool.Has(e); e.Transport != nil && !kept {
				e.Transport.Close()
			}
		}
	}
	return true
}

// RefreshRevocations adds a read of the revocation list to reads, if the gateway has anything to revoke. Every round trip
// of a call takes it along, so that an instance has heard of a revocation by the time that the store goes away.
func (r *Registry) RefreshRevocations(reads Reads) {
	if r.hasRevocable.Load() {
		r.Accounts.Revocations.Refresh(reads)
	}
}

// Warm reads every upstream's status, the tool sets and the revocations, so that each can be served if the store becomes unavailable.
func (r *Registry) Warm(ctx context.Context) (err error) {
	if err := r.Sync(ctx); err != nil {
		return err
	}
	reads := r.Reads()
	r.Sets.Refresh(reads)
	r.RefreshRevocations(reads)
	r.ReadStatuses(ctx, reads, r.Snapshot().All, func(_ []state.Status, e error) { err = e })
	reads.Send(ctx)
	return err
}

// Flush saves the tokens that could not be stored earlier, and adds to reads the call counts that are at least as old as waited.
func (r *Registry) Flush(ctx context.Context, reads Reads, waited time.Duration) {
	for _, u := range r.Snapshot().All {
		if u.Credentials.SignIn != nil {
			u.Credentials.SignIn.Flush(ctx)
		}
		u.Flush(reads, waited)
	}
}

// Flush is Registry.Flush for the counts of one upstream. A success that would change its circuit goes at once.
func (u *Upstream) Flush(reads Reads, waited time.Duration) {
	counted := u.Tracker.Flush(reads, waited, u.Breaker)
	if u.Breaker.Behind() {
		u.Breaker.Flush(reads)
	}
	for _, e := range u.Pool.Endpoints() {
		if u.Replicated() && (counted || e.Breaker.Behind()) {
			e.Breaker.Flush(reads)
		}
	}
}
