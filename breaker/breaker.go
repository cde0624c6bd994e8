package breaker

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/lease"
)

// A trial call renews its lease while it runs, so only the lease of a dead instance expires.
const trialLeaseTime = 10 * time.Second

// Refusal is the error for a call that the breaker does not admit.
type Refusal struct {
	// Paused is set if the upstream asked for a pause, and clear if its circuit is open.
	Paused     bool
	RetryAfter time.Duration
}

func (r *Refusal) Error() string {
	if r.Paused {
		return "the upstream asked for a pause"
	}
	return "the circuit is open"
}

// Breaker is one instance's view of one circuit.
type Breaker struct {
	key   Key
	store Store
	now   func() time.Time

	failures fleet.Merger[[]Failure]
	pauses   fleet.Merger[time.Time]

	mu          sync.Mutex
	policy      Policy
	seen        Circuit
	fresh       fleet.Freshness
	lastStamp   time.Time // the latest time given to an outcome
	lastSuccess time.Time // the latest success here, which the store may not know yet
	standby     *standby  // replaces the shared circuit while the store is unavailable
}

// New returns a breaker that knows nothing until its first Refresh.
func New(key Key, policy Policy, store Store, now func() time.Time) *Breaker {
	return &Breaker{key: key, policy: policy, store: store, now: now, seen: Circuit{State: Closed}}
}

// SetPolicy applies a changed config.
func (b *Breaker) SetPolicy(policy Policy) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.policy = policy
}

// Refresh adds a read of the circuit to r, unless the last read is still fresh. If Behind is true, the read also reports the latest success.
func (b *Breaker) Refresh(r Reader) { b.read(r, false) }

// Flush adds a read to r unconditionally, so that the latest success reaches the store.
func (b *Breaker) Flush(r Reader) { b.read(r, true) }

func (b *Breaker) read(r Reader, force bool) {
	began := b.now()
	b.mu.Lock()
	due, success := b.fresh.Begin(began, force), b.lastSuccess
	if !force && !b.behind() { // a plain read costs the store less
		success = time.Time{}
	}
	b.mu.Unlock()
	if !due {
		return
	}
	r.ReadCircuit(b.key, success, func(c Circuit, err error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.endRead(c, began, err)
	})
}

// Behind reports whether the stored circuit shows failures, an unanswered check or an outage, though a call on this instance has succeeded since.
func (b *Breaker) Behind() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.behind()
}

func (b *Breaker) behind() bool {
	c := &b.seen
	return b.lastSuccess.After(c.LastSuccess) && (c.Failures > 0 || c.Doubted || c.HoldUntil.After(c.LastSuccess))
}

// Learn caches a circuit that was read elsewhere, in a round trip that began at the given time.
func (b *Breaker) Learn(c Circuit, began time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fresh.Begin(began, true)
	b.endRead(c, began, nil)
}

func (b *Breaker) endRead(c Circuit, began time.Time, err error) {
	if b.fresh.End(began, err) {
		b.seen = c
		if b.standby != nil && b.standby.idle() {
			b.standby = nil
		}
	}
}

// Admit lets a call go ahead, or refuses it with a *Refusal. It fails with
// fleet.ErrStoreUnavailable if the circuit was never read. The caller must settle the ticket.
func (b *Breaker) Admit(ctx context.Context) (*Ticket, error) {
	now := b.now()
	t, needsLease, err := b.admitLocally(now)
	if err != nil || !needsLease {
		return t, err
	}

	trial := lease.New(trialLeaseTime, b.now)
	now, until := trial.Term()
	c, granted, err := b.store.ClaimTrial(ctx, b.key, trial.Holder, now, until)
	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil {
		return b.admitByStandby(t)
	}
	b.learn(c)
	t.circuit = c
	switch {
	case granted:
		t.holder = trial.Holder
		t.stopRenewing = trial.KeepAlive(func(_, until time.Time) {
			_, _ = b.store.RenewTrial(ctx, b.key, trial.Holder, until) // if this fails, a second trial may start
		})
	case c.State != Closed:
		return nil, cmp.Or(c.refusal(now), &Refusal{RetryAfter: c.retryAfter(now)})
	}
	return t, nil
}

