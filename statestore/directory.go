package statestore

import (
	"cmp"
	"context"
	"time"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
)

var (
	pageOfQueue     = script("queue/page")
	describeSession = script("session/describe")
)

// RecentSessions returns up to limit places in the order of all sessions by their
// last use, going back from the given time, or from the latest if that is zero.
func (s *Store) RecentSessions(ctx context.Context, from time.Time, limit int) (places []session.Place, err error) {
	latest := "+inf"
	if !from.IsZero() {
		latest = micros(from)
	}
	s.send(ctx, step{script: pageOfQueue, keys: s.keys.directory(), args: []string{"", latest, decimal(limit)}, done: func(r reply, e error) {
		for _, f := range r.records() {
			places = append(places, session.Place{ID: session.ID(f["id"]), Ranked: f.time("ranked")})
		}
		err = e
	}})
	return places, err
}

// DescribeSessions returns those of the sessions that exist, without using them.
func (s *Store) DescribeSessions(ctx context.Context, ids []session.ID) (found map[session.ID]session.Description, err error) {
	found = make(map[session.ID]session.Description, len(ids))
	steps := make([]step, len(ids))
	for i, id := range ids {
		steps[i] = step{script: describeSession, keys: s.keys.session(id), done: func(r reply, e error) {
			if f := r.fields(); f["caller"] != "" {
				found[id] = session.Description{
					Ref:    session.Ref{ID: id, Caller: session.Caller(f["caller"]), Upstream: f["upstream"]},
					Params: f["params"], Version: wire.Version(f["version"]), Created: f.time("created"), Used: f.time("used"),
				}
			}
			err = cmp.Or(err, e)
		}}
	}
	s.send(ctx, steps...)
	return found, err
}
