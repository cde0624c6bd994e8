package statestore

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/state"
)

// statusesPerScript keeps a script short, and within ElastiCache's limit on arguments.
const statusesPerScript = 100

// ReadStatuses implements state.Reader.
func (b *Batch) ReadStatuses(keys []breaker.Key, now time.Time, done func([]state.Status, error)) {
	if len(keys) == 0 {
		done(nil, nil)
		return
	}
	if len(keys) == 1 {
		b.gather(func(f fields, err error) { done([]state.Status{f.status(now)}, err) }, b.store.statusReads(keys[0])...)
		return
	}
	statuses, left := make([]state.Status, 0, len(keys)), len(keys)
	var failure error
	for chunk := range slices.Chunk(keys, statusesPerScript) {
		names := make([]string, len(chunk))
		for i, key := range chunk {
			names[i] = string(key)
		}
		b.add(step{script: "status/read", keys: b.store.keys.statuses(chunk), args: names, done: func(r reply, err error) {
			for _, f := range r.records() {
				statuses = append(statuses, f.status(now))
			}
			failure, left = cmp.Or(failure, err), left-len(chunk)
			if left == 0 {
				done(statuses, failure)
			}
		}})
	}
}

// statusReads has the same result as add_status in lua/prelude.lua.
func (s *Store) statusReads(key breaker.Key) []read {
	name, token := key.Name(), string(key)+":shared:"
	return append(s.circuitReads(key),
		read{args: []string{"HGETALL", s.keys.checks(key)}},
		read{[]string{"HGET", s.keys.catalogue(key), "summary"}, []string{"summary"}},
		read{[]string{"HMGET", s.keys.admin(), name, name + ":revision", string(key) + ":approved"}, []string{"admin", "admin_revision", "approved"}},
		read{[]string{"HMGET", s.keys.tokens(), token + "revision", token + "summary", token + "sealed"}, []string{"token_revision", "token", "token_sealed"}},
	)
}

func (f fields) status(now time.Time) state.Status {
	s := state.Status{
		Admin:            decode[state.Admin](f["admin"]),
		Record:           decode[state.Record](f["record"]),
		Circuit:          f.circuit(),
		Catalogue:        decode[catalogue.Summary](f["summary"]),
		CheckSession:     f.upstreamSession("side"),
		ClientSession:    f.upstreamSession("client_session"),
		OneSession:       f["one_session"] != "",
		CrowdedAt:        f.time("crowded_at"),
		SessionResets:    f.int("session_resets"),
		LosingSessionsAt: f.time("losing_sessions_at"),
		Backoffs:         f.backoffs(),
		Token:            f.token(),
		Approved:         f["approved"],
		RelistAt:         f.time("relist_at"),
		Wakes:            f.int("wakes"),
		Phase:            state.Connection(f["phase"]),
		LeaseUntil:       f.time("lease_until"),
		Calls:            state.Tally{Calls: f.int("calls"), Failed: f.int("calls_failed")},
		LastError:        decode[state.Event](f["error"]),
	}
	if f["admin"] != "" && s.Admin.State == "" {
		s.Admin.State = state.Quarantined // a damaged record must not let calls through
	}
	s.Admin.Revision, s.LastError.Time = f["admin_revision"], f.time("error_at").UTC()
	for _, slot := range [...]string{"recent:0", "recent:1", "recent:2", "recent:3", "recent:4"} {
		var minute, calls, failed int64
		_, _ = fmt.Sscan(f[slot], &minute, &calls, &failed) // an empty slot reads as zero
		if minute > minuteOf(now.Add(-state.RecentWindow)) {
			s.Recent.Calls, s.Recent.Failed = s.Recent.Calls+calls, s.Recent.Failed+failed
		}
	}
	return s
}

func minuteOf(t time.Time) int64 { return t.Unix() / 60 }

// AddTraffic implements state.Reader.
func (b *Batch) AddTraffic(key breaker.Key, traffic state.Traffic) {
	onlyCounts := traffic == state.Traffic{At: traffic.At, Tally: traffic.Tally, LastSuccess: traffic.LastSuccess}
	if !onlyCounts { // counts alone have a script that costs Redis less
		b.add(b.store.upstreamStep("upstream/record_traffic", key, traffic.At, trafficArgs(traffic), nil))
		return
	}
	keys := b.store.keys
	b.add(step{script: "status/count_calls", keys: append(keys.status(key), keys.schedule(), keys.receipt(rand.Text())), args: []string{
		string(key), micros(traffic.At), millis(upstreamLifetime), decimal(traffic.Calls), decimal(traffic.Failed), decimal(minuteOf(traffic.At)), micros(traffic.LastSuccess),
	}})
}

// RecordTraffic implements state.Store.
func (s *Store) RecordTraffic(ctx context.Context, key breaker.Key, traffic state.Traffic) error {
	return applied(s.onUpstream(ctx, "upstream/record_traffic", key, traffic.At, trafficArgs(traffic)))
}

func trafficArgs(t state.Traffic) named {
	return named{"calls", decimal(t.Calls), "failed", decimal(t.Failed), "minute", decimal(minuteOf(t.At)), "last_success", micros(t.LastSuccess)}.
		add(t.Error != nil, "error", encode(t.Error)).
		add(t.Wake, "wake", "1").
		add(t.Relist, "relist", "1").
		add(t.OneSession, "one_session", "1").
		add(t.Crowded, "crowded", "1").
		add(t.LosingSessions, "losing_sessions", "1").
		add(t.SessionReset, "session_reset", "1").
		withSession("client_session", t.ClientSession)
}

// Decide makes an operator's change. It fails with state.ErrOvertaken if the admin state has changed meanwhile.
func (s *Store) Decide(ctx context.Context, key breaker.Key, d state.Decision) error {
	args := named{"seen", d.Admin.Revision, "event", encode(d.Event), "revision", rand.Text()}.
		add(d.Admin.State != "", "admin", encode(d.Admin)).
		add(d.Approval.Digest != "", "approved", d.Approval.Digest).
		add(d.Approval.Digest != "", "approved_tools", d.Approval.Tools).
		add(d.Reset, "reset", "1")
	return applied(s.onUpstream(ctx, "upstream/decide", key, d.At, args))
}

// LoadCatalogue implements catalogue.Store.
func (s *Store) LoadCatalogue(ctx context.Context, key breaker.Key) (*catalogue.Catalogue, error) {
	f, err := s.run(ctx, "key/read_hash", []string{s.keys.catalogue(key)})
	if err != nil {
		return nil, err
	}
	c := &catalogue.Catalogue{Summary: decode[catalogue.Summary](f["summary"]), Handshake: f["greeting"], Lists: map[catalogue.Kind]string{}}
	for _, kind := range catalogue.Kinds() {
		c.Lists[kind] = f[listPrefix+string(kind)]
	}
	return c, nil
}

// LoadApproval implements catalogue.Store.
func (s *Store) LoadApproval(ctx context.Context, key breaker.Key) (catalogue.Approval, error) {
	digest, tools := string(key)+":approved", string(key)+":approved_tools"
	f, err := s.run(ctx, "key/read_fields", []string{s.keys.admin()}, digest, tools)
	return catalogue.Approval{Digest: f[digest], Tools: f[tools]}, err
}
