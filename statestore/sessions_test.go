package statestore

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream"
)

func upstreamSession(generation session.Generation) session.UpstreamSession {
	return session.UpstreamSession{Generation: generation, Session: upstream.Session{ID: "up-" + upstream.SessionID(generation), Version: "2025-11-25"}}
}

// create stores a session of a caller who may have three.
func (f *fixture) create(caller session.Caller, second, ttl time.Duration) (session.Use, session.Record) {
	f.t.Helper()
	use := session.Use{Ref: session.Ref{ID: session.ID(rand.Text()), Caller: caller, Upstream: "docs", Endpoint: "docs:1"}, At: f.at(second * time.Second), TTL: ttl}
	record := session.Record{
		Revision: "r1", Params: `{"big":9007199254740993,"text":"\u0000é"}`, Version: "2025-11-25", Created: time.UnixMicro(f.now.UnixMicro()), Upstream: upstreamSession("g1"),
	}
	require.NoError(f.t, f.CreateSession(f.t.Context(), use, record, 3))
	return use, record
}

func (f *fixture) record(r session.Record, err error) session.Record {
	f.t.Helper()
	require.NoError(f.t, err)
	return r
}

func (f *fixture) exists(use session.Use) bool {
	f.t.Helper()
	_, err := f.UseSession(f.t.Context(), use)
	if err != nil {
		require.ErrorIs(f.t, err, session.ErrUnknown)
	}
	return err == nil
}

func (f *fixture) sweep() (ended []session.Leftover) {
	f.t.Helper()
	_, err := f.Leftovers().Sweep(f.t.Context(), func(found []session.Leftover) { ended = found })
	require.NoError(f.t, err)
	return ended
}

