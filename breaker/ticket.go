package breaker

import (
	"context"
	"crypto/rand"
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
		t.written(b.store.RecordSuccess(ctx, b.key, t.circuit.Generation, at))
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
		t.written(b.store.ReleaseTrial(ctx, b.key, t.holder))
	}
}

// Release reports a call that proved nothing either way.
func (t *Ticket) Release(ctx context.Context) { t.Fail(ctx, nil) }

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

	stored := available && t.written(b.store.RecordFailure(ctx, b.key, failure))
	if stored || t.reportToStandby != nil {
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

func (t *Ticket) pause(ctx context.Context, asked time.Duration) {
	b := t.breaker
	b.mu.Lock()
	until := b.now().Add(min(asked, b.policy.MaxBackoff))
	if until.After(b.seen.PausedUntil) {
		b.seen.PausedUntil = until // applies on this instance even if the store is unavailable
	}
	b.mu.Unlock()
	t.written(b.store.PauseCalls(ctx, b.key, until))
}

// written caches the result of a write, and reports whether the write succeeded.
func (t *Ticket) written(c Circuit, err error) bool {
	if err != nil {
		return false
	}
	b := t.breaker
	b.mu.Lock()
	b.learn(c)
	b.standby = nil // the shared circuit applies again
	b.mu.Unlock()
	return true
}
