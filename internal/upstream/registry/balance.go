package registry

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream"
)

// Endpoints returns the endpoints that take new calls, in the order of the config. There is at least one.
func (u *Upstream) Endpoints() []*Endpoint { return u.endpoints.Load().current }

// EndpointOf returns the endpoint that a session lives on, or nil if the upstream no longer has it.
func (u *Upstream) EndpointOf(s upstream.Session) *Endpoint {
	set := u.endpoints.Load()
	if s.Replica == "" && !u.ResolveReplicas {
		return set.current[0] // it was opened at url, before there were replicas
	}
	if i := slices.IndexFunc(set.all, func(e *Endpoint) bool { return e.ID == s.Replica }); i >= 0 {
		return set.all[i]
	}
	return nil
}

// HasEndpoint reports whether e is still one of the upstream's endpoints, with the same connections.
func (u *Upstream) HasEndpoint(e *Endpoint) bool {
	return slices.ContainsFunc(u.endpoints.Load().all, func(own *Endpoint) bool { return own.Transport == e.Transport })
}

// Pick returns the endpoint for a request in the given session, which is zero for none. It leaves out those that have been
// tried, and returns nil if no other works. A session stays where it is for as long as that endpoint is there and not failing.
func (u *Upstream) Pick(s upstream.Session, tried []*Endpoint) *Endpoint {
	if home := u.EndpointOf(s); s.ID != "" && home != nil && !slices.Contains(tried, home) {
		if home.Works() || home.Paused() { // a pause is no reason to lose the session's state
			return home
		}
	}
	if working := u.inTurn(&u.turns.calls, tried); len(working) > 0 {
		return slices.MinFunc(working, func(a, b *Endpoint) int { return cmp.Compare(a.inFlight.Load(), b.inFlight.Load()) })
	}
	return nil
}

// PickForNewSession is Pick for a request that opens a session. Sessions last, so they
// go to each endpoint in turn, whatever happens to be in flight at the moment.
func (u *Upstream) PickForNewSession(tried []*Endpoint) *Endpoint {
	if working := u.inTurn(&u.turns.sessions, tried); len(working) > 0 {
		return working[0]
	}
	return nil
}

// turns count the picks, so that each begins with the next endpoint.
type turns struct{ calls, sessions atomic.Int64 }

// newTurns begins at random, so that instances that live for only one call do not all pick the same endpoint.
func newTurns() *turns {
	t, first := new(turns), rand.Int64N(1<<30) //nolint:gosec // it needs no secrecy
	t.calls.Store(first)
	t.sessions.Store(first)
	return t
}

// inTurn returns the working endpoints that have not been tried, beginning one further on each time. With balance: failover, it returns only the first.
func (u *Upstream) inTurn(turn *atomic.Int64, tried []*Endpoint) []*Endpoint {
	working := slices.DeleteFunc(slices.Clone(u.Endpoints()), func(e *Endpoint) bool { return slices.Contains(tried, e) || !e.Works() })
	if u.Balance == config.Failover || len(working) < 2 {
		return working[:min(len(working), 1)]
	}
	first := turn.Add(1) % int64(len(working))
	return slices.Concat(working[first:], working[:first])
}

// Restarting reports whether no endpoint works, and calls are waiting for one to come back.
func (u *Upstream) Restarting() bool {
	endpoints := u.Endpoints()
	holding := slices.ContainsFunc(endpoints, func(e *Endpoint) bool { return e.Outage.Holding() })
	return holding && u.HoldTimeout > 0 && !slices.ContainsFunc(endpoints, (*Endpoint).Works)
}

// EndpointFor returns where to send one of the gateway's own requests in the given session, which is zero for none.
func (u *Upstream) EndpointFor(s upstream.Session) *Endpoint {
	if home := u.EndpointOf(s); home != nil && (s.ID != "" || !u.Replicated()) {
		return home
	}
	return cmp.Or(u.Pick(upstream.Session{}, nil), u.Endpoints()[0])
}

// ClientFor returns the client for that endpoint. It must not be used if there is a Problem.
func (u *Upstream) ClientFor(s upstream.Session) upstream.Client {
	return u.EndpointFor(s).Client(u.Credential)
}

// Client is ClientFor a request outside any session.
func (u *Upstream) Client() upstream.Client { return u.ClientFor(upstream.Session{}) }
