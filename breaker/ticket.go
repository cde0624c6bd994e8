package breaker

import (
	"context"
	"crypto/rand"
	"time"

	"example.com/breakwater/internal/upstream"
)

// Ticket stands for one admitted call. The first of Succeed, Fail and Release
// settles it and the rest do nothing, so a call counts once. Each returns when
// the store has what it needs to know. A nil Ticket counts for nothing.
type Ticket struct {
	breaker *Breaker
	circuit Circuit // as it was on admission
	began   time.Time
	call    string
	trial   bool
	settled bool

	stopRenewing func()
	tellStandby  func(outcome)
}

// Trial reports whether this call is the one that tests a half-open circuit.
func (t *Ticket) Trial() bool { return t != nil && t.trial }

// Succeed reports that the upstream sent a JSON-RPC message.
//
// Most successes cost no round trip: their time goes along with the next one.
// It is written at once only when it is known to change something.
func (t *Ticket) Succeed(ctx context.Context) {
	if !t.settle(succeeded) {
		return
	}
	b := t.breaker
	b.mu.Lock()
	at := b.nextStamp(b.now())
	b.success = at
	changes := (b.seen.Failures > 0 || b.seen.Doubted || t.circuit.State == HalfOpen) && !b.fresh.Away()
	b.seen.Failures, b.seen.Doubted = 0, false // concurrent successes need not all write
	b.mu.Unlock()
	if t.trial || changes {
		t.written(b.store.RecordSuccess(ctx, b.key, t.circuit.Generation, at))
	}
}

// Fail reports a call that ended in err. Not every error counts against the upstream.
func (t *Ticket) Fail(ctx context.Context, err error) {
	e := upstream.AsError(err)
	result := judge(e)
	if !t.settle(result) {
		return
	}
	if result == failed {
		t.recordFailure(ctx, e.Stale)
		return
	}
	b := t.breaker
	if result == paused {
		t.pause(ctx, e.RetryAfter)
	}
	if t.trial {
		t.written(b.store.ReleaseTrial(ctx, b.key, t.call))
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
	if t.tellStandby != nil {
		t.tellStandby(result)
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
		LastSuccess: b.success,
		Threshold:   b.policy.Threshold,
		RetryAt:     now.Add(b.policy.OpenFor(t.circuit.Openings)),
	}
	if stale { // calls that were under way together have met the same closing, which counts once
		failure.UnlessSince = t.began
	}
	away := b.fresh.Away()
	b.mu.Unlock()

	if !away && t.written(b.store.RecordFailure(ctx, b.key, failure)) || t.tellStandby != nil {
		return
	}
	// The store went away during the call, or is too full to write. The standby
	// takes over, beginning with this failure.
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, err := b.admitByStandby(t); err == nil {
		t.tellStandby(failed)
	}
}

func (t *Ticket) pause(ctx context.Context, asked time.Duration) {
	b := t.breaker
	b.mu.Lock()
	until := b.now().Add(min(asked, b.policy.MaxBackoff))
	if until.After(b.seen.PausedUntil) {
		b.seen.PausedUntil = until // holds here even if the store is away
	}
	b.mu.Unlock()
	t.written(b.store.PauseCalls(ctx, b.key, until))
}

// written takes the result of a write, and reports whether it went through.
func (t *Ticket) written(c Circuit, err error) bool {
	if err != nil {
		return false
	}
	b := t.breaker
	b.mu.Lock()
	b.learn(c)
	b.standby = nil // the shared circuit is in charge again
	b.mu.Unlock()
	return true
}
