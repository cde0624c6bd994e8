package upstreamsession

import (
	"context"

	"golang.org/x/sync/errgroup"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/registry"
)

// Many clients never send DELETE. Their sessions expire in the store, and the upstream would keep
// its own for ever, or a process for each. So the scheduler ends them: sweepConcurrency at a time, in at most maxSweeps batches a run.
const (
	sweepConcurrency = 16
	maxSweeps        = 25
)

// InUse keeps a call's sessions from expiring while next serves it, so that the Sweeper never ends the upstream session of a running call.
func InUse(next call.Handler) call.Handler {
	const longestCall = 2 * call.MaxDuration // it may be held and queued first
	return call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		defer c.Client.Session.KeepAlive(ctx, longestCall)()
		if c.Upstream.Session != c.Client.Session {
			defer c.Upstream.Session.KeepAlive(ctx, longestCall)()
		}
		return next.Serve(ctx, w, c)
	})
}

// Sweeper ends the upstream sessions of sessions that have expired.
type Sweeper struct {
	Store    session.LeftoverStore
	Registry *registry.Registry
}

// Sweep makes one run. Each upstream session gets one try.
func (s Sweeper) Sweep(ctx context.Context) (err error) {
	for sweeps, more := 0, true; more && sweeps < maxSweeps && err == nil && ctx.Err() == nil; sweeps++ {
		more, err = s.Store.Sweep(ctx, func(leftovers []session.Leftover) {
			var ending errgroup.Group
			ending.SetLimit(sweepConcurrency)
			for _, l := range leftovers {
				ending.Go(func() error { return s.end(ctx, l) })
			}
			_ = ending.Wait() // the only error is that of ctx
		})
	}
	return err
}

func (s Sweeper) end(ctx context.Context, l session.Leftover) error {
	key := breaker.Key(l.Endpoint)
	if u := s.Registry.Find(key.Name()); u == nil || u.Key != key || ctx.Err() != nil { // an upstream that has moved must not be told
		return ctx.Err()
	}
	u, err := s.Registry.Locate(ctx, key.Name(), nil)
	if err != nil || !u.Reachable() || u.SharesSession() {
		return ctx.Err()
	}
	if status, _ := u.Status(); status.CheckSession.ID != l.ID && u.Pool.EndpointOf(l.Session()) != nil {
		u.Pool.EndpointFor(l.Session()).Client(u.Credentials.For(caller.Named(l.Caller))).EndSession(ctx, l.Session())
	}
	return nil
}
