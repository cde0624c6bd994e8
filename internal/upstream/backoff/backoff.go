// Package backoff keeps one caller's failing tool from being called all the time, without touching anyone else's calls.
//
// After failure_threshold failures in a row, the calls are refused for a second. Then one call in the fleet is
// let through, and the others are refused for twice as long, and so on. Any success ends the backoff. The records
// are read with the upstream's status, so calls that do not fail cost no round trip.
package backoff

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/upstream/state"
)

const (
	// MaxRecords bounds the records of one upstream. A new record evicts the newest of the records with the fewest failures.
	// So even if more tools than this are failing, some of them reach the threshold.
	MaxRecords = 64
	// longestWait is shorter than a circuit's longest backoff, since no check finds out that a tool works again.
	longestWait = time.Minute
	// maxSwaps is how often a change is tried while other instances keep changing the same record.
	maxSwaps = 4
)

// Swap replaces one record.
type Swap struct {
	ID state.BackoffID
	// Next is zero to remove the record. Its Stored must be the text that the store has, unless Force is set.
	Next  state.Backoff
	Force bool
}

// Store holds the records.
type Store interface {
	// Swap makes those of the swaps that it can, and returns all of the upstream's records, and which swaps it has made.
	Swap(ctx context.Context, key breaker.Key, swaps []Swap) (all state.Backoffs, made map[state.BackoffID]bool, err error)
}

// Subject is one caller's calls of one tool, prompt or resource. In Record, only Caller, Method and Tool are set.
type Subject struct {
	ID     state.BackoffID
	Record state.Backoff
}

// IDOf returns the id for a caller, a method, and the tool, prompt or resource that it names.
func IDOf(caller, method, name string) state.BackoffID {
	sum := sha256.Sum256([]byte(caller + "\x00" + method + "\x00" + name))
	return state.BackoffID(hex.EncodeToString(sum[:12]))
}

// Table is one instance's access to one upstream's records. While the store is unavailable, it changes only the cached records.
type Table struct {
	Key     breaker.Key
	Tracker *state.Tracker
	Store   Store
	Now     func() time.Time
	// Successes is this instance's own.
	Successes Successes

	changes fleet.Merger[map[state.BackoffID]change]

	mu sync.Mutex
	// unwritten holds the subjects with a failure that is on its way to the store. unwrittenCount spares calls the lock.
	unwritten      map[state.BackoffID]bool
	unwrittenCount atomic.Int64
}

// change is what has happened to one subject's calls since the last write.
type change struct {
	subject state.Backoff
	policy  breaker.Policy
	// failures came after the success, if there was one.
	succeeded bool
	failures  int
}

// IsEmpty reports whether no calls are known to be failing, so that Admit and Succeeded would do nothing.
func (t *Table) IsEmpty() bool { return len(t.cached()) == 0 && t.unwrittenCount.Load() == 0 }

func (t *Table) cached() state.Backoffs {
	if status := t.Tracker.Status(); status != nil {
		return status.Backoffs
	}
	return nil
}

// Admit returns zero if a call may go ahead, and otherwise when to try again.
func (t *Table) Admit(ctx context.Context, id state.BackoffID, policy breaker.Policy) (retryAfter time.Duration) {
	now := t.Now()
	b := t.cached().Current(id, now)
	if b.Rounds == 0 || policy.Threshold == 0 {
		return 0
	}
	if trialIsDue := !now.Before(b.RetryAt); trialIsDue && t.claimTrial(ctx, id, policy, now) {
		return 0
	}
	if retryAfter, ok := t.BacksOff(id); ok {
		return retryAfter
	}
	return 0 // a call on another instance has just succeeded
}

// BacksOff reports whether a subject's calls are being refused, apart from trials, and when the next trial is due.
func (t *Table) BacksOff(id state.BackoffID) (retryAfter time.Duration, ok bool) {
	now := t.Now()
	b := t.cached().Current(id, now)
	return max(b.RetryAt.Sub(now), time.Millisecond), b.Rounds > 0
}

// claimTrial reports whether this call is the one in the fleet that is let through. It begins
// the next round in the cache first, so that only one call of this instance asks the store.
func (t *Table) claimTrial(ctx context.Context, id state.BackoffID, policy breaker.Policy, now time.Time) bool {
	var trial []Swap
	t.Tracker.LearnBackoffs(func(all state.Backoffs) state.Backoffs {
		if b := all.Current(id, now); b.Rounds > 0 && !now.Before(b.RetryAt) {
			trial = []Swap{{ID: id, Next: nextRound(b, policy, now)}}
		}
		return applied(all, trial)
	})
	if trial == nil {
		return false
	}
	return t.swap(ctx, trial)[id]
}

func nextRound(b state.Backoff, policy breaker.Policy, now time.Time) state.Backoff {
	policy.MaxBackoff = min(policy.MaxBackoff, longestWait)
	b.RetryAt = now.Add(policy.OpenFor(b.Rounds))
	b.Rounds, b.ExpiresAt = b.Rounds+1, b.RetryAt.Add(state.RecentWindow)
	return b
}

