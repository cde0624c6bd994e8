package breaker

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"example.com/breakwater/internal/upstream"
)

// Ticket stands for one admitted call. The first of Succeed, Fail and Release
// settles it and the rest do nothing, so a call counts once. Each method returns after
// its write to the store, if it makes one. A nil Ticket does nothing.
type Ticket struct {
	breaker *Breaker
	circuit Circuit // as it was on admission
	began   time.Time
	holder  string // of the trial's lease, or "" if the call is not a trial
	settled bool

	stopRenewing    func()
	reportToStandby func(outcome)
}

// Trial reports whether this call is the one that tests a half-open circuit.
func (t *Ticket) Trial() bool { return t != nil && t.holder != "" }

// Succeed reports that the upstream sent a JSON-RPC message.
//
// Most successes cost no round trip: their time is sent with the next read.
// A success is written at once only if it is known to change the circuit.
func (t *Ticket) Succeed(ctx context.Context) {
	if !t.settle(succeeded) {
		return
	}
	b := t.breaker
	b.mu.Lock()
	at := b.nextStamp(b.now())
	b.lastSuccess = at
	changes := (b.seen.Failures > 0 || b.seen.Doubted || t.circuit.State == HalfOpen) && !b.fresh.Unavailable()
	b.seen.Failures, b.seen.Doubted = 0, false // concurrent successes need not all write
	b.mu.Unlock()
	if t.Trial() || changes {
		b.written(b.store.RecordSuccess(ctx, b.key, t.circuit.Generation, at))
	}
}

// Fail reports a call that ended in err. Not every error counts against the upstream.
func (t *Ticket) Fail(ctx context.Context, err error) {
	e := upstream.AsError(err)
	result := classify(e)
	if !t.settle(result) {
		return
	}
	if result == failed {
		t.recordFailure(ctx, e.Stale)
		return
	}
	if result == paused {
		t.pause(ctx, e.RetryAfter)
	}
	if b := t.breaker; t.Trial() {
		b.written(b.store.ReleaseTrial(ctx, b.key, t.holder))
	}
}

// Release reports a call that proved nothing either way.
func (t *Ticket) Release(ctx context.Context) { t.Fail(ctx, nil) }

// settle reports whether this is the ticket's first outcome. If so, it stops renewing the trial's lease, and tells the standby.
func (t *Ticket) settle(result outcome) bool {
	if t == nil || t.settled {
		return false
	}
	t.settled = true
	if t.stopRenewing != nil {
		t.stopRenewing()
	}
	if t.reportToStandby != nil {
		t.reportToStandby(result)
	}
	return true
}

func (t *Ticket) recordFailure(ctx context.Context, stale bool) {
	b, now := t.breaker, t.breaker.now()
	b.mu.Lock()
	failure := Failure{
		Call:        rand.Text(),
		Generation:  t.circuit.Generation,
		At:          b.nextStamp(now),
		LastSuccess: b.lastSuccess,
		Threshold:   b.policy.Threshold,
		RetryAt:     now.Add(b.policy.OpenFor(t.circuit.Openings)),
	}
	if stale { // a server that closes its idle connections breaks many calls at once, which counts as one failure
		failure.UnlessSince = t.began
	}
	available := !b.fresh.Unavailable()
	b.mu.Unlock()

	if available {
		if err := b.saveFailure(ctx, failure); err == nil {
			return
		}
	}
	if t.reportToStandby != nil { // the standby has admitted the call, and has counted the failure already
		return
	}

	// The store became unavailable during the call, or is too full to write.
	// The standby takes over, beginning with this failure.
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, err := b.admitByStandby(t); err == nil {
		t.reportToStandby(failed)
	}
}

// saveFailure writes a failure, along with those of other calls that have failed at the same time.
func (b *Breaker) saveFailure(ctx context.Context, failure Failure) error {
	return b.failures.Write(func(all *[]Failure) { *all = append(*all, failure) }, func(all []Failure) error {
		c, err := b.store.RecordFailure(ctx, b.key, merge(all, b.Seen().LastSuccess))
		b.written(c, err)
		return err
	})
}

// merge returns the latest of the failures, with a count of the others that would have extended the streak.
func merge(all []Failure, lastSuccess time.Time) Failure {
	latest := slices.MaxFunc(all, func(a, b Failure) int { return cmp.Or(cmp.Compare(a.Generation, b.Generation), a.At.Compare(b.At)) })
	counted := 0
	for _, f := range all {
		if f.Generation == latest.Generation && f.At.After(lastSuccess) && f.UnlessSince.IsZero() {
			counted++
		}
	}
	if counted > 0 {
		latest.Others, latest.UnlessSince = counted-1, time.Time{}
	}
	return latest
}

func (t *Ticket) pause(ctx context.Context, asked time.Duration) {
	b := t.breaker
	b.mu.Lock()
	until := b.now().Add(min(asked, b.policy.MaxBackoff))
	if until.After(b.seen.PausedUntil) {
		b.seen.PausedUntil = until // applies on this instance even if the store is unavailable
	}
	b.mu.Unlock()
	_ = b.pauses.Write(func(latest *time.Time) { *latest = slices.MaxFunc([]time.Time{*latest, until}, time.Time.Compare) }, func(latest time.Time) error {
		c, err := b.store.PauseCalls(ctx, b.key, latest)
		b.written(c, err)
		return err
	})
}

// written caches the circuit that a write has returned, unless the write has failed.
func (b *Breaker) written(c Circuit, err error) {
	if err != nil {
		return
	}
	b.mu.Lock()
	b.learn(c)
	b.standby = nil // the shared circuit applies again
	b.mu.Unlock()
}
