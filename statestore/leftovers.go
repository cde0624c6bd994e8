package statestore

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/upstream"
)

// Redis expires sessions by its own clock, so the times here are those of package time.
const (
	// leftoverHorizon is the longest time between two checks of whether a session has expired.
	// It is also how long an upstream session that is due to be ended waits for a scheduler.
	leftoverHorizon = 24 * time.Hour
	sweepSize       = 200
	sweepLease      = time.Minute
)

// leftovers has each session's upstream session, and when that session expires at the earliest. Both last for upstreamLifetime.
func (k keyspace) leftovers() []string {
	return []string{k.prefix + ":{leftovers}:due", k.prefix + ":{leftovers}:upstream_sessions"}
}

// dueAfter returns when to look at a session that has the given lifetime left. One that never expires has none.
func dueAfter(lifetime time.Duration) string {
	if lifetime <= 0 {
		lifetime = leftoverHorizon
	}
	return micros(time.Now().Add(min(lifetime, leftoverHorizon)))
}

// noteLeftover returns no step for an upstream that keeps no sessions.
func (s *Store) noteLeftover(ref session.Ref, u upstream.Session, lifetime time.Duration) []step {
	if u.ID == "" {
		return nil
	}
	return []step{{script: "leftover/note", keys: s.keys.leftovers(), args: []string{
		string(ref.ID), encode(session.LeftoverOf(ref, u)), dueAfter(lifetime), micros(time.Now().Add(-leftoverHorizon)), millis(upstreamLifetime),
	}}}
}

// settleLeftovers takes three arguments for each session: its id, its stored upstream session ("*" matches any),
// and when to look at it again ("0" removes it).
func (s *Store) settleLeftovers(args ...string) step {
	return step{script: "leftover/settle", keys: s.keys.leftovers(), args: append([]string{millis(upstreamLifetime)}, args...)}
}

// Leftovers is the part of the store that finds the upstream sessions of expired sessions.
func (s *Store) Leftovers() session.LeftoverStore { return leftovers{s} }

type leftovers struct{ store *Store }

// Sweep implements session.LeftoverStore.
func (l leftovers) Sweep(ctx context.Context, end func([]session.Leftover)) (more bool, err error) {
	const gone = -2 // what PTTL says of a key that does not exist
	s, now := l.store, time.Now()
	due, err := s.run(ctx, "leftover/claim", s.keys.leftovers(), micros(now), micros(now.Add(sweepLease)), decimal(sweepSize))
	var (
		lookups []step
		found   []session.Leftover
		settled []string
	)
	for id, stored := range due {
		lookups = append(lookups, command(func(r reply, e error) {
			left, _ := strconv.Atoi(r.first())
			switch {
			case e != nil:
				err = cmp.Or(err, e)
			case left == gone:
				found, settled = append(found, decode[session.Leftover](stored)), append(settled, id, stored, "0")
			default:
				settled = append(settled, id, stored, dueAfter(time.Duration(left+1)*time.Millisecond))
			}
		}, "PTTL", s.keys.session(session.ID(id))[0]))
	}
	s.send(ctx, lookups...)
	if settled == nil {
		return false, err
	}
	end(found)
	if ctx.Err() == nil { // otherwise some may not have been ended
		s.send(ctx, s.settleLeftovers(settled...)) // if this fails, they are ended once more
	}
	return len(due) == sweepSize, err
}
