package statestore

import (
	"context"
	"maps"
	"time"

	"example.com/breakwater/internal/fleet/session"
)

// weights is a caller's queue, and two keys that count the bytes of its large sessions. Those two outlast a session by upstreamLifetime.
func (k keyspace) weights(caller session.Caller) []string {
	base := k.caller(caller)
	return []string{k.queue(caller)[0], base + "large", base + "sizes"}
}

// weigh returns the step that counts a large session's bytes. It adds the sessions that have to end to surplus.
func (s *Store) weigh(ref session.Ref, record session.Record, now time.Time, ttl time.Duration, surplus fields) []step {
	if record.StoredSize() <= session.UncountedSize {
		return nil
	}
	args := []string{string(ref.ID), micros(now), decimal(record.StoredSize()), decimal(s.sessionBytes), millis(ttl + upstreamLifetime)}
	return []step{{script: "weight/set", keys: s.keys.weights(ref.Caller), args: args, done: func(r reply, _ error) { // if this fails, the session is not counted
		maps.Copy(surplus, r.fields())
	}}}
}

// evict ends sessions to make room for another of their caller's, and leaves their upstream sessions to the scheduler.
func (s *Store) evict(ctx context.Context, caller session.Caller, ids fields) {
	for id := range ids {
		if s.endSession(ctx, session.Ref{ID: session.ID(id), Caller: caller}, micros(time.Now())) == nil { // if this fails, the caller's next new session ends it
			s.evicted.Add(1)
		}
	}
}

// Evicted returns how many sessions this instance has ended to make room.
func (s *Store) Evicted() int64 { return s.evicted.Load() }
