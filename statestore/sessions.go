package statestore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

const (
	// notePrefix keeps a note, whose name may hold a client's text, apart from a session's own fields.
	notePrefix            = "note:"
	upstreamSessionPrefix = "link:" // + endpoint
	cookiesSuffix         = "_cookies"
	replicaSuffix         = "_replica"
)

// CreateSession implements session.Store.
func (s *Store) CreateSession(ctx context.Context, first session.Use, record session.Record, limit int) error {
	create := step{script: "key/create", keys: s.keys.session(first.ID), args: []string{
		millis(first.TTL), "caller", string(first.Caller), "upstream", first.Upstream, "revision", record.Revision,
		"params", record.Params, "version", string(record.Version), "created", micros(record.Created), "used", micros(first.At),
		"target", first.Endpoint, upstreamSessionPrefix + first.Endpoint, encodeUpstreamSession(record.Upstream),
	}}
	create.args = append(create.args, noteArgs(session.RoutingOf(first.Endpoint, record.Upstream))...)
	queues := s.queueSteps("queue/join", first.Ref, micros(first.At), expiry(first), decimal(limit))
	queues[1].args[3] = "0" // the directory has no limit of its own

	surplus := fields{}
	var createErr, joinErr error
	create.done = func(_ reply, err error) { createErr = err }
	queues[0].done = func(r reply, err error) {
		maps.Copy(surplus, r.fields())
		joinErr = err
	}
	s.send(ctx, slices.Concat(queues, []step{create}, s.weigh(first.Ref, record, first.At, first.TTL, surplus), s.noteLeftover(first.Ref, record.Upstream.Session, first.TTL))...)
	s.evict(ctx, first.Caller, surplus)
	return errors.Join(createErr, joinErr)
}

// ReadSession implements session.Reader.
func (b *Batch) ReadSession(use session.Use, done func(session.Record, error)) {
	if use.Light {
		b.readSessionLightly(use, done)
		return
	}
	read := b.store.sessionStep("session/use", use.Ref, micros(use.At), millis(use.TTL), use.Known)
	read.done = func(r reply, err error) { done(recordOf(use.Ref, r.fields(), err)) }
	b.add(read)
	if use.Rank {
		b.add(b.store.queueSteps("queue/rank", use.Ref, micros(use.At), expiry(use))...)
	}
}

func (b *Batch) readSessionLightly(use session.Use, done func(session.Record, error)) {
	key := b.store.keys.session(use.ID)[0]
	if use.TTL > 0 {
		b.add(command(nil, "PEXPIRE", key, millis(use.TTL)))
	}
	b.add(command(func(r reply, err error) {
		f := r.fields()
		if f["caller"] != string(use.Caller) || f["upstream"] != use.Upstream {
			f = nil
		}
		done(recordOf(use.Ref, f, err))
	}, "HGETALL", key))
}

// UseSession implements session.Store.
func (s *Store) UseSession(ctx context.Context, use session.Use) (record session.Record, err error) {
	b := s.Batch()
	b.ReadSession(use, func(r session.Record, e error) { record, err = r, e })
	b.Send(ctx)
	return record, err
}

// EndSession implements session.Store.
func (s *Store) EndSession(ctx context.Context, ref session.Ref) error {
	return s.endSession(ctx, ref, "0")
}

// endSession takes when the scheduler is to end the upstream session, or "0" if it need not.
func (s *Store) endSession(ctx context.Context, ref session.Ref, leftoverDue string) error {
	if _, err := s.run(ctx, "key/delete", s.keys.session(ref.ID)); err != nil {
		return err
	}
	unweigh := step{script: "weight/leave", keys: s.keys.weights(ref.Caller), args: []string{string(ref.ID)}}
	// If this fails, the id is dropped when it expires or is evicted.
	s.send(ctx, append(s.queueSteps("queue/leave", ref), unweigh, s.settleLeftovers(string(ref.ID), "*", leftoverDue))...)
	return nil
}

// SaveNotes implements session.Store.
func (s *Store) SaveNotes(ctx context.Context, ref session.Ref, changes session.Notes) (session.Record, error) {
	f, err := s.onSession(ctx, "session/save_notes", ref, append(noteArgs(changes), "revision", rand.Text())...)
	record, err := recordOf(ref, f, err)
	size, added := record.StoredSize(), session.Record{Notes: changes}.StoredSize()
	// Counting a session's bytes costs a round trip, so that is done only each time it has grown by UncountedSize.
	if size/session.UncountedSize != (size-added)/session.UncountedSize {
		surplus := fields{}
		s.send(ctx, s.weigh(ref, record, f.time("used"), 0, surplus)...)
		s.evict(ctx, ref.Caller, surplus)
	}
	return record, err
}

func noteArgs(notes session.Notes) (args []string) {
	for name, value := range notes {
		args = append(args, notePrefix+name, value)
	}
	return args
}

// ClaimHeal implements session.Store.
func (s *Store) ClaimHeal(ctx context.Context, ref session.Ref, lease session.Lease, now time.Time) (session.Record, bool, error) {
	f, err := s.onSession(ctx, "session/claim_heal", ref, ref.Endpoint, string(lease.Failed), lease.Holder, micros(now), micros(lease.Until))
	record, err := recordOf(ref, f, err)
	return record, f["healer"] == lease.Holder, err
}

