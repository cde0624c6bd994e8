package registry

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream"
)

// Pick returns the endpoint for a request in the given session, which is zero for none. It leaves out the endpoints that have been
// tried, and returns nil if no other endpoint works. A session stays where it is for as long as that endpoint is there and not failing.
func (p *Pool) Pick(s upstream.Session, tried []*Endpoint) *Endpoint {
	if home := p.EndpointOf(s); s.ID != "" && home != nil && !slices.Contains(tried, home) {
		if home.Works() || home.Paused() { // a pause is no reason to lose the session's state
			return home
		}
	}
	if working := p.inTurn(&p.turns.calls, tried); len(working) > 0 {
		return slices.MinFunc(working, func(a, b *Endpoint) int { return cmp.Compare(a.inFlight.Load(), b.inFlight.Load()) })
	}
	return nil
}

// PickForNewSession is Pick for a request that opens a session. Sessions last, so they
// go to each endpoint in turn, whatever happens to be in flight at the moment.
func (p *Pool) PickForNewSession(tried []*Endpoint) *Endpoint {
	if working := p.inTurn(&p.turns.sessions, tried); len(working) > 0 {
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

// inTurn returns the working endpoints that have not been tried, rotated by one more with each call. With balance: failover, it returns only the first.
func (p *Pool) inTurn(turn *atomic.Int64, tried []*Endpoint) []*Endpoint {
	working := slices.DeleteFunc(slices.Clone(p.Endpoints()), func(e *Endpoint) bool { return slices.Contains(tried, e) || !e.Works() })
	if p.upstream.Balance == config.Failover || len(working) < 2 {
		return working[:min(len(working), 1)]
	}
	first := turn.Add(1) % int64(len(working))
	return slices.Concat(working[first:], working[:first])
}

// Restarting reports whether no endpoint works, and calls are waiting for one to come back.
func (p *Pool) Restarting() bool {
	endpoints := p.Endpoints()
	holding := slices.ContainsFunc(endpoints, func(e *Endpoint) bool { return e.Outage.Holding() })
	return holding && p.upstream.HoldTimeout > 0 && !slices.ContainsFunc(endpoints, (*Endpoint).Works)
}

// EndpointFor returns where to send one of the gateway's own requests in the given session, which is zero for none.
func (p *Pool) EndpointFor(s upstream.Session) *Endpoint {
	if home := p.EndpointOf(s); home != nil && (s.ID != "" || !p.upstream.Replicated()) {
		return home
	}
	return cmp.Or(p.Pick(upstream.Session{}, nil), p.Endpoints()[0])
}
