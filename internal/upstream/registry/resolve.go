package registry

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream"
)

// Resolver returns the addresses of a host.
type Resolver func(ctx context.Context, host string) ([]netip.Addr, error)

// ResolveDNS is the Resolver for real hosts.
func ResolveDNS(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

const (
	// A name is resolved again after resolveEvery, and after resolveSoon if an endpoint is missing.
	resolveEvery = 5 * time.Second
	resolveSoon  = 200 * time.Millisecond
	// resolveWithin bounds one round of lookups.
	resolveWithin = 2 * time.Second
	// An address that has left DNS takes no new session, but keeps those that it has for this long. Its server may still be finishing their calls.
	retireAfter = 30 * time.Second
)

// endpointSet is an upstream's endpoints at one moment. It never changes.
type endpointSet struct {
	// all is current, and then the endpoints that have left DNS.
	current, all []*Endpoint
	leftAt       map[*Endpoint]time.Time
	resolvedAt   time.Time
}

// Locations returns where an upstream's endpoints are. A host that cannot be resolved
// keeps the locations that it has in known. If it has none there, it gets one location without an IP.
func Locations(ctx context.Context, conn config.Connection, resolve Resolver, known []Location) (found []Location) {
	ctx, cancel := context.WithTimeout(ctx, resolveWithin)
	defer cancel()
	for _, unresolved := range locationsOfURLs(conn) {
		var here []Location
		if conn.ResolveReplicas {
			addresses, _ := resolve(ctx, hostOf(unresolved.URL)) // the endpoints' own errors say what is wrong
			for _, ip := range addresses {
				at := unresolved
				at.IP = ip.Unmap()
				here = append(here, at)
			}
			slices.SortFunc(here, func(a, b Location) int { return a.IP.Compare(b.IP) })
		}
		if here == nil {
			here = slices.DeleteFunc(slices.Clone(known), func(l Location) bool { return l.URL != unresolved.URL })
		}
		if len(here) == 0 {
			here = []Location{unresolved}
		}
		found = append(found, slices.Compact(here)...)
	}
	return found[:min(len(found), config.MaxEndpoints)]
}

func (s *endpointSet) locations() (all []Location) {
	for _, e := range s.current {
		all = append(all, e.Location)
	}
	return all
}

func (s *endpointSet) at(l Location) *Endpoint {
	if i := slices.IndexFunc(s.all, func(e *Endpoint) bool { return e.Location == l }); i >= 0 {
		return s.all[i]
	}
	return nil
}

// followsDNS is false for an upstream with a Problem, whose endpoints have no transports and take no requests.
func (p *Pool) followsDNS() bool { return p.upstream.ResolveReplicas && p.upstream.Problem == "" }

// resolveIfDue keeps the endpoints of an upstream with resolve_replicas up to date. It waits only if they are too old to use.
func (p *Pool) resolveIfDue(ctx context.Context) {
	if !p.followsDNS() {
		return
	}
	age := p.options.Now().Sub(p.set.Load().resolvedAt)
	if age >= retireAfter {
		p.awaitResolution(ctx)
	} else if age >= resolveEvery || (age >= resolveSoon && p.Restarting()) {
		p.startResolution(ctx)
	}
}

// Discover resolves the upstream's name again if a session lives on an endpoint that only another instance has found so far.
func (p *Pool) Discover(ctx context.Context, s upstream.Session) {
	onReplica := s.ID != "" && s.Replica != ""
	if p.followsDNS() && onReplica && p.EndpointOf(s) == nil {
		p.awaitResolution(ctx)
	}
}

func (p *Pool) awaitResolution(ctx context.Context) {
	select {
	case <-p.startResolution(ctx):
	case <-ctx.Done():
	}
}

func (p *Pool) startResolution(ctx context.Context) <-chan singleflight.Result {
	return p.resolving.DoChan("", func() (any, error) {
		old := p.set.Load()
		p.set.Store(p.moved(old, Locations(context.WithoutCancel(ctx), p.upstream.Connection, p.options.Resolve, old.locations())))
		return nil, nil
	})
}

// moved returns the set that has endpoints at the given locations.
func (p *Pool) moved(old *endpointSet, locations []Location) *endpointSet {
	now := p.options.Now()
	set := &endpointSet{leftAt: map[*Endpoint]time.Time{}, resolvedAt: now}
	for _, at := range locations {
		e := old.at(at)
		if e == nil {
			e = p.newEndpoint(at, nil)
			_ = p.connect(e) // the same settings have worked for the first endpoint
		}
		set.current = append(set.current, e)
	}
	set.all = slices.Clone(set.current)
	for _, e := range old.all {
		if slices.Contains(set.current, e) {
			continue
		}
		if leftAt := cmp.Or(old.leftAt[e], now); now.Sub(leftAt) < retireAfter && len(set.leftAt) < config.MaxEndpoints {
			set.all, set.leftAt[e] = append(set.all, e), leftAt
		} else {
			e.Transport.Close()
		}
	}
	return set
}
