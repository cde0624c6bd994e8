package state

import (
	"context"
	"sync"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet"
)

// Traffic is what an instance has to tell about an upstream's calls.
type Traffic struct {
	At time.Time
	Tally
	// Error is added to the upstream's recent errors, if it is not nil.
	Error *Event
	// Wake asks for a check, and Relist for one that lists the upstream.
	Wake, Relist bool
}

// Store takes the reports of calls.
type Store interface {
	// RecordTraffic counts once, even if it is sent twice.
	RecordTraffic(ctx context.Context, key breaker.Key, traffic Traffic) error
}

// Reader reads statuses as part of a round trip that it shares with other reads.
type Reader interface {
	// ReadStatuses calls done, with a status for each key, when the round trip has been made.
	ReadStatuses(keys []breaker.Key, now time.Time, done func([]Status, error))
	// AddTraffic is Store.RecordTraffic.
	AddTraffic(key breaker.Key, traffic Traffic)
}

// Tracker is one instance's view of one upstream's status, and its count of the
// calls that the store has yet to hear of.
type Tracker struct {
	key   breaker.Key
	store Store
	now   func() time.Time

	mu       sync.Mutex
	status   *Status
	fresh    fleet.Freshness
	untold   Tally
	relisted time.Time
	since    time.Time // when the first of the untold calls ended
}

// NewTracker returns a watch that knows nothing until its first Refresh.
func NewTracker(key breaker.Key, store Store, now func() time.Time) *Tracker {
	return &Tracker{key: key, store: store, now: now}
}

// Refresh adds a read to r, unless the last one can still be trusted. The count goes along.
func (w *Tracker) Refresh(r Reader) {
	began := w.now()
	w.mu.Lock()
	due := w.fresh.Begin(began, false)
	w.mu.Unlock()
	if !due {
		return
	}
	w.Flush(r, 0)
	r.ReadStatuses([]breaker.Key{w.key}, began, func(read []Status, err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.fresh.End(began, err) {
			w.status = &read[0]
		}
	})
}

// Learn takes a status that was read elsewhere, in a round trip that began at the given time.
func (w *Tracker) Learn(status Status, began time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fresh.Begin(began, true) && w.fresh.End(began, nil) {
		w.status = &status
	}
}

// LearnToken takes a token that has just been read or written.
func (w *Tracker) LearnToken(token Token) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.status != nil && token.Serial >= w.status.Token.Serial { // replies can overtake each other
		status := *w.status
		status.Token, w.status = token, &status
		w.fresh.Outdate(w.now())
	}
}

// Status returns what was last read, or nil if nothing has been. It must not be modified.
func (w *Tracker) Status() *Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.status
}

// Answered counts a call that the upstream answered.
func (w *Tracker) Answered() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.untold.Calls++; w.untold.Calls == 1 {
		w.since = w.now()
	}
}

// Failed records a call's error at once. It counts as failed unless it was the caller's doing.
func (w *Tracker) Failed(ctx context.Context, problem Event, failed, wake bool) {
	traffic := Traffic{At: w.now(), Tally: w.take(0), Error: &problem, Wake: wake}
	if traffic.Calls++; failed {
		traffic.Failed++
	}
	_ = w.store.RecordTraffic(ctx, w.key, traffic) // the log has it too
}

// RelistGap is how long one report of changed listings stands for all that follow it, as on many streams at once.
const RelistGap = 100 * time.Millisecond

// ListChanged asks for the upstream to be listed again.
func (w *Tracker) ListChanged(ctx context.Context) {
	now := w.now()
	w.mu.Lock()
	due := now.Sub(w.relisted) >= RelistGap
	if due {
		w.relisted = now
	}
	w.mu.Unlock()
	if due {
		_ = w.store.RecordTraffic(ctx, w.key, Traffic{At: now, Wake: true, Relist: true}) // the next sync finds it too
	}
}

// Flush adds the count to r if it has waited that long, and reports whether it did.
func (w *Tracker) Flush(r Reader, waited time.Duration) bool {
	tally := w.take(waited)
	if tally.Calls > 0 {
		r.AddTraffic(w.key, Traffic{At: w.now(), Tally: tally})
	}
	return tally.Calls > 0
}

func (w *Tracker) take(waited time.Duration) (tally Tally) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.untold.Calls > 0 && (waited == 0 || w.now().Sub(w.since) >= waited) {
		tally, w.untold = w.untold, Tally{}
	}
	return tally
}
