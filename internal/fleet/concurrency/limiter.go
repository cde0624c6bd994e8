// Package concurrency caps an upstream's calls in flight over the whole fleet.
//
// Each call in flight holds a permit, which is a lease in the store. Calls that find none wait in one queue
// for the fleet, in which callers take turns. An instance runs one goroutine for each upstream that has calls
// in flight or waiting. It sends all pending requests, renewals and releases to the store in one round trip.
// While the store is unavailable, each instance applies the cap to its own calls.
package concurrency

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet/session"
)

// LeaseTime is how long the permits of a dead instance stay taken.
const LeaseTime = 6 * time.Second

// minWait is how long a call waits even if its timeout is zero. A client's next call can reach
// another instance before the store knows that the client's previous call has given back its permit.
const minWait = 50 * time.Millisecond

// Ticket stands for one call, first in the queue and then while it has a permit.
type Ticket struct {
	ID     string
	Caller session.Caller
}

// Report is what an instance tells the store about its calls to one upstream.
type Report struct {
	Limit int
	// Until is when the permits and the waiting tickets expire, unless they are reported again.
	Now, Until time.Time
	// Left holds the ids of the tickets that have gone, and Holding those whose permits are to be renewed.
	Left, Holding []string
	// Waiting has each caller's tickets in the order in which they are to be served.
	Waiting []Ticket
}

// Reply is what the store has decided.
type Reply struct {
	// Granted holds the ids of the waiting tickets that now have a permit.
	Granted []string
	// Turn changes whenever the queue has moved.
	Turn string
}

// Store holds the permits and the queues.
type Store interface {
	// Settle is safe to repeat.
	Settle(ctx context.Context, key breaker.Key, report Report) (Reply, error)
}

// The errors of Take.
var (
	ErrQueueFull = errors.New("too many calls are waiting for a permit")
	ErrTimedOut  = errors.New("no permit has come free in time")
)

// Limiter hands out the permits of all upstreams on one instance.
type Limiter struct {
	Store Store
	Now   func() time.Time

	mu      sync.Mutex
	gates   map[breaker.Key]*gate
	running sync.WaitGroup
}

// Request asks for a permit for one call.
type Request struct {
	Key    breaker.Key
	Limit  int
	Caller session.Caller
	// Timeout is how long the call waits once it has been told that there is no permit.
	Timeout time.Duration
	// Urgent puts the call ahead of its caller's other calls.
	Urgent bool
	// Queued is called once if the call has to wait. The wait ends with the context that it returns.
	Queued func() context.Context
}

// Permit is one call's permission to be in flight. The call must give it up with Leave.
type Permit struct {
	Ticket
	gate *gate
	// refused is closed once the call has to wait, and granted once it has the permit.
	refused, granted chan struct{}
	// These are guarded by the limiter's lock.
	wasRefused, isHeld bool
}

// Take returns when the call has a permit. If the wait is interrupted, it fails with the cause.
func (l *Limiter) Take(r Request) (*Permit, error) {
	p, err := l.join(r)
	if err != nil {
		return nil, err
	}
	select { // the store has its own timeout
	case <-p.granted:
		return p, nil
	case <-p.refused:
	}
	ctx, cancel := context.WithTimeoutCause(r.Queued(), max(r.Timeout, minWait), ErrTimedOut)
	defer cancel()
	select {
	case <-p.granted:
		return p, nil
	case <-ctx.Done():
		p.Leave()
		return nil, context.Cause(ctx)
	}
}

func (l *Limiter) join(r Request) (*Permit, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	g := l.gates[r.Key]
	if g == nil {
		g = newGate(l, r.Key)
		if l.gates == nil {
			l.gates = map[breaker.Key]*gate{}
		}
		l.gates[r.Key] = g
		l.running.Go(g.run)
	}
	p := &Permit{Ticket: Ticket{rand.Text()[:16], r.Caller}, gate: g, refused: make(chan struct{}), granted: make(chan struct{})}
	g.limit = r.Limit
	if !g.queue.add(p, r.Urgent) {
		return nil, ErrQueueFull
	}
	g.wake()
	return p, nil
}

// Leave gives up the permit. The channel is closed once the store has been told, or could not be.
func (p *Permit) Leave() <-chan struct{} {
	g := p.gate
	g.limiter.mu.Lock()
	defer g.limiter.mu.Unlock()
	if p.isHeld {
		delete(g.holding, p.ID)
	} else {
		g.queue.remove(p)
	}
	if p.isHeld || g.reported[p.ID] != nil {
		g.left = append(g.left, p.ID)
		delete(g.reported, p.ID)
	}
	g.wake()
	return g.nextSettled
}

// Load is an instance's calls to one upstream.
type Load struct{ Holding, Waiting int }

// Loads returns the load of each upstream that has any, by name.
func (l *Limiter) Loads() map[string]Load {
	l.mu.Lock()
	defer l.mu.Unlock()
	loads := map[string]Load{}
	for key, g := range l.gates {
		sum := loads[key.Name()]
		loads[key.Name()] = Load{sum.Holding + len(g.holding), sum.Waiting + g.queue.length}
	}
	return loads
}

// Wait returns once all permits have been given back. No call may be in flight.
func (l *Limiter) Wait() { l.running.Wait() }
