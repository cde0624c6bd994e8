// Package revocation tells every instance what has been revoked lately. With it an instance can
// trust a token, or its copy of a caller's credentials, without asking the store about each one.
//
// The list is read in round trips that are made anyway, and only for what is new.
// So it costs no more for many people than for a few.
package revocation

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/fleet"
)

const (
	// Horizon is the longest that a token or a cached credential may be trusted just because this list does not name it.
	Horizon = time.Hour
	// Retention is how long an entry is kept. The extra time allows for clock skew.
	Retention = Horizon + 10*time.Minute
)

// Subject names what has been revoked.
type Subject string

// Grant stands for one client's sign-in or one browser's, with all of its tokens.
func Grant(id string) Subject { return Subject("grant:" + id) }

// Caller stands for every sign-in of a caller up to the time of the entry.
func Caller(name string) Subject { return Subject("caller:" + name) }

// Credentials stands for every copy of a caller's credentials for upstreams.
func Credentials(caller string) Subject { return Subject("credentials:" + caller) }

// Entries holds the time at which each subject was last revoked.
type Entries map[Subject]time.Time

// Store keeps the list.
type Store interface {
	// Revoke adds an entry, and returns its time. The time is now, or later if need be, so that each entry is later than the last.
	Revoke(ctx context.Context, subject Subject, now time.Time) (time.Time, error)
}

// Reader reads the list as part of a round trip that it shares with other reads.
type Reader interface {
	ReadRevocations(after time.Time, done func(Entries, error))
}

// Batch is a round trip that has yet to be made.
type Batch interface {
	Reader
	Send(ctx context.Context)
}

// List is one instance's copy of the list. While the store is unavailable, the copy stays as it is.
type List struct {
	Store Store
	// Reads returns an empty batch each time it is called.
	Reads func() Batch
	Now   func() time.Time

	mu      sync.Mutex
	entries Entries
	// version counts the changes to entries.
	version atomic.Uint64
	// readUpTo is the time of the latest entry that a read has returned.
	readUpTo time.Time
	fresh    fleet.Freshness
}

// Revoke adds an entry. It holds at once on this instance, and within fleet.CacheTTL for new requests on the others.
func (l *List) Revoke(ctx context.Context, subject Subject) error {
	at, err := l.Store.Revoke(ctx, subject, l.Now())
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.add(Entries{subject: at})
	}
	return err
}

// Refresh adds a read of the new entries to r, unless the last read is still fresh.
func (l *List) Refresh(r Reader) {
	if read := l.beginRead(); read != nil {
		read(r)
	}
}

// Sync is Refresh in a round trip of its own.
func (l *List) Sync(ctx context.Context) {
	if read := l.beginRead(); read != nil {
		batch := l.Reads()
		read(batch)
		batch.Send(ctx)
	}
}

// beginRead returns nil if no read is due. Otherwise its result must be called.
func (l *List) beginRead() func(Reader) {
	began := l.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.fresh.Begin(began, false) {
		return nil
	}
	after := l.readUpTo
	return func(r Reader) {
		r.ReadRevocations(after, func(entries Entries, err error) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.fresh.End(began, err) // entries are only ever added, so a read is useful even if a newer read has finished first
			l.add(entries)
			for _, at := range entries {
				if at.After(l.readUpTo) {
					l.readUpTo = at
				}
			}
		})
	}
}

// add also drops the entries that are past Retention. l.mu must be held.
func (l *List) add(entries Entries) {
	if len(entries) == 0 {
		return
	}
	if l.entries == nil {
		l.entries = Entries{}
	}
	oldest := l.Now().Add(-Retention)
	maps.DeleteFunc(l.entries, func(_ Subject, at time.Time) bool { return at.Before(oldest) })
	for subject, at := range entries {
		if at.After(l.entries[subject]) {
			l.entries[subject] = at
		}
	}
	l.version.Add(1)
}
