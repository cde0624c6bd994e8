package concurrency

import (
	"context"
	"maps"
	"slices"
	"time"

	"example.com/breakwater/breaker"
)

const (
	// While calls wait, the gate polls the store. The pause between polls is a quarter of the time since the queue last moved, within these bounds.
	shortestPause, longestPause = 4 * time.Millisecond, time.Second
	// maxReported bounds the waiting tickets in one report. The remaining tickets are reported once these have been served.
	maxReported = 256
)

// gate is one instance's calls to one upstream. It exists only while there are any, and is guarded by the limiter's lock.
type gate struct {
	limiter *Limiter
	key     breaker.Key
	limit   int

	queue   queue
	holding map[string]bool
	// reported holds the waiting tickets that the store may know of.
	reported map[string]*Permit
	// left holds the ids of the tickets that have gone, until the store is told.
	left []string
	// renewedAt is when the leases of all held permits were last renewed.
	renewedAt time.Time

	changed chan struct{}
	// nextSettled is closed when the next round trip has ended.
	nextSettled chan struct{}
}

func newGate(l *Limiter, key breaker.Key) *gate {
	return &gate{limiter: l, key: key, holding: map[string]bool{}, reported: map[string]*Permit{}, changed: make(chan struct{}, 1), nextSettled: make(chan struct{})}
}

func (g *gate) wake() {
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

// run reports to the store whenever something has changed or a poll is due, until the gate has no calls left.
func (g *gate) run() {
	movedAt, turn := time.Now(), ""
	for {
		report, settled := g.report()
		reply, err := g.limiter.Store.Settle(context.Background(), g.key, report)
		waiting, removed := g.apply(report, reply, err)
		close(settled)
		if removed {
			return
		}
		if reply.Turn != turn || len(report.Left) > 0 {
			movedAt, turn = time.Now(), reply.Turn
		}
		wait := LeaseTime / 4
		if waiting {
			wait = min(max(time.Since(movedAt)/4, shortestPause), longestPause)
		}
		select {
		case <-g.changed:
		case <-time.After(wait):
		}
	}
}

// report returns what to tell the store, and the channel to close once that has been done.
func (g *gate) report() (Report, chan struct{}) {
	g.limiter.mu.Lock()
	defer g.limiter.mu.Unlock()
	select {
	case <-g.changed: // this report includes the change
	default:
	}
	now := g.limiter.Now()
	r := Report{Limit: g.limit, Now: now, Until: now.Add(LeaseTime), Left: g.left}
	if time.Since(g.renewedAt) >= LeaseTime/4 {
		r.Holding, g.renewedAt = slices.Collect(maps.Keys(g.holding)), time.Now()
	}
	former := g.reported
	g.left, g.reported = nil, map[string]*Permit{}
	for _, p := range g.queue.front(g.limit, maxReported) {
		r.Waiting, g.reported[p.ID] = append(r.Waiting, p.Ticket), p
	}
	for id := range former { // a ticket that other calls have pushed out of the report must not keep its turn in the store
		if g.reported[id] == nil {
			r.Left = append(r.Left, id)
		}
	}
	settled := g.nextSettled
	g.nextSettled = make(chan struct{})
	return r, settled
}

// apply hands out the permits that have been granted. It reports whether calls still wait, and whether the gate has been removed.
func (g *gate) apply(report Report, reply Reply, err error) (waiting, removed bool) {
	g.limiter.mu.Lock()
	defer g.limiter.mu.Unlock()
	var served []*Permit
	for _, id := range reply.Granted {
		if p := g.reported[id]; p != nil { // nil if the call has left meanwhile
			served = append(served, p)
		}
	}
	if err != nil { // without the store, this instance applies the limit to its own calls
		served, g.renewedAt = g.queue.front(g.limit, g.limit-len(g.holding)), time.Time{}
	}
	for _, p := range served {
		g.queue.serve(p)
		delete(g.reported, p.ID)
		p.isHeld, g.holding[p.ID] = true, true
		close(p.granted)
	}
	storeHasRefused := err == nil && len(reply.Granted) < len(report.Waiting)
	if storeHasRefused || len(g.holding) >= g.limit {
		g.queue.refuseAll()
	} else if g.queue.length > 0 {
		g.wake() // there may be permits for the calls that have not been reported yet
	}
	removed = g.queue.length == 0 && len(g.holding) == 0 && len(g.left) == 0
	if removed {
		delete(g.limiter.gates, g.key)
		close(g.nextSettled)
	}
	return g.queue.length > 0, removed
}
