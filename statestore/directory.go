package statestore

import (
	"cmp"
	"context"
	"time"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
)

var pageOfQueue = script("queue/page")

// RecentSessions returns up to limit sessions, the most recently used first. It
// starts at the given time of use, or at the latest session if that time is zero.
func (s *Store) RecentSessions(ctx context.Context, from time.Time, limit int) (places []session.Place, err error) {
	latest := "+inf"
	if !from.IsZero() {
		latest = micros(from)
	}
	r, err := s.query(ctx, pageOfQueue, s.keys.directory(), "", latest, decimal(limit))
	for _, f := range r.records() {
		places = append(places, session.Place{ID: session.ID(f["id"]), Ranked: f.time("ranked")})
	}
	return places, err
}

// DescribeSessions returns those of the sessions that exist, whoever they belong to. It does not extend their lifetime.
func (s *Store) DescribeSessions(ctx context.Context, ids []session.ID) (found map[session.ID]session.Description, err error) {
	found = make(map[session.ID]session.Description, len(ids))
	steps, names := make([]step, len(ids)), []string{"caller", "upstream", "created", "used", "version", "params"}
	for i, id := range ids {
		steps[i] = step{script: readFields, keys: s.keys.session(id), args: names, done: func(r reply, e error) {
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
