package registry

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream/outage"
	"example.com/breakwater/internal/upstream/state"
)

// ReadStatuses adds a read of the upstreams' statuses to reads, with those of their
// replicas. It updates their caches, and calls done with the effective statuses.
func (r *Registry) ReadStatuses(ctx context.Context, reads Reads, upstreams []*Upstream, done func([]state.Status, error)) {
	var resolving sync.WaitGroup
	for _, u := range upstreams {
		if u.ResolveReplicas {
			resolving.Go(func() { u.Pool.resolveIfDue(ctx) })
		}
	}
	resolving.Wait()

	keys, replicas, began := make([]breaker.Key, len(upstreams)), make([][]*Endpoint, len(upstreams)), r.Now()
	for i, u := range upstreams {
		keys[i] = u.Key
		if u.Replicated() {
			replicas[i] = u.Pool.Endpoints()
		}
	}
	for _, e := range slices.Concat(replicas...) {
		keys = append(keys, e.Key)
	}
	reads.ReadStatuses(keys, began, func(read []state.Status, err error) {
		if err != nil {
			done(nil, err)
			return
		}
		statuses, ofReplicas := read[:len(upstreams)], read[len(upstreams):]
		for i, u := range upstreams {
			u.Breaker.Learn(statuses[i].Circuit, began)
			u.Tracker.Learn(statuses[i], began)
			statuses[i] = u.Effective(statuses[i])
			for _, e := range replicas[i] {
				e.Breaker.Learn(ofReplicas[0].Circuit, began)
				statuses[i].Replicas = append(statuses[i].Replicas, e.describe(ofReplicas[0]))
				ofReplicas = ofReplicas[1:]
			}
			statuses[i].Circuit = combine(statuses[i].Circuit, statuses[i].Replicas)
		}
		done(statuses, nil)
	})
}

// Statuses is ReadStatuses in a round trip of its own.
func (r *Registry) Statuses(ctx context.Context, upstreams ...*Upstream) (statuses []state.Status, err error) {
	reads := r.Reads()
	r.ReadStatuses(ctx, reads, upstreams, func(s []state.Status, e error) { statuses, err = s, e })
	reads.Send(ctx)
	return statuses, err
}

// LastKnown is Statuses for when the store is unavailable. It returns the cached status, with the circuits and outages that this instance has seen since.
func (u *Upstream) LastKnown() state.Status {
	status, _ := u.Status()
	status.Circuit = u.Breaker.Seen()
	for _, e := range u.Pool.Endpoints() {
		circuit, o := e.Breaker.Seen(), e.Outage.Current()
		circuit.GoneSince, circuit.HoldUntil = o.Since, o.HoldUntil
		if u.Replicated() {
			status.Replicas = append(status.Replicas, e.describe(state.Status{Circuit: circuit}))
		} else {
			status.Circuit = circuit
		}
	}
	status.Circuit = combine(status.Circuit, status.Replicas)
	return status
}

func (e *Endpoint) describe(s state.Status) state.Replica {
	return state.Replica{ID: e.ID, Address: e.Address(), Record: s.Record, Circuit: s.Circuit, CheckSession: s.CheckSession}
}

// combine returns the circuit that stands for an upstream as a whole: that of the replica in the best condition.
func combine(own breaker.Circuit, replicas []state.Replica) breaker.Circuit {
	if len(replicas) == 0 {
		return own
	}
	best := slices.MinFunc(replicas, func(a, b state.Replica) int {
		x, y := a.Circuit, b.Circuit
		return cmp.Or(cmp.Compare(condition(x), condition(y)), y.HoldUntil.Compare(x.HoldUntil), x.PausedUntil.Compare(y.PausedUntil), x.RetryAt.Compare(y.RetryAt))
	}).Circuit
	o := outage.Of(best)
	best.GoneSince, best.HoldUntil, best.LastSuccess, best.Doubted = o.Since, o.HoldUntil, own.LastSuccess, own.Doubted
	return best
}

// condition is lower for a circuit that is more likely to let a call succeed.
func condition(c breaker.Circuit) int {
	switch {
	case c.State != breaker.Closed:
		return 2
	case outage.Of(c) != outage.Outage{}:
		return 1
	default:
		return 0
	}
}
