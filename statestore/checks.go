package statestore

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream/state"
)

const listPrefix = "list:"

// Agenda returns the work that is due, and records a heartbeat: a scheduler will read it again by the given time.
func (s *Store) Agenda(ctx context.Context, now, backBy time.Time) (state.Agenda, error) {
	f, err := s.run(ctx, "schedule/agenda", []string{s.keys.schedule(), s.keys.pulse()}, micros(now), micros(backBy), millis(upstreamLifetime))
	agenda := state.Agenda{Due: map[breaker.Key]time.Time{}, Next: f.time(":next"), First: f[":first"] != ""}
	for name := range f {
		if !strings.HasPrefix(name, ":") {
			agenda.Due[breaker.Key(name)] = f.time(name)
		}
	}
	return agenda, err
}

// Glance is a cheaper Agenda that looks at only the first few upstreams of the schedule. complete
// is false if more may be due. It records a heartbeat unless backBy is zero, and overwrites a later one.
func (s *Store) Glance(ctx context.Context, now, backBy time.Time) (agenda state.Agenda, complete bool, err error) {
	const glanced = 16
	agenda.Due = map[breaker.Key]time.Time{}
	steps := []step{command(func(r reply, e error) {
		first := r.fields()
		for key := range first {
			if at := first.time(key); !at.After(now) {
				agenda.Due[breaker.Key(key)] = at
			} else if agenda.Next.IsZero() || at.Before(agenda.Next) {
				agenda.Next = at
			}
		}
		err = cmp.Or(err, e)
	}, "ZRANGE", s.keys.schedule(), "0", decimal(glanced-1), "WITHSCORES")}
	if !backBy.IsZero() {
		steps = append(steps, command(func(added reply, e error) {
			agenda.First, err = e == nil && added.first() != "0", cmp.Or(err, e)
		}, "HSET", s.keys.pulse(), "seen", micros(now), "back_by", micros(backBy)))
	}
	s.send(ctx, steps...)
	return agenda, len(agenda.Due) < glanced, err
}

// Schedule makes each upstream due no later than its time. A zero time takes it off the schedule.
func (s *Store) Schedule(ctx context.Context, due map[breaker.Key]time.Time) (err error) {
	args := make(named, 0, 2*len(due))
	for key, at := range due {
		args = append(args, string(key), micros(at))
	}
	var steps []step
	for chunk := range slices.Chunk(args, 2*statusesPerScript) {
		steps = append(steps, step{"schedule/amend", []string{s.keys.schedule()}, chunk, func(_ reply, e error) { err = cmp.Or(e, err) }})
	}
	s.send(ctx, steps...)
	return err
}

// ReadPulse reads the schedulers' heartbeat.
func (b *Batch) ReadPulse(done func(state.Heartbeat, error)) {
	b.add(step{script: "key/read_hash", keys: []string{b.store.keys.pulse()}, done: func(r reply, err error) {
		f := r.fields()
		done(state.Heartbeat{Seen: f.time("seen"), BackBy: f.time("back_by")}, err)
	}})
}

// ClaimCheck takes the lease on an upstream that is due, or with force on any.
// It fails with state.ErrOvertaken if another scheduler has been quicker.
func (s *Store) ClaimCheck(ctx context.Context, lease state.Lease, now time.Time, force bool) (state.Status, error) {
	f, err := s.onUpstream(ctx, "upstream/claim_check", lease.Key, now, leaseArgs(lease).add(force, "force", "1"))
	if err == nil && f["holder"] != lease.Holder {
		err = state.ErrOvertaken
	}
	return f.status(now), err
}

// RenewCheck extends a lease, or fails with state.ErrOvertaken if it has been lost.
func (s *Store) RenewCheck(ctx context.Context, lease state.Lease, now time.Time) error {
	return applied(s.onUpstream(ctx, "upstream/renew_check", lease.Key, now, leaseArgs(lease)))
}

func leaseArgs(lease state.Lease) named {
	return named{"holder", lease.Holder, "lease_until", micros(lease.Until), "phase", string(lease.Phase)}
}

// FinishCheck stores a check's result and ends the lease. If the lease has been lost, it
// changes nothing and fails with state.ErrOvertaken.
func (s *Store) FinishCheck(ctx context.Context, lease state.Lease, f state.CheckResult) error {
	args := append(checkArgs(lease.Key, f), "holder", lease.Holder, "wakes", decimal(f.Wakes), "revision", rand.Text(), "admin_event", encode(f.AdminEvent)).
		add(!f.Unscheduled, "next", micros(f.Next))
	if f.Admin != nil {
		args = append(args, "admin", encode(f.Admin), "seen", f.Admin.Revision)
	}
	if c := f.Catalogue; c != nil {
		args = append(args, "summary", encode(c.Summary), "greeting", c.Handshake)
		for kind, list := range c.Lists {
			args = append(args, listPrefix+string(kind), list)
		}
	}
	for i, event := range f.Events {
		args = append(args, "event:"+decimal(i+1), encode(event))
	}
	return applied(s.onUpstream(ctx, "upstream/finish_check", lease.Key, f.At, args))
}

// checkArgs returns the part of a result that concerns an endpoint.
func checkArgs(key breaker.Key, f state.CheckResult) named {
	args := append(outageEvents(key), "began", micros(cmp.Or(f.Began, f.At))).
		add(f.Record != nil, "record", encode(f.Record)).
		add(f.Error != nil, "error", encode(f.Error)).
		add(f.Passed, "passed", "1").
		add(!f.SilentSince.IsZero(), "silent_since", micros(f.SilentSince)).
		add(!f.HoldUntil.IsZero(), "hold_until", micros(f.HoldUntil)).
		add(!f.OpenUntil.IsZero(), "open_until", micros(f.OpenUntil)).
		add(!f.PauseUntil.IsZero(), "pause_until", micros(f.PauseUntil))
	if f.CheckSession != nil {
		args = args.withSession("side", *f.CheckSession)
	}
	return args
}

// Replicas is the part of the store that holds the checks of upstreams with several endpoints.
func (s *Store) Replicas() state.ReplicaStore { return replicas{s} }

type replicas struct{ store *Store }

// FinishCheck implements state.ReplicaStore.
func (r replicas) FinishCheck(ctx context.Context, key breaker.Key, f state.CheckResult) error {
	return applied(r.store.onUpstream(ctx, "upstream/finish_replica_check", key, f.At, checkArgs(key, f)))
}

// Reset implements state.ReplicaStore.
func (r replicas) Reset(ctx context.Context, key breaker.Key, now time.Time) error {
	_, err := r.store.onUpstream(ctx, "upstream/reset_replica", key, now, nil)
	return err
}