// Readmit returns a ticket for a call that was admitted before, and is being resumed.
func (b *Breaker) Readmit() *Ticket {
	b.mu.Lock()
	defer b.mu.Unlock()
	return &Ticket{breaker: b, circuit: b.seen}
}

// admitLocally decides from memory. If needsLease is set, the call may go ahead only as the circuit's trial.
func (b *Breaker) admitLocally(now time.Time) (t *Ticket, needsLease bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.fresh.Known() {
		return nil, false, fleet.ErrStoreUnavailable
	}
	if refusal := b.seen.refusal(now); refusal != nil {
		return nil, false, refusal
	}
	t = &Ticket{breaker: b, circuit: b.seen, began: slices.MaxFunc([]time.Time{now, b.lastStamp, b.seen.LastFailure}, time.Time.Compare)}
	standbyApplies := b.standby != nil && b.seen.State == Closed // it has failures that the store does not know of
	if b.fresh.Unavailable() || standbyApplies {
		t, err = b.admitByStandby(t)
		return t, false, err
	}
	return t, b.seen.State != Closed, nil
}

func (b *Breaker) admitByStandby(t *Ticket) (*Ticket, error) {
	if b.standby == nil {
		b.standby = newStandby(b.policy)
	}
	report, err := b.standby.admit()
	if err != nil {
		return nil, err
	}
	t.reportToStandby = report
	return t, nil
}

// Seen returns the circuit as this instance last knew it.
func (b *Breaker) Seen() Circuit {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.seen
	if b.lastSuccess.After(c.LastSuccess) {
		c.LastSuccess = b.lastSuccess
	}
	if b.standby != nil && b.standby.open() {
		c.State = Open
	}
	return c
}

// Refusal returns why calls are refused for now, or nil if one may be admitted.
func (b *Breaker) Refusal() *Refusal {
	now := b.now()
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.seen.refusal(now)
}

// Resting reports whether the circuit is open or paused. It is for traffic that
// needs no ticket and is never reported, such as a GET stream.
func (b *Breaker) Resting() bool {
	now := b.now()
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.seen.refusal(now) != nil || b.standby != nil && b.standby.open()
}

func (c Circuit) refusal(now time.Time) *Refusal {
	switch {
	case now.Before(c.PausedUntil):
		return &Refusal{Paused: true, RetryAfter: c.PausedUntil.Sub(now)}
	case c.State == Open && now.Before(c.RetryAt):
		return &Refusal{RetryAfter: c.retryAfter(now)}
	}
	return nil
}

func (c Circuit) retryAfter(now time.Time) time.Duration {
	if c.State == HalfOpen {
		return time.Second // the trial may end at any moment
	}
	return max(c.RetryAt.Sub(now), time.Millisecond)
}

// learn caches the circuit that a write returned. b.mu must be held.
func (b *Breaker) learn(c Circuit) {
	// Replies can overtake each other. A store that was emptied starts its
	// generations again, which the next read picks up.
	if c.Generation >= b.seen.Generation {
		b.seen = c
		b.fresh.Wrote(b.now())
	}
}

// nextStamp returns the time for an outcome: now, or just after the latest
// outcome known, so that a clock that lags cannot reorder a streak. b.mu must be held.
func (b *Breaker) nextStamp(now time.Time) time.Time {
	stamp := now.Truncate(time.Microsecond)
	for _, known := range [...]time.Time{b.lastStamp, b.seen.LastSuccess, b.seen.LastFailure} {
		if !stamp.After(known) {
			stamp = known.Add(time.Microsecond)
		}
	}
	b.lastStamp = stamp
	return stamp
}
