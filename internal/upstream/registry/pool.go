package registry

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/outage"
)

// Pool is the endpoints of one upstream. balance.go picks among them, and resolve.go keeps them in step with DNS.
type Pool struct {
	upstream *Upstream
	options  *Options
	// set changes only with resolve_replicas.
	set       atomic.Pointer[endpointSet]
	resolving singleflight.Group
	turns     *turns
}

// newPool returns a pool with new connections to u's URLs. old is the upstream that u replaces, or nil.
// An endpoint that both have keeps its circuit. If a connection cannot be set up, newPool sets u.Problem.
func newPool(u, old *Upstream, o *Options) *Pool {
	p, before := &Pool{upstream: u, options: o, turns: newTurns()}, new(endpointSet)
	if old != nil {
		p.turns, before = old.Pool.turns, old.Pool.set.Load()
	}
	set := new(endpointSet)
	for _, at := range locationsOfURLs(u.Connection) {
		e := p.newEndpoint(at, before.at(at))
		if u.Problem == "" {
			if err := p.connect(e); err != nil {
				u.Problem = err.Error()
			}
		}
		set.current = append(set.current, e)
	}
	set.all = set.current
	p.set.Store(set)
	return p
}

// passTo returns the pool for u, which replaces this pool's upstream after a config change. It keeps the endpoints and their connections.
func (p *Pool) passTo(u *Upstream) *Pool {
	next, set := &Pool{upstream: u, options: p.options, turns: p.turns}, p.set.Load()
	for _, e := range set.all {
		e.Breaker.SetPolicy(u.Policy())
	}
	next.set.Store(set)
	return next
}

// newEndpoint returns an endpoint without a transport. It keeps the circuit of old, unless that is nil.
func (p *Pool) newEndpoint(at Location, old *Endpoint) *Endpoint {
	u, o := p.upstream, p.options
	e := &Endpoint{Location: at, Key: u.Key, Breaker: u.Breaker}
	if u.Replicated() {
		key := breaker.NewKey(u.Name, at.URL+" "+at.IP.String())
		e.Key, e.ID = key+"@"+breaker.Key(at.Address()), upstream.ReplicaID(key[len(u.Name)+1:])
		e.Breaker = breaker.New(e.Key, u.Policy(), o.Store, o.Now)
		// An address that appears while the store is unavailable has to be usable too.
		e.Breaker.Learn(breaker.Circuit{State: breaker.Closed}, time.Unix(1, 0))
	}
	e.Outage = &outage.Watch{Key: e.Key, Breaker: e.Breaker, Store: o.Outages, Now: o.Now}
	if old != nil && old.Key == e.Key {
		e.Breaker, e.Outage = old.Breaker, old.Outage
		e.Breaker.SetPolicy(u.Policy())
	}
	return e
}

// connect gives an endpoint a new transport.
func (p *Pool) connect(e *Endpoint) (err error) {
	e.Transport, err = e.Connect(p.upstream.Connection, p.options.Dial)
	if err == nil {
		e.Transport.Keys, e.Transport.Replica = p.options.Keys, e.ID
	}
	return err
}

// Endpoints returns the endpoints that take new calls, in the order of the config. There is at least one.
func (p *Pool) Endpoints() []*Endpoint { return p.set.Load().current }

// all returns the current endpoints, and then the ones that have left DNS but may still have sessions.
func (p *Pool) all() []*Endpoint { return p.set.Load().all }

// EndpointOf returns the endpoint that a session lives on, or nil if the upstream no longer has it.
func (p *Pool) EndpointOf(s upstream.Session) *Endpoint {
	set := p.set.Load()
	if s.Replica == "" && !p.upstream.ResolveReplicas {
		return set.current[0] // the session was opened at url, before there were replicas
	}
	if i := slices.IndexFunc(set.all, func(e *Endpoint) bool { return e.ID == s.Replica }); i >= 0 {
		return set.all[i]
	}
	return nil
}

// Has reports whether e is still one of the upstream's endpoints, with the same connections.
func (p *Pool) Has(e *Endpoint) bool {
	return slices.ContainsFunc(p.all(), func(own *Endpoint) bool { return own.Transport == e.Transport })
}

// ResetReplicas closes the circuits of the replicas, and forgets what their checks have found.
func (p *Pool) ResetReplicas(ctx context.Context) error {
	if !p.upstream.Replicated() {
		return nil
	}
	for _, e := range p.Endpoints() {
		if err := p.options.Replicas.Reset(ctx, e.Key, p.options.Now()); err != nil {
			return err
		}
	}
	return nil
}