// Failed counts a call that has failed although its upstream is alive.
func (t *Table) Failed(ctx context.Context, s Subject, policy breaker.Policy) {
	if t.cached().Current(s.ID, t.Now()).Rounds > 0 {
		return // the calls are being refused already
	}
	t.addUnwritten(s.ID)
	defer t.removeUnwritten(s.ID)
	t.write(ctx, s.ID, func(c *change) { c.subject, c.policy, c.failures = s.Record, policy, c.failures+1 })
}

// Succeeded removes the record of a call that has been answered, if there is one.
func (t *Table) Succeeded(ctx context.Context, id state.BackoffID) {
	_, recorded := t.cached()[id]
	if recorded { // further calls that succeed meanwhile need not wait for the write
		t.Tracker.LearnBackoffs(func(all state.Backoffs) state.Backoffs { return applied(all, []Swap{{ID: id}}) })
	}
	wasUnwritten := t.removeUnwritten(id)
	if recorded || wasUnwritten {
		t.write(ctx, id, func(c *change) { *c = change{succeeded: true} })
	}
}

func (t *Table) addUnwritten(id state.BackoffID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unwritten == nil {
		t.unwritten = map[state.BackoffID]bool{}
	}
	t.unwritten[id] = true
	t.unwrittenCount.Store(int64(len(t.unwritten)))
}

func (t *Table) removeUnwritten(id state.BackoffID) (found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	found = t.unwritten[id]
	delete(t.unwritten, id)
	t.unwrittenCount.Store(int64(len(t.unwritten)))
	return found
}

func (t *Table) write(ctx context.Context, id state.BackoffID, edit func(*change)) {
	_ = t.changes.Write(func(all *map[state.BackoffID]change) { // swap handles the store's errors
		if *all == nil {
			*all = map[state.BackoffID]change{}
		}
		if c, known := (*all)[id]; known || len(*all) < MaxRecords {
			edit(&c)
			(*all)[id] = c
		}
	}, func(left map[state.BackoffID]change) error {
		for try := 0; try < maxSwaps && len(left) > 0; try++ {
			made := t.swap(ctx, swapsFor(left, t.cached(), t.Now()))
			maps.DeleteFunc(left, func(id state.BackoffID, _ change) bool { return made[id] })
		}
		return nil
	})
}

// swapsFor returns the swaps that make the changes, and remove the records that have expired or are too many.
func swapsFor(changes map[state.BackoffID]change, known state.Backoffs, now time.Time) (swaps []Swap) {
	for id, c := range changes {
		swaps = append(swaps, Swap{ID: id, Next: c.applyTo(known.Current(id, now), now), Force: c.succeeded})
	}
	others := slices.DeleteFunc(slices.Collect(maps.Keys(known)), func(id state.BackoffID) bool {
		_, changed := changes[id]
		return changed
	})
	slices.SortFunc(others, func(a, b state.BackoffID) int {
		x, y := known.Current(a, now), known.Current(b, now)
		return cmp.Or(cmp.Compare(y.Failures, x.Failures), x.ExpiresAt.Compare(y.ExpiresAt))
	})
	for i, id := range others {
		if i+len(changes) >= MaxRecords || !now.Before(known[id].ExpiresAt) {
			swaps = append(swaps, Swap{ID: id, Next: state.Backoff{Stored: known[id].Stored}})
		}
	}
	return swaps
}

func (c change) applyTo(b state.Backoff, now time.Time) state.Backoff {
	if c.succeeded {
		b = state.Backoff{}
	}
	if c.failures == 0 || b.Rounds > 0 {
		return b
	}
	b.Caller, b.Method, b.Tool = c.subject.Caller, c.subject.Method, c.subject.Tool
	b.Failures, b.ExpiresAt = b.Failures+c.failures, now.Add(state.RecentWindow)
	if b.Failures >= c.policy.Threshold {
		return nextRound(b, c.policy, now)
	}
	return b
}

// swap returns which of the swaps have been made. If the store fails, it makes all of them in the cache.
func (t *Table) swap(ctx context.Context, swaps []Swap) map[state.BackoffID]bool {
	stored, made, err := t.Store.Swap(ctx, t.Key, swaps)
	if err == nil {
		t.Tracker.LearnBackoffs(func(state.Backoffs) state.Backoffs { return stored })
		return made
	}
	t.Tracker.LearnBackoffs(func(all state.Backoffs) state.Backoffs { return applied(all, swaps) })
	made = map[state.BackoffID]bool{}
	for _, s := range swaps {
		made[s.ID] = true
	}
	return made
}

// applied returns a copy of the records with the swaps made.
func applied(all state.Backoffs, swaps []Swap) state.Backoffs {
	next := state.Backoffs{}
	maps.Copy(next, all)
	for _, s := range swaps {
		if s.Next.Failures == 0 {
			delete(next, s.ID)
		} else {
			next[s.ID] = s.Next
		}
	}
	return next
}
