// Package outage knows when an endpoint that was working has gone away, as it does during a deploy.
//
//	working ──found gone──▶ holding ──hold_timeout passes──▶ overdue
//	   ▲                       │                                │
//	   └───────────────────────┴──a probe, check or call is answered
//
// While an endpoint is holding, calls wait for it and its circuit stays closed. Once it is overdue, the
// circuit takes over. The outage is stored with the circuit, so the whole fleet has one deadline, and
// reads it at no extra cost. While the store is unavailable, each instance keeps its own.
package outage

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"example.com/breakwater/breaker"
)

// Outage is a time for which an endpoint has been gone. The zero value is none.
type Outage struct{ Since, HoldUntil time.Time }

// Of returns the outage that is stored with a circuit. A call that succeeds while others
// are held may have begun before the outage, so only a later success ends it.
func Of(c breaker.Circuit) Outage {
	if c.HoldUntil.After(c.LastSuccess) {
		return Outage{c.GoneSince, c.HoldUntil}
	}
	return Outage{}
}

// Holding reports whether calls wait for the endpoint at the given time.
func (o Outage) Holding(now time.Time) bool { return now.Before(o.HoldUntil) }

// Detection is the discovery that an endpoint has gone.
type Detection struct {
	// Began is the start of the request that found the endpoint gone. The endpoint may have come back since.
	Began, At, HoldUntil time.Time
	// LastSuccess is the instance's latest successful call, which the store may not know yet.
	LastSuccess time.Time
}

// Store holds the outages. Each method is safe to repeat, and returns the circuit as it has left it.
type Store interface {
	// Begin does nothing if the circuit is not closed, an outage is known, or the endpoint has come back since the finding began.
	Begin(ctx context.Context, key breaker.Key, found Detection) (breaker.Circuit, error)
	// End ends an outage that is older than the probe that has been answered.
	End(ctx context.Context, key breaker.Key, probeBegan, now time.Time) (breaker.Circuit, error)
	// GiveUp opens the circuit if the outage is overdue.
	GiveUp(ctx context.Context, key breaker.Key, now, retryAt time.Time) (breaker.Circuit, error)
}

// Watch is one instance's view of one endpoint's outages.
type Watch struct {
	Key     breaker.Key
	Breaker *breaker.Breaker
	Store   Store
	Now     func() time.Time

	// shared lets the many calls that find an outage together share one probe and one write.
	shared singleflight.Group

	mu sync.Mutex
	// unsaved is an outage that the store could not take.
	unsaved Outage
	// ended is the Since of the latest outage whose end this instance has seen, and backAt is when it saw the end.
	ended, backAt time.Time
	probedAt      time.Time
	probing       bool
	probes        int
}

// Current returns the endpoint's outage, which may be overdue.
func (w *Watch) Current() Outage {
	circuit := w.Breaker.Seen()
	w.mu.Lock()
	defer w.mu.Unlock()
	if stored := Of(circuit); !stored.Since.IsZero() && !stored.Since.Equal(w.ended) {
		return stored
	}
	if w.unsaved.HoldUntil.After(circuit.LastSuccess) && w.unsaved.Since.After(circuit.BackAt) {
		return w.unsaved
	}
	return Outage{}
}

// Holding reports whether calls are to wait for the endpoint now.
func (w *Watch) Holding() bool {
	o := w.Current()
	return !o.Since.IsZero() && o.Holding(w.Now())
}

// Gone records that a request that began at the given time has found the endpoint gone. It begins an
// outage that holds calls for the given time, unless there is an outage already, or the endpoint has come back since.
func (w *Watch) Gone(ctx context.Context, began time.Time, hold time.Duration) {
	_, _, _ = w.shared.Do("begin", func() (any, error) {
		w.mu.Lock()
		cameBack := began.Before(w.backAt)
		w.mu.Unlock()
		circuit, now := w.Breaker.Seen(), w.Now()
		if cameBack || circuit.State != breaker.Closed || !w.Current().Since.IsZero() {
			return nil, nil
		}
		circuit, err := w.Store.Begin(ctx, w.Key, Detection{Began: began, At: now, HoldUntil: now.Add(hold), LastSuccess: circuit.LastSuccess})
		w.learn(circuit, err)
		w.mu.Lock()
		defer w.mu.Unlock()
		// The store may also still have an outage that this instance saw end while the store was unavailable.
		storeIsBehind := !w.ended.IsZero() && circuit.GoneSince.Equal(w.ended)
		if err != nil || storeIsBehind {
			w.unsaved = Outage{now, now.Add(hold)}
		}
		return nil, nil
	})
}

// back ends the outage, because a probe that began at the given time has been answered.
func (w *Watch) back(ctx context.Context, o Outage, probeBegan time.Time) {
	now := w.Now()
	w.mu.Lock()
	if o != w.unsaved {
		w.ended = o.Since
	}
	w.unsaved, w.backAt = Outage{}, now
	w.mu.Unlock()
	if probeBegan.Before(o.Since) { // another instance's clock is ahead
		probeBegan = o.Since
	}
	w.learn(w.Store.End(ctx, w.Key, probeBegan, now))
}

// GiveUp opens the circuit if the endpoint is overdue, and the policy lets the circuit open at all.
func (w *Watch) GiveUp(ctx context.Context, policy breaker.Policy) {
	_, _, _ = w.shared.Do("give up", func() (any, error) {
		o, circuit, now := w.Current(), w.Breaker.Seen(), w.Now()
		overdue := !o.Since.IsZero() && !o.Holding(now)
		if overdue && circuit.State == breaker.Closed && policy.Threshold > 0 {
			w.learn(w.Store.GiveUp(ctx, w.Key, now, now.Add(policy.OpenFor(circuit.Openings))))
		}
		return nil, nil
	})
}

func (w *Watch) learn(circuit breaker.Circuit, err error) {
	if err == nil {
		w.Breaker.Learn(circuit, w.Now())
	}
}
