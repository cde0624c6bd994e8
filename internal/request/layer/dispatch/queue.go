package dispatch

import (
	"container/list"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

const (
	// These bound what waits for one upstream on one instance.
	maxWaiting      = 2000
	maxWaitingBytes = 64 << 20
	// So that no caller can shut the others out, each may always have this many small calls in the queue.
	alwaysWaiting = 20
	smallCall     = 32 << 10

	// tick is how often a queue looks at its upstream.
	tick = 10 * time.Millisecond
)

// queue holds the calls that wait for one upstream, oldest first. It exists only while it has any, and is guarded by the layer's lock.
type queue struct {
	waiters list.List // of *waiter
	bytes   int
	// byCaller counts the waiters of each caller.
	byCaller map[session.Caller]int
	// inFlight counts the calls that have been let go, and have not ended.
	inFlight int
}

type waiter struct {
	caller session.Caller
	size   int
	// released is set once the call counts in its queue's inFlight.
	released bool
	// done gets the upstream to go on with, or nil if the time is up.
	done chan *registry.Upstream
}

func overdue(u *registry.Upstream) *upstream.Error {
	return &upstream.Error{Fault: upstream.Unreachable, Description: fmt.Sprintf("has gone away, and has not come back within %v (hold_timeout)", u.HoldTimeout)}
}

func (l *Layer) hasQueue(key breaker.Key) bool {
	if l.queueCount.Load() == 0 {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.queues[key] != nil
}

// Waiting returns how many calls are waiting on this instance, by upstream.
func (l *Layer) Waiting() map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	counts := map[string]int{}
	for key, q := range l.queues {
		counts[key.Name()] += q.waiters.Len()
	}
	return counts
}

func newWaiter(c call.Call) *waiter {
	return &waiter{caller: c.Client.Caller.Name, size: len(c.Message.Raw), done: make(chan *registry.Upstream, 1)}
}

// await waits for the call's turn in u's queue. It returns the upstream as the config has it by then.
func (w *waiter) await(ctx context.Context, u *registry.Upstream) (*registry.Upstream, error) {
	select {
	case current := <-w.done:
		if current != nil {
			return current, nil
		}
		u.Tracker.Unanswered()
		return nil, overdue(u)
	case <-ctx.Done():
		return nil, call.WaitError(ctx)
	}
}

// join puts a call into its upstream's queue. leave must be called when the call has ended, or is to wait again.
func (l *Layer) join(u *registry.Upstream, w *waiter) (leave func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q := l.queues[u.Key]
	if q == nil {
		q = &queue{byCaller: map[session.Caller]int{}}
		l.queues[u.Key] = q
		l.queueCount.Add(1)
		l.background.Go(func() { l.runQueue(u, q) })
	}
	full := q.waiters.Len() >= maxWaiting || q.bytes+w.size > maxWaitingBytes
	if full && (q.byCaller[w.caller] >= alwaysWaiting || w.size > smallCall) {
		return nil, &call.Overloaded{Problem: "is restarting, and no more calls can wait for it", Limit: call.LimitHeldCalls, RetryAfter: time.Second}
	}
	element := q.waiters.PushBack(w)
	q.bytes += w.size
	q.byCaller[w.caller]++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if w.released {
			q.inFlight--
		} else {
			q.remove(element)
		}
	}, nil
}

func (q *queue) remove(element *list.Element) *waiter {
	w := q.waiters.Remove(element).(*waiter) //nolint:forcetypeassert // the list holds nothing else
	q.bytes -= w.size
	q.byCaller[w.caller]--
	return w
}

// runQueue looks after a queue until it is empty: it has the upstream probed, and lets the calls go when it is back or the time is up.
func (l *Layer) runQueue(u *registry.Upstream, q *queue) {
	ctx := context.Background() // the queue outlasts the call that has started it
	// This learns what other instances have found. It has a goroutine of its own, since the store may be slow.
	defer clock.Every(fleet.CacheTTL/2, func() { _, _ = l.registry.Locate(ctx, u.Name, nil) })() // if this fails, the probes still work

	var p pace
	for empty := false; !empty; {
		current := u
		if newer := l.registry.Find(u.Name); newer != nil && newer.Key == u.Key {
			current = newer
		}
		switch {
		case current.Pool.Restarting() && current.Blocked() == nil:
			l.lookForEndpoints(current)
			p = pace{}
			empty = l.release(u.Key, q, 0, nil) // none leaves, but all may have given up
		case isOverdue(current):
			l.reportOverdue(ctx, current)
			empty = l.release(u.Key, q, math.MaxInt, nil)
		default:
			empty = l.release(u.Key, q, p.next(l.load(q)), current)
		}
		time.Sleep(tick)
	}
}

// isOverdue reports whether an upstream has stayed away for all of hold_timeout.
func isOverdue(u *registry.Upstream) bool {
	isGone := func(e *registry.Endpoint) bool { return !e.Outage.Current().Since.IsZero() }
	return u.Blocked() == nil && slices.ContainsFunc(u.Pool.Endpoints(), isGone) && !slices.ContainsFunc(u.Pool.Endpoints(), (*registry.Endpoint).Works)
}

// reportOverdue opens the circuits before the waiting calls fail, so that their clients' next calls fail fast.
func (l *Layer) reportOverdue(ctx context.Context, u *registry.Upstream) {
	for _, e := range u.Pool.Endpoints() {
		e.Outage.GiveUp(ctx, u.Policy())
	}
	message := "The upstream " + overdue(u).Description + ", so the calls that waited for it have failed."
	u.Tracker.Problem(ctx, state.Event{Type: state.CallFailed, Class: string(reason.Unreachable), Message: message})
}

func (l *Layer) load(q *queue) (waiting, inFlight int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return q.waiters.Len(), q.inFlight
}

// release lets up to count calls go on to the given upstream, or makes them fail if that is nil. If the queue is then empty, it removes it and returns true.
func (l *Layer) release(key breaker.Key, q *queue, count int, to *registry.Upstream) (empty bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for range min(count, q.waiters.Len()) {
		w := q.remove(q.waiters.Front())
		w.released = true
		q.inFlight++
		w.done <- to
	}
	if q.waiters.Len() > 0 {
		return false
	}
	delete(l.queues, key)
	l.queueCount.Add(-1)
	return true
}

// lookForEndpoints starts a probe of each endpoint that has gone away, if one is due. It does not wait for them.
func (l *Layer) lookForEndpoints(u *registry.Upstream) {
	for _, e := range u.Pool.Endpoints() {
		if u.Blocked() == nil && e.Outage.ProbeIsDue() {
			l.background.Go(func() { e.Outage.Look(l.lifetime, u.Probe(e)) })
		}
	}
}
