// Package lease is the holder's part of a lease: the exclusive right to some work, which
// expires unless it is renewed, so that an instance that dies blocks nobody for long.
// The store decides who gets a lease. This package supplies the holder's id and the timing.
package lease

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"example.com/breakwater/internal/clock"
)

// Lease is one contender's identity and terms. It holds no state, and may be copied.
type Lease struct {
	// Holder is random, so no two contenders share it.
	Holder string
	length time.Duration
	now    func() time.Time
}

// ClaimFunc asks the store to give the lease to its Holder until the given time.
// If Holder has the lease already, the store must grant the claim and move the expiry.
type ClaimFunc func(now, until time.Time) (granted bool, err error)

// New returns a lease that has yet to be claimed, and that lasts for length from each claim or renewal.
func New(length time.Duration, now func() time.Time) Lease {
	return Lease{Holder: rand.Text(), length: length, now: now}
}

// Term returns the current time, and the expiry for a claim or renewal that is made now.
func (l Lease) Term() (now, until time.Time) {
	now = l.now()
	return now, now.Add(l.length)
}

// Acquire claims the lease, with backoff, until it is granted or the work is no longer needed,
// as when another holder has done it. It fails with claim's error, or with the cause if ctx ends.
func (l Lease) Acquire(ctx context.Context, needed func() bool, claim ClaimFunc) (granted bool, err error) {
	interrupted := clock.Poll(ctx, func() bool {
		if needed() {
			granted, err = claim(l.Term())
		}
		return granted || err != nil || !needed()
	})
	return granted, cmp.Or(err, interrupted)
}

// KeepAlive calls renew after each third of the lease's length, so the lease survives a failed renewal.
// stop waits for a renewal in progress, so none can follow a release.
func (l Lease) KeepAlive(renew func(now, until time.Time)) (stop func()) {
	return clock.Every(l.length/3, func() { renew(l.Term()) })
}

// Release moves the lease's expiry to now. If this fails, the lease expires at the end of its term.
func (l Lease) Release(claim ClaimFunc) {
	now := l.now()
	_, _ = claim(now, now)
}
