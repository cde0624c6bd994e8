// Package registry holds the upstreams that this instance serves, from its file
// and from the admin API, each with its connections and its views of the store.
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
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/state"
)

// Store is where the targets' views write.
type Store interface {
	breaker.Store
	state.Store
	catalogue.Store
	oauth.Store
}

// Reads gathers what a request has to know from the store into one round trip.
type Reads interface {
	breaker.Reader
	state.Reader
	session.Reader
	caller.Spender
	ReadDefinitions(known string, done func(state.Definitions, error))
	ReadNews(nudges bool, done func(state.News, error))
	ReadPulse(done func(state.Pulse, error))
	Send(ctx context.Context)
}

// Options are what a roster works with.
type Options struct {
	Store Store
	// Reads returns an empty batch each time it is called.
	Reads func() Reads
	Keys  secret.Keyring
	// Signer returns what signs requests for AWS.
	Signer func(config.SigV4) upstream.Authorizer
	Now    func() time.Time
	Log    *slog.Logger
}

// Roster finds targets by name.
type Roster struct {
	Options
	current atomic.Pointer[Lineup]

	mu       sync.Mutex
	file     config.Config
	added    map[string]*Added
	revision string
	fresh    fleet.Freshness
}

// Lineup is the targets at one moment. Any change makes a new one.
type Lineup struct {
	byName map[string]*Target
	// All are in the order of their names.
	All []*Target
}

// New returns an empty roster.
func New(o Options) *Roster {
	r := &Roster{Options: o}
	r.current.Store(new(Lineup))
	return r
}

// Lineup returns the targets that this instance knows of.
func (r *Roster) Lineup() *Lineup { return r.current.Load() }

// Find returns the named target, or nil.
func (r *Roster) Find(name string) *Target { return r.Lineup().byName[name] }

// File returns the config that is in force.
func (r *Roster) File() config.Config {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.file
}

// Apply puts a config in force, and reports whether any target differs.
func (r *Roster) Apply(file config.Config) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.file = file
	return r.rebuild(true)
}

// Clients yields the client of each target that has one.
func (r *Roster) Clients(yield func(*upstream.Client) bool) {
	for _, t := range r.Lineup().All {
		if t.Client != nil && !yield(t.Client) {
			return
		}
	}
}

// rebuild makes the lineup. The file wins a clash of names. r.mu must be held.
func (r *Roster) rebuild(newFile bool) (changed bool) {
	before, after := r.Lineup().byName, make(map[string]*Target, len(r.file.Upstreams)+len(r.added))
	for _, u := range r.file.Upstreams {
		after[u.Name] = r.target(u, nil, before[u.Name])
	}
	for name, added := range r.added {
		switch old := before[name]; {
		case after[name] != nil:
		case old != nil && old.Added == added && !newFile:
			after[name] = old
		default:
			after[name] = r.target(added.upstream(name, r.file), added, old)
		}
	}
	if maps.Equal(before, after) {
		return false
	}
	r.current.Store(&Lineup{after, slices.SortedFunc(maps.Values(after), func(a, b *Target) int { return cmp.Compare(a.Name, b.Name) })})
	for name, old := range before {
		if t := after[name]; old.Client != nil && (t == nil || t.Client != old.Client) {
			old.Client.Close()
		}
	}
	return true
}

// Survey adds to reads the statuses of the targets, which their views learn too.
// done gets them as they are in force.
func (r *Roster) Survey(reads Reads, targets []*Target, done func([]state.Status, error)) {
	keys, began := make([]breaker.Key, len(targets)), r.Now()
	for i, t := range targets {
		keys[i] = t.Key
	}
	reads.ReadStatuses(keys, began, func(statuses []state.Status, err error) {
		if err != nil {
			done(nil, err)
			return
		}
		for i, t := range targets {
			t.Watch.Learn(statuses[i], began)
			t.Breaker.Learn(statuses[i].Circuit, began)
			statuses[i] = t.InForce(statuses[i])
		}
		done(statuses, nil)
	})
}

// Statuses is Survey in a round trip of its own.
func (r *Roster) Statuses(ctx context.Context, targets ...*Target) (statuses []state.Status, err error) {
	reads := r.Reads()
	r.Survey(reads, targets, func(s []state.Status, e error) { statuses, err = s, e })
	reads.Send(ctx)
	return statuses, err
}

// Warm reads all there is to know, so that each upstream can be served if the store goes away.
func (r *Roster) Warm(ctx context.Context) error {
	if err := r.Sync(ctx); err != nil {
		return err
	}
	_, err := r.Statuses(ctx, r.Lineup().All...)
	return err
}

// Flush tells the store of the calls that no later request has taken along for that long, and of tokens that it has missed.
// The caller sends reads.
func (r *Roster) Flush(ctx context.Context, reads Reads, waited time.Duration) {
	for _, t := range r.Lineup().All {
		if t.SignIn != nil {
			t.SignIn.Flush(ctx)
		}
		if t.Watch.Flush(reads, waited) {
			t.Breaker.Flush(reads)
		}
	}
}
