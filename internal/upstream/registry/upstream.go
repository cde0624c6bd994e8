package registry

import (
	"context"
	"log/slog"
	"reflect"
	"sync/atomic"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/egress"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/state"
)

// Target is one upstream as it is configured now. It never changes: a new
// config makes new targets, and calls in flight finish on the old.
type Target struct {
	config.Upstream
	// Added is nil for an upstream from the file.
	Added *Added
	// Key stands for the name and the URL together.
	Key breaker.Key
	// Credentials is a fingerprint of how it signs in.
	Credentials string
	// Client is nil if there is a Problem.
	Client *upstream.Client
	// SignIn is nil if there is a Problem, or it signs in some other way.
	SignIn *oauth.SignIn
	Log    *slog.Logger

	// This instance's views of what the store holds under Key.
	Breaker   *breaker.Breaker
	Watch     *state.Watch
	Catalogue *catalogue.Cache
	era       *atomic.Pointer[learnedEra]
}

// Refresh adds reads to r of whatever can no longer be trusted.
func (t *Target) Refresh(r Reads) {
	t.Breaker.Refresh(r)
	t.Watch.Refresh(r)
}

// Status returns the status as this instance last knew it, and false if it never has.
func (t *Target) Status() (state.Status, bool) {
	stored := t.Watch.Status()
	if stored == nil {
		return t.InForce(state.Status{}), false
	}
	return t.InForce(*stored), true
}

// Reachable reports whether the upstream may be sent what is no call, such as the end of a session.
func (t *Target) Reachable() bool {
	status, _ := t.Status()
	return t.Client != nil && status.Admin.State.Serves() && !status.NeedsSignIn() && !t.Breaker.Resting()
}

// InForce returns a stored status as it holds under this config.
func (t *Target) InForce(stored state.Status) state.Status {
	if t.SignIn != nil {
		stored.Token = t.SignIn.InForce(stored.Token)
	} else {
		stored.Token = state.Token{}
	}
	return stored.InForce(t.StartupMode, t.Key, t.Credentials)
}

// Policy returns the settings of its breaker.
func (t *Target) Policy() breaker.Policy {
	return breaker.Policy{Threshold: t.FailureThreshold, MaxBackoff: t.MaxBackoff}
}

// target returns the target for an upstream, with as much of the old one as still applies.
func (r *Roster) target(u config.Upstream, added *Added, old *Target) *Target {
	if old != nil && old.Added == added && reflect.DeepEqual(old.Upstream, u) {
		return old
	}
	t := &Target{Upstream: u, Added: added, Key: breaker.NewKey(u.Name, u.Place()), Credentials: u.Fingerprint(), Log: r.Log.With("upstream", u.Name)}
	if old != nil && old.Key == t.Key {
		t.Breaker, t.Watch, t.Catalogue, t.era = old.Breaker, old.Watch, old.Catalogue, old.era
		t.Breaker.SetPolicy(t.Policy())
	} else {
		t.Breaker, t.era = breaker.New(t.Key, t.Policy(), r.Store, r.Now), new(atomic.Pointer[learnedEra])
		t.Watch, t.Catalogue = state.NewWatch(t.Key, r.Store, r.Now), catalogue.NewCache(t.Key, r.Store)
	}

	var err error
	switch {
	case u.Problem != "":
	case !reflect.ValueOf(u.OAuth).IsZero() && r.Keys.Empty():
		t.Problem = "oauth: " + secret.ErrNoKey.Error()
	case old != nil && old.Client != nil && reflect.DeepEqual(old.Connection, u.Connection):
		t.Client, t.SignIn = old.Client, old.SignIn
	default:
		if t.Client, err = upstream.NewClient(u.Connection, r.authorizer(t)); err != nil {
			t.Problem, t.SignIn = err.Error(), nil
		}
	}
	if t.Warning != "" {
		t.Log.Warn("a part of the upstream's entry has no effect", "warning", t.Warning)
	}
	if t.Problem != "" {
		t.Log.Error("the upstream cannot be used as configured", "problem", t.Problem)
	}
	return t
}

// authorizer returns what adds a target's credentials, or nil if its headers do.
func (r *Roster) authorizer(t *Target) upstream.Authorizer {
	switch {
	case t.SigV4.Service != "":
		return r.Signer(t.SigV4)
	case t.FixedCredentials():
		return nil
	}
	t.SignIn = r.SignInOf(t)
	return t.SignIn
}

// SignInOf returns a new view of what is stored about a target's sign-in, whether or not the target can use it.
func (r *Roster) SignInOf(t *Target) *oauth.SignIn {
	return oauth.New(oauth.Options{
		Key: t.Key, Connection: t.Connection, Watch: t.Watch, Store: r.Store, Keys: r.Keys, Network: egress.System(), Now: r.Now, Log: t.Log,
		Challenge: func(ctx context.Context) (upstream.Challenge, error) { return t.Client.Challenge(ctx) },
	})
}
