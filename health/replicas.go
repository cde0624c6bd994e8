package health

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/outage"
	"example.com/breakwater/internal/upstream/state"
)

// One check probes all of an upstream's replicas at once, and stores a result for each. The upstream's own result is that of
// the lead, which is the first replica that answers and can be listed. So the upstream fails only if all replicas do.

// replicaProbe is the probe of one replica, with its outcome.
type replicaProbe struct {
	*probe
	state.Replica
	err error
}

// probeReplicas returns the lead's probe and its error, and the probes of all replicas.
func (c *check) probeReplicas(ctx context.Context, template probe) (lead *probe, all []*replicaProbe, err error) {
	var probing sync.WaitGroup
	for _, e := range c.u.Pool.Endpoints() {
		p := &replicaProbe{probe: new(template), Replica: state.Replica{ID: e.ID, Address: e.Address(), Circuit: e.Breaker.Seen()}}
		if i := slices.IndexFunc(c.Replicas, func(r state.Replica) bool { return r.ID == e.ID }); i >= 0 {
			p.Replica = c.Replicas[i]
		}
		p.endpoint, p.status = e, c.At(p.Replica)
		probing.Go(func() { p.err = p.reachServer(ctx) })
		if e.ID == c.CheckSession.Replica { // it stays the lead while it works, since all clients may share its session
			all = slices.Insert(all, 0, p)
		} else {
			all = append(all, p)
		}
	}
	probing.Wait()
	for _, p := range all {
		if p.err != nil {
			continue
		}
		p.err = p.listIfDue(ctx)
		if p.err == nil {
			return p.probe, all, nil
		}
	}
	first := all[max(slices.IndexFunc(all, func(p *replicaProbe) bool { return p.reached }), 0)]
	return first.probe, all, first.err
}

// finishReplicas stores the result of each replica, and completes the upstream's own.
func (c *check) finishReplicas(ctx context.Context, began time.Time, lead *probe, all []*replicaProbe, own *state.CheckResult) {
	own.HoldUntil, own.OpenUntil, own.PauseUntil = time.Time{}, time.Time{}, time.Time{} // calls ask only the replicas' circuits
	if own.Passed {
		own.CheckSession = &lead.session
	}
	for _, p := range all {
		s, e := upstreamState{c.Upstream, p.status}, upstream.AsError(p.err)
		if e != nil && e.CausedByGateway() {
			c.retireSession(ctx, p.probe, state.CheckResult{}, false)
			continue
		}
		result := s.resultOf(p.probe, began, c.Now(), e)
		ended := c.endSessionUnlessKept(ctx, p.probe, &result)
		result.At = c.Now()
		if c.Roster.Replicas.FinishCheck(ctx, p.endpoint.Key, result) != nil {
			result.CheckSession = nil
		}
		c.retireSession(ctx, p.probe, result, ended)
		if p.probe == lead && own.Record != nil {
			own.Record.SessionEnded = ended
		}
		if e != nil && own.Passed {
			result.Error.Message = "Replica " + p.Address + ": " + result.Error.Message
			own.Record.ReplicasFailing, own.Error = true, result.Error
		}
	}
}

// The conditions of a replica.
const (
	replicaUp         = "up"
	replicaRestarting = "restarting"
	replicaDown       = "down"
)

// EndpointEntry is the health of one of an upstream's replicas.
type EndpointEntry struct {
	Address string `json:"address"`
	// Status is "up", "restarting" or "down".
	Status  string        `json:"status"`
	Circuit breaker.State `json:"circuit"`
	// Detail is why its last check failed, if it did.
	Detail    string    `json:"detail,omitempty"`
	LatencyMS float64   `json:"latency_ms"`
	LastCheck time.Time `json:"last_check,omitzero"`
}

// Up reports whether the replica takes calls.
func (e EndpointEntry) Up() bool { return e.Status == replicaUp }

func (f facts) endpoints() (entries []EndpointEntry) {
	for _, r := range f.Replicas {
		e := EndpointEntry{Address: r.Address, Status: replicaUp, Circuit: r.Circuit.State, LatencyMS: milliseconds(r.Record.Latency), LastCheck: forDisplay(r.Record.CheckedAt)}
		checksFail := r.Record.Failures > 0 || r.Record.Connection == state.NeedsReauth
		if checksFail {
			e.Detail = r.Record.Cause
		}
		disproved := latest(r.Circuit.LastSuccess, r.Circuit.BackAt).After(r.Record.CheckedAt)
		switch o := outage.Of(r.Circuit); {
		case o.Holding(f.now):
			e.Status = replicaRestarting
		case !o.Since.IsZero(), r.Circuit.State != breaker.Closed, checksFail && !disproved:
			e.Status = replicaDown
		}
		entries = append(entries, e)
	}
	return entries
}

// replicasDown is the verdict of an upstream that has replicas that are not up, and is zero otherwise.
func (f facts) replicasDown() Verdict {
	var down []string
	for _, e := range f.endpoints() {
		if !e.Up() {
			down = append(down, e.Address+" is "+e.Status)
		}
	}
	if len(down) == 0 || len(down) == len(f.Replicas) {
		return Verdict{}
	}
	summary := fmt.Sprintf("%d of %d replicas down", len(down), len(f.Replicas))
	return verdict(Degraded, ActionViewLogs, summary, strings.Join(down, ", ")+". Calls go to the others.")
}