// ReplaceLink implements session.Store. It replaces a session's upstream session.
func (s *Store) ReplaceLink(ctx context.Context, ref session.Ref, failed session.Generation, u session.UpstreamSession) (session.Record, error) {
	args := []string{ref.Endpoint, string(failed), encodeUpstreamSession(u), rand.Text()}
	f, err := s.onSession(ctx, "session/replace_upstream", ref, append(args, noteArgs(session.RoutingOf(ref.Endpoint, u))...)...)
	record, err := recordOf(ref, f, err)
	if err == nil && record.Upstream.Generation == u.Generation {
		s.send(ctx, s.noteLeftover(ref, u.Session, time.Duration(f.int(":lifetime"))*time.Millisecond)...) // if this fails, the upstream's own timeout has to end it
	}
	return record, err
}

func (s *Store) onSession(ctx context.Context, script scriptName, ref session.Ref, args ...string) (fields, error) {
	step := s.sessionStep(script, ref, args...)
	return s.run(ctx, script, step.keys, step.args...)
}

func (s *Store) sessionStep(script scriptName, ref session.Ref, args ...string) step {
	return step{script: script, keys: s.keys.session(ref.ID), args: append([]string{string(ref.Caller), ref.Upstream}, args...)}
}

// queueSteps runs a script on the caller's queue, and on the directory of all sessions.
func (s *Store) queueSteps(script scriptName, ref session.Ref, args ...string) []step {
	return []step{
		{script: script, keys: s.keys.queue(ref.Caller), args: append([]string{string(ref.ID)}, args...)},
		{script: script, keys: s.keys.directory(), args: append([]string{string(ref.ID)}, args...)},
	}
}

// expiry is the latest that a session can end unless it is ranked again, which
// happens at least twice in its lifetime while it is in use.
func expiry(use session.Use) string {
	if use.TTL == 0 {
		return "+inf"
	}
	return micros(use.At.Add(use.TTL).Add(min(use.TTL/2, session.RankEvery)))
}

// encodeUpstreamSession returns three lines. The first two fields cannot hold a line break.
func encodeUpstreamSession(u session.UpstreamSession) string {
	return string(u.Generation) + "\n" + string(u.ID) + "\n" + string(u.Version)
}

func decodeUpstreamSession(text string) session.UpstreamSession {
	generation, rest, _ := strings.Cut(text, "\n")
	id, version, _ := strings.Cut(rest, "\n")
	return session.UpstreamSession{
		Generation: session.Generation(generation),
		Session:    upstream.Session{ID: upstream.SessionID(id), Version: wire.Version(version)},
	}
}

// withSession adds a session that is stored with an upstream's checks, unless it is zero. Its cookies and its replica have fields of their own.
func (n named) withSession(field string, s upstream.Session) named {
	if s == (upstream.Session{}) {
		return n
	}
	return append(n, field, encodeUpstreamSession(session.UpstreamSession{Session: s}), field+cookiesSuffix, string(s.Cookies), field+replicaSuffix, string(s.Replica))
}

func (f fields) upstreamSession(field string) upstream.Session {
	s := decodeUpstreamSession(f[field]).Session
	s.Cookies, s.Replica = upstream.Cookies(f[field+cookiesSuffix]), upstream.ReplicaID(f[field+replicaSuffix])
	return s
}

func recordOf(ref session.Ref, f fields, err error) (session.Record, error) {
	if err != nil {
		return session.Record{}, err
	}
	if len(f) == 0 {
		return session.Record{}, session.ErrUnknown
	}
	record := session.Record{
		Revision: f["revision"],
		Params:   f["params"],
		Version:  wire.Version(f["version"]),
		Created:  f.time("created"),
		Upstream: decodeUpstreamSession(f[upstreamSessionPrefix+ref.Endpoint]),
	}
	for field, value := range f {
		if name, isNote := strings.CutPrefix(field, notePrefix); isNote {
			if record.Notes == nil {
				record.Notes = session.Notes{}
			}
			record.Notes[name] = value
		}
	}
	return record, nil
}

// RecentSessions returns up to limit sessions, the most recently used first. It
// starts at the given time of use, or at the latest session if that time is zero.
func (s *Store) RecentSessions(ctx context.Context, from time.Time, limit int) (positions []session.Position, err error) {
	latest := "+inf"
	if !from.IsZero() {
		latest = micros(from)
	}
	r, err := s.query(ctx, "queue/page", s.keys.directory(), "", latest, decimal(limit))
	for _, f := range r.records() {
		positions = append(positions, session.Position{ID: session.ID(f["id"]), Ranked: f.time("ranked")})
	}
	return positions, err
}

// SessionsOf returns up to limit of a caller's sessions, the most recently used first. Some may have expired.
func (s *Store) SessionsOf(ctx context.Context, caller session.Caller, limit int) (ids []session.ID, err error) {
	r, err := s.query(ctx, "queue/page", s.keys.queue(caller), "", "+inf", decimal(limit))
	for _, f := range r.records() {
		ids = append(ids, session.ID(f["id"]))
	}
	return ids, err
}

// DescribeSessions returns those of the sessions that exist, whoever they belong to. It does not extend their lifetime.
func (s *Store) DescribeSessions(ctx context.Context, ids []session.ID) (found map[session.ID]session.Description, err error) {
	found = make(map[session.ID]session.Description, len(ids))
	steps, names := make([]step, len(ids)), []string{"caller", "upstream", "created", "used", "version", "params"}
	for i, id := range ids {
		steps[i] = step{script: "key/read_fields", keys: s.keys.session(id), args: names, done: func(r reply, e error) {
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
