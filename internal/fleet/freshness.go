// Package fleet holds the rules by which an instance relies on state that it
// shares with the others: how long a cached value is trusted, and what happens
// when the store is unavailable.
package fleet

import (
	"errors"
	"time"
)

// ErrStoreUnavailable wraps every failure to get an answer from the shared store.
var ErrStoreUnavailable = errors.New("the state store is unavailable")

const (
	// CacheTTL is how long an instance acts on what it has read.
	CacheTTL = 250 * time.Millisecond
	// renewAfter has one request read the value again before CacheTTL is over, so that the other requests need not wait.
	renewAfter = 200 * time.Millisecond
)

// Freshness decides when a cached value is read again. The zero value stands
// for a value that was never read. It is not safe for concurrent use: guard it with
// the lock that guards the value.
type Freshness struct {
	readAt      time.Time
	wroteAt     time.Time
	reading     int
	unavailable bool
}

// Begin reports whether the caller is to read the value from the store now.
// If so, it must call End with the outcome. force is for a caller that cannot
// use the cached value.
func (f *Freshness) Begin(now time.Time, force bool) bool {
	age := now.Sub(f.readAt)
	fresh := age < renewAfter && !f.unavailable
	otherIsReading := f.reading > 0 && (age < CacheTTL || f.unavailable)
	if !force && f.Known() && (fresh || otherIsReading) {
		return false
	}
	f.reading++
	return true
}

// End takes the outcome of a read that began at the given time, and reports
// whether its result is to replace the cached value.
func (f *Freshness) End(began time.Time, err error) bool {
	f.reading--
	if began.Before(f.readAt) {
		return false
	}
	f.unavailable = err != nil
	if err == nil {
		f.readAt = began
	}
	return err == nil && !began.Before(f.wroteAt)
}

// IgnorePendingReads records that the cached value is newer than any read in
// progress. Unlike Wrote, it does not postpone the next read.
func (f *Freshness) IgnorePendingReads(now time.Time) { f.wroteAt = now }

// Wrote records that a write has just returned the current value.
func (f *Freshness) Wrote(now time.Time) { f.readAt, f.unavailable = now, false }

// Known reports whether the value was ever read.
func (f *Freshness) Known() bool { return !f.readAt.IsZero() }

// Unavailable reports whether the latest read failed.
func (f *Freshness) Unavailable() bool { return f.unavailable }
