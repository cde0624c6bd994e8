package statestore

import (
	"context"
	"time"

	"example.com/breakwater/internal/fleet/revocation"
)

// revocations is a sorted set of what was revoked within revocation.Retention. It has no lifetime, so a volatile-* eviction policy never evicts it.
func (k keyspace) revocations() string { return k.prefix + ":{revocations}:recent" }

// Revocations is the part of the store that holds the recent revocations.
func (s *Store) Revocations() revocation.Store { return revocations{s} }

type revocations struct{ store *Store }

// Revoke implements revocation.Store.
func (r revocations) Revoke(ctx context.Context, subject revocation.Subject, now time.Time) (time.Time, error) {
	f, err := r.store.run(ctx, "revocation/add", []string{r.store.keys.revocations()}, string(subject), micros(now), micros(now.Add(-revocation.Retention)))
	return f.time("at"), err
}

// ReadRevocations implements revocation.Reader.
func (b *Batch) ReadRevocations(after time.Time, done func(revocation.Entries, error)) {
	b.add(command(func(r reply, err error) {
		times, entries := r.fields(), revocation.Entries{}
		for subject := range times {
			entries[revocation.Subject(subject)] = times.time(subject)
		}
		done(entries, err)
	}, "ZRANGEBYSCORE", b.store.keys.revocations(), "("+micros(after), "+inf", "WITHSCORES"))
}
