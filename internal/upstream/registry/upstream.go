package registry

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/backoff"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/outage"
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
	Backoffs  *backoff.Table
	Log       *slog.Logger

	// Breaker is the circuit that is stored under Key. If there are replicas, each has its own circuit, and Breaker only records successes.
	Breaker     *breaker.Breaker
	Credentials *Credentials
	Pool        *Pool

	learned *atomic.Pointer[learnedVersion]
	// allowedBy is the last stored status that did not block the upstream. Every call asks, and the status seldom changes.
	allowedBy atomic.Pointer[state.Status]
}

// Policy returns the settings of its circuits.
func (u *Upstream) Policy() breaker.Policy {
	return breaker.Policy{Threshold: u.FailureThreshold, MaxBackoff: u.MaxBackoff}
}

// HasWorked reports whether the upstream has ever answered a check or a call.
func (u *Upstream) HasWorked() bool {
	return u.Stored().Record.Contacted || !u.Breaker.Seen().LastSuccess.IsZero()
}

// OperatorClient returns the client with the operator's credential, for the endpoint
// that Pool.EndpointFor names. It must not be used if there is a Problem.
func (u *Upstream) OperatorClient(s upstream.Session) upstream.Client {
	return u.Pool.EndpointFor(s).Client(u.Credentials.Operator)
}

// Probe returns how to ask whether an endpoint is there.
func (u *Upstream) Probe(e *Endpoint) outage.Probe {
	client := e.Client(u.Credentials.Operator)
	if u.PerCaller() { // the operator may have no token, and a refusal shows just as well that the endpoint is there
		client.Authorizer = nil
	}
	return outage.Probe{Client: client, Version: u.Version(), Timeout: u.ConnectTimeout}
}

// Status returns the status as this instance last read it, and false if it never has.
func (u *Upstream) Status() (state.Status, bool) {
	stored := u.Tracker.Status()
	if stored == nil {
		return u.Effective(state.Status{}), false
	}
	return u.Effective(*stored), true
}

// Stored is Status for the fields that the config does not affect. It is shared, and must not be modified.
// A status is large, and each copy on a request's stack may double the memory of its connection.
func (u *Upstream) Stored() *state.Status { return cmp.Or(u.Tracker.Status(), &unknownStatus) }

var unknownStatus state.Status

// Effective returns a stored status with this upstream's config applied to it.
func (u *Upstream) Effective(stored state.Status) state.Status {
	stored.Token = u.Credentials.effective(stored.Token)
	return stored.Effective(u.StartupMode, u.Key, u.Credentials.Fingerprint)
}

// BlockedError says why an upstream, or one of its tools, must not be called.
type BlockedError reason.Reason

func (e BlockedError) Error() string { return "blocked: " + string(e) }

// Blocked returns nil if callers may use the upstream, and otherwise a BlockedError.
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
	if why := status.BlocksCalls(&u.Upstream); why != "" {
		return BlockedError(why)
	}
	u.allowedBy.Store(stored)
	return nil
}

// Reachable reports whether to send the upstream traffic that the breaker does not count, such as a GET stream.
func (u *Upstream) Reachable() bool {
	return u.Blocked() == nil && slices.ContainsFunc(u.Pool.Endpoints(), func(e *Endpoint) bool { return !e.Breaker.Resting() && !e.Outage.Holding() })
}

// sharesState reports whether what is cached for u also holds for next, which replaces it. When the admin API changes who can
// read an upstream's requests (config.Connection.Readers), its tokens are dropped, and a cached token must not be sent either.
func (u *Upstream) sharesState(next *Upstream) bool {
	changedByAPI := next.Added != nil && next.Added != u.Added
	return u.Key == next.Key && (!changedByAPI || u.Readers() == next.Readers())
}

// connectsAs reports whether two upstreams can use the same connections and the same credentials.
func (u *Upstream) connectsAs(other *Upstream) bool {
	sameConnection := reflect.DeepEqual(u.Connection, other.Connection) && reflect.DeepEqual(u.BehindSSE, other.BehindSSE)
	return sameConnection && u.IdentityMode == other.IdentityMode && u.hasSameAccounts(other)
}

// hasSameAccounts reports whether two upstreams treat callers' own credentials in the same way.
func (u *Upstream) hasSameAccounts(other *Upstream) bool {
	if u.PerCaller() != other.PerCaller() || !maps.Equal(u.CallerHeaders, other.CallerHeaders) {
		return false
	}
	sameTrust := (u.Added == nil) == (other.Added == nil) // see percaller.Upstream.Trusted
	return sameTrust || !u.PerCaller()
}

// newUpstream returns the Upstream for a config entry. It reuses the caches and connections of old, which may be nil, where they still apply.
func (r *Registry) newUpstream(entry config.Upstream, added *Added, old *Upstream) *Upstream {
	if old != nil && old.Added == added && reflect.DeepEqual(old.Upstream, entry) {
		return old
	}
	u := &Upstream{Upstream: entry, Added: added, Key: breaker.NewKey(entry.Name, entry.Identity()), Log: r.Log.With("upstream", entry.Name)}
	if old != nil && old.sharesState(u) {
		u.Tracker, u.Catalogue, u.learned, u.Breaker, u.Backoffs = old.Tracker, old.Catalogue, old.learned, old.Breaker, old.Backoffs
		u.Breaker.SetPolicy(u.Policy())
	} else {
		old = nil
		u.Tracker, u.Catalogue = state.NewTracker(u.Key, r.Store, r.Now), catalogue.NewCache(u.Key, r.Store)
		u.learned, u.Breaker = new(atomic.Pointer[learnedVersion]), breaker.New(u.Key, u.Policy(), r.Store, r.Now)
		u.Tracker.OnListingChange = func() { r.listingChanges.Add(1) }
		u.Backoffs = &backoff.Table{Key: u.Key, Tracker: u.Tracker, Store: r.Backoffs, Now: r.Now}
	}
	if key := u.NeedsSecretKey(); u.Problem == "" && key != "" && r.Keys.Empty() {
		u.Problem = key + ": " + secret.ErrNoKey.Error()
	}
	bothUsable := old != nil && old.Problem == "" && u.Problem == ""
	if bothUsable && old.connectsAs(u) {
		u.Pool, u.Credentials = old.Pool.passTo(u), old.Credentials
	} else {
		u.Pool = newPool(u, old, &r.Options)
		u.Credentials = r.newCredentials(u)
	}
	if u.Warning != "" {
		u.Log.Warn("the upstream's entry may not do what is meant", "warning", u.Warning)
	}
	if u.Problem != "" {
		u.Log.Error("the upstream cannot be used as configured", "problem", u.Problem)
	}
	return u
}
