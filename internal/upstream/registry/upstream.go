package registry

import (
	"fmt"
	"log/slog"
	"reflect"
	"sync/atomic"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/state"
)

// Upstream is one MCP server as clients and operators know it: a name, a catalogue,
// approvals and an admin state. It never changes: a new config makes a new Upstream,
// and calls in flight finish on the old one.
type Upstream struct {
	config.Upstream
	// Added is nil for an upstream from the file.
	Added *Added
	// Key is where its status, catalogue and approvals are stored. It is derived from the name and the URL.
	Key       breaker.Key
	Tracker   *state.Tracker
	Catalogue *catalogue.Cache
	Log       *slog.Logger

	Endpoint   *Endpoint
	Credential *Credential

	learned *atomic.Pointer[learnedVersion]
	// allowedBy is the last stored status that did not block the upstream. Every call asks, and the status seldom changes.
	allowedBy atomic.Pointer[state.Status]
}

// Client returns the client for the gateway's own requests, such as checks. It must not be used if there is a Problem.
func (u *Upstream) Client() upstream.Client { return u.Endpoint.Client(u.Credential) }

// Status returns the status as this instance last read it, and false if it never has.
func (u *Upstream) Status() (state.Status, bool) {
	stored := u.Tracker.Status()
	if stored == nil {
		return u.Effective(state.Status{}), false
	}
	return u.Effective(*stored), true
}

// Effective returns a stored status with this upstream's config applied to it.
func (u *Upstream) Effective(stored state.Status) state.Status {
	stored.Token = u.Credential.effective(stored.Token)
	return stored.Effective(u.StartupMode, u.Key, u.Credential.Fingerprint)
}

// BlockedError says why an upstream, or one of its tools, must not be called.
type BlockedError reason.Reason

func (e BlockedError) Error() string { return "blocked: " + string(e) }

// Blocked returns nil if the upstream may be contacted, and otherwise a BlockedError.
// If this instance has never read the status, it fails with fleet.ErrStoreUnavailable.
func (u *Upstream) Blocked() error {
	stored := u.Tracker.Status()
	if stored != nil && stored == u.allowedBy.Load() {
		return nil
	}
	status, known := u.Status()
	if !known && !status.Admin.ByFile {
		return fmt.Errorf("load the admin state: %w", fleet.ErrStoreUnavailable)
	}
	if why := status.Blocked(u.Problem); why != "" {
		return BlockedError(why)
	}
	u.allowedBy.Store(stored)
	return nil
}

// Reachable reports whether to send the upstream traffic that the breaker does not count, such as a GET stream.
func (u *Upstream) Reachable() bool { return u.Blocked() == nil && !u.Endpoint.Breaker.Resting() }

// sharesState reports whether what is cached for u also holds for next, which replaces it. When the admin
// API gives an upstream other readers, its tokens are dropped, and a cached token must not be sent to them.
func (u *Upstream) sharesState(next *Upstream) bool {
	changedByAPI := next.Added != nil && next.Added != u.Added
	return u.Key == next.Key && (!changedByAPI || u.Readers() == next.Readers())
}

// connectsAs reports whether two upstreams can use the same connections and the same credential.
func (u *Upstream) connectsAs(other *Upstream) bool {
	return reflect.DeepEqual(u.Connection, other.Connection) && reflect.DeepEqual(u.BehindSSE, other.BehindSSE)
}

// newUpstream returns the Upstream for a config entry. It reuses the caches and connections of old, which may be nil, where they still apply.
func (r *Registry) newUpstream(entry config.Upstream, added *Added, old *Upstream) *Upstream {
	if old != nil && old.Added == added && reflect.DeepEqual(old.Upstream, entry) {
		return old
	}
	u := &Upstream{Upstream: entry, Added: added, Key: breaker.NewKey(entry.Name, entry.Identity()), Log: r.Log.With("upstream", entry.Name)}
	if old != nil && old.sharesState(u) {
		u.Tracker, u.Catalogue, u.learned = old.Tracker, old.Catalogue, old.learned
	} else {
		old = nil
		u.Tracker, u.Catalogue = state.NewTracker(u.Key, r.Store, r.Now), catalogue.NewCache(u.Key, r.Store)
		u.learned = new(atomic.Pointer[learnedVersion])
	}
	if u.Problem == "" && !reflect.ValueOf(u.OAuth).IsZero() && r.Keys.Empty() {
		u.Problem = "oauth: " + secret.ErrNoKey.Error()
	}
	u.Endpoint = r.newEndpoint(u, old)
	if u.Problem == "" && old != nil && old.Problem == "" && old.connectsAs(u) {
		u.Endpoint.Transport, u.Credential = old.Endpoint.Transport, old.Credential
	} else {
		r.connect(u)
	}
	if u.Warning != "" {
		u.Log.Warn("some keys of the upstream's entry are ignored", "warning", u.Warning)
	}
	if u.Problem != "" {
		u.Log.Error("the upstream cannot be used as configured", "problem", u.Problem)
	}
	return u
}

// connect gives the upstream a new transport and a new credential. A failure becomes its Problem.
func (r *Registry) connect(u *Upstream) {
	if u.Problem == "" {
		var err error
		if u.Endpoint.Transport, err = upstream.NewTransport(u.Connection, r.Dial); err != nil {
			u.Problem = err.Error()
		} else {
			u.Endpoint.Transport.Keys = r.Keys
		}
	}
	u.Credential = r.newCredential(u)
}