var sessionContract = map[string]func(*testing.T, *fixture){
	"a session comes back as it was stored": func(t *testing.T, f *fixture) {
		use, record := f.create("ci {bot} *", 0, time.Hour)
		require.Equal(t, record, f.record(f.UseSession(t.Context(), use)))
		use.Known = record.Revision
		require.Equal(t, session.Record{Revision: "r1"}, f.record(f.UseSession(t.Context(), use)))
	},
	"a session is unknown to other callers and upstreams": func(t *testing.T, f *fixture) {
		use, _ := f.create("ci", 0, time.Hour)
		caller, name := use, use
		caller.Caller, name.Upstream = "other", "other"
		require.False(t, f.exists(caller))
		require.False(t, f.exists(name))
	},
	"an unused session expires": func(t *testing.T, f *fixture) {
		f.create("ci", 0, 50*time.Millisecond)
		var ended []session.Leftover
		testkit.Until(t, "only the format is left", func() bool {
			ended = append(ended, f.sweep()...)
			return len(f.server.Keys(t, f.keys.prefix+":*")) == 1
		})
		require.Equal(t, []session.Leftover{session.LeftoverOf(session.Ref{Endpoint: "docs:1", Caller: "ci"}, upstreamSession("g1").Session)}, ended)
	},
	"no write revives an ended session": func(t *testing.T, f *fixture) {
		use, _ := f.create("ci", 0, time.Hour)
		require.NoError(t, f.EndSession(t.Context(), use.Ref))
		require.NoError(t, f.EndSession(t.Context(), use.Ref))
		_, err := f.SaveNotes(t.Context(), use.Ref, session.Notes{"a": "b"})
		require.ErrorIs(t, err, session.ErrUnknown)
		_, err = f.ReplaceLink(t.Context(), use.Ref, "g1", upstreamSession("g2"))
		require.ErrorIs(t, err, session.ErrUnknown)
		_, _, err = f.ClaimHeal(t.Context(), use.Ref, session.Lease{Failed: "g1", Holder: "a"}, f.now)
		require.ErrorIs(t, err, session.ErrUnknown)
		require.Len(t, f.server.Keys(t, f.keys.prefix+":*"), 1)
	},
	"notes cannot touch the session's own fields": func(t *testing.T, f *fixture) {
		use, created := f.create("ci", 0, time.Hour)
		f.record(f.SaveNotes(t.Context(), use.Ref, session.Notes{"caller": "other", "gone": "1"}))
		got := f.record(f.SaveNotes(t.Context(), use.Ref, session.Notes{"gone": ""}))
		require.Equal(t, session.Notes{"caller": "other"}, got.Notes)
		require.NotEqual(t, created.Revision, got.Revision)
		require.True(t, f.exists(use))
	},
	"one healer at a time, until its lease expires": func(t *testing.T, f *fixture) {
		use, _ := f.create("ci", 0, time.Hour)
		claim := func(holder string, failed session.Generation, second time.Duration) bool {
			now := f.at(second * time.Second)
			_, granted, err := f.ClaimHeal(t.Context(), use.Ref, session.Lease{Failed: failed, Holder: holder, Until: now.Add(5 * time.Second)}, now)
			require.NoError(t, err)
			return granted
		}
		require.False(t, claim("a", "g0", 0), "that upstream session is gone")
		require.True(t, claim("a", "g1", 0))
		require.True(t, claim("a", "g1", 3))
		require.False(t, claim("b", "g1", 7))
		require.True(t, claim("b", "g1", 8))

		require.Equal(t, upstreamSession("b"), f.record(f.ReplaceLink(t.Context(), use.Ref, "g1", upstreamSession("b"))).Upstream)
		require.Equal(t, upstreamSession("b"), f.record(f.ReplaceLink(t.Context(), use.Ref, "g1", upstreamSession("a"))).Upstream, "the late healer loses")
		require.True(t, claim("c", "b", 9))
	},
	"a session keeps an upstream session on each of the last two endpoints": func(t *testing.T, f *fixture) {
		first, _ := f.create("ci", 0, time.Hour)
		second, third := first, first
		second.Endpoint, third.Endpoint = "docs:2", "docs:3"
		require.True(t, f.record(f.UseSession(t.Context(), second)).Upstream.Missing())
		f.record(f.ReplaceLink(t.Context(), second.Ref, "", upstreamSession("g2")))
		require.Equal(t, upstreamSession("g1"), f.record(f.UseSession(t.Context(), first)).Upstream)
		f.record(f.ReplaceLink(t.Context(), third.Ref, "", upstreamSession("g3")))
		require.True(t, f.record(f.UseSession(t.Context(), first)).Upstream.Missing())
		require.Equal(t, upstreamSession("g2"), f.record(f.UseSession(t.Context(), second)).Upstream)
	},
	"one session too many ends the caller's longest unused": func(t *testing.T, f *fixture) {
		bystander, _ := f.create("other", 0, time.Hour)
		first, _ := f.create("ci", 1, time.Hour)
		second, _ := f.create("ci", 2, time.Hour)
		third, _ := f.create("ci", 3, time.Hour)
		first.At, first.Rank = f.at(4*time.Second), true
		require.True(t, f.exists(first))

		fourth, _ := f.create("ci", 5, time.Hour)
		require.False(t, f.exists(second))
		for _, use := range []session.Use{bystander, first, third, fourth} {
			require.True(t, f.exists(use))
		}
	},
	"expired sessions do not count toward the limit": func(t *testing.T, f *fixture) {
		lasting, _ := f.create("ci", 0, time.Hour)
		f.create("ci", 1, 10*time.Second)
		f.create("ci", 2, 10*time.Second)
		f.create("ci", 60, time.Hour)
		require.True(t, f.exists(lasting))
	},
	"a lifetime of zero is no limit": func(t *testing.T, f *fixture) {
		use, _ := f.create("ci", 0, 0)
		f.create("ci", 1, time.Second)
		for _, key := range append(f.keys.session(use.ID), f.keys.queue("ci")...) {
			require.Equal(t, time.Duration(-1), f.server.Client.TTL(t.Context(), key).Val(), key)
		}
		require.NoError(t, f.EndSession(t.Context(), use.Ref))
		f.create("ci", 2, time.Hour)
	},
}
