package statestore

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet/concurrency"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream/backoff"
	"example.com/breakwater/internal/upstream/state"
)

// settle makes a report at the given second, and returns the tickets that have got a permit.
func (f *fixture) settle(second time.Duration, r concurrency.Report) []string {
	f.t.Helper()
	r.Now = f.at(second * time.Second)
	r.Until = r.Now.Add(concurrency.LeaseTime)
	reply, err := f.Permits().Settle(f.t.Context(), docs, r)
	require.NoError(f.t, err)
	return reply.Granted
}

// tickets takes the first letter of each id as its caller.
func tickets(ids ...string) (all []concurrency.Ticket) {
	for _, id := range ids {
		all = append(all, concurrency.Ticket{ID: id, Caller: session.Caller(id[:1])})
	}
	return all
}

// createLarge stores a session whose handshake has the given size.
func (f *fixture) createLarge(caller session.Caller, second time.Duration, size int) session.Use {
	f.t.Helper()
	use := session.Use{Ref: session.Ref{ID: session.ID(rand.Text()), Caller: caller, Upstream: "docs", Endpoint: "docs:1"}, At: f.at(second * time.Second), TTL: time.Hour}
	record := session.Record{Revision: "r1", Params: strings.Repeat("x", size), Upstream: upstreamSession(session.Generation(use.ID))}
	require.NoError(f.t, f.CreateSession(f.t.Context(), use, record, 100))
	return use
}

var isolationContract = map[string]func(*testing.T, *fixture){
	"a report whose reply was lost takes no second permit": func(t *testing.T, f *fixture) {
		for range 2 {
			require.Equal(t, []string{"a1", "a2"}, f.settle(0, concurrency.Report{Limit: 2, Waiting: tickets("a1", "a2", "a3")}))
		}
		require.Equal(t, []string{"a3"}, f.settle(1, concurrency.Report{Limit: 2, Left: []string{"a1"}, Waiting: tickets("a3", "a4")}))
	},
	"callers on different instances take turns": func(t *testing.T, f *fixture) {
		require.NotEmpty(t, f.settle(0, concurrency.Report{Limit: 1, Waiting: tickets("a1")}))
		require.Empty(t, f.settle(0, concurrency.Report{Limit: 1, Waiting: tickets("a2", "a3", "a4")}))
		require.Empty(t, f.settle(0, concurrency.Report{Limit: 1, Waiting: tickets("b1")}))
		require.Equal(t, []string{"a2"}, f.settle(1, concurrency.Report{Limit: 1, Left: []string{"a1"}, Waiting: tickets("a2", "a3", "a4")}))
		require.Empty(t, f.settle(1, concurrency.Report{Limit: 1, Left: []string{"a2"}, Waiting: tickets("a3", "a4")}), "the free permit is b's")
		require.Equal(t, []string{"b1"}, f.settle(1, concurrency.Report{Limit: 1, Waiting: tickets("b1")}))
	},
	"a dead instance's permits and tickets expire, and a living one's do not": func(t *testing.T, f *fixture) {
		const lease = concurrency.LeaseTime / time.Second
		require.Len(t, f.settle(0, concurrency.Report{Limit: 2, Waiting: tickets("living", "dead1", "dead2")}), 2)
		require.Empty(t, f.settle(lease-1, concurrency.Report{Limit: 2, Holding: []string{"living"}, Waiting: tickets("b1", "b2")}))
		require.Equal(t, []string{"b1"}, f.settle(lease, concurrency.Report{Limit: 2, Waiting: tickets("b1", "b2")}))
	},
	"permits that were taken without the store count once it is back": func(t *testing.T, f *fixture) {
		require.Empty(t, f.settle(0, concurrency.Report{Limit: 1, Holding: []string{"a1"}, Waiting: tickets("a2")}))
	},
	"the highest limit fits in one report": func(t *testing.T, f *fixture) {
		var ids []string
		for i := range 2000 {
			ids = append(ids, fmt.Sprint("a", i))
		}
		require.Equal(t, ids, f.settle(0, concurrency.Report{Limit: len(ids), Waiting: tickets(ids...)}))
		require.Empty(t, f.settle(1, concurrency.Report{Limit: len(ids), Holding: ids, Waiting: tickets("b1")}))
		require.NotEmpty(t, f.settle(2, concurrency.Report{Limit: len(ids), Left: ids, Waiting: tickets("b1")}))
	},
	"a failing tool's record changes only from what was seen": func(t *testing.T, f *fixture) {
		id := backoff.IDOf("ci", "tools/call", "export")
		swap := func(next state.Backoff, force bool) (state.Backoff, bool) {
			all, made, err := f.Backoffs().Swap(t.Context(), docs, []backoff.Swap{{ID: id, Next: next, Force: force}})
			require.NoError(t, err)
			require.Equal(t, all, f.status(f.now).Backoffs)
			return all[id], made[id]
		}
		first, made := swap(state.Backoff{Tool: "export", Failures: 1}, false)
		require.True(t, made)
		stored, made := swap(state.Backoff{Tool: "export", Failures: 9}, false)
		require.False(t, made)
		require.Equal(t, first, stored)
		first.Failures++
		for range 2 { // as after a lost reply
			stored, made = swap(first, false)
			require.True(t, made)
			require.Equal(t, 2, stored.Failures)
		}
		stored, _ = swap(state.Backoff{}, true)
		require.Zero(t, stored)
	},
	"too many bytes end the caller's longest unused large session": func(t *testing.T, f *fixture) {
		f.sessionBytes = 10_000
		small, bystander := f.createLarge("ci", 0, 100), f.createLarge("other", 0, 9000)
		first, second := f.createLarge("ci", 1, 4000), f.createLarge("ci", 2, 4000)
		first.At, first.Rank = f.at(3*time.Second), true
		require.True(t, f.exists(first))

		third := f.createLarge("ci", 4, 4000)
		require.False(t, f.exists(second))
		for _, use := range []session.Use{small, bystander, first, third} {
			require.True(t, f.exists(use))
		}
		require.EqualValues(t, 1, f.Evicted())
		require.Equal(t, []session.Leftover{session.LeftoverOf(session.Ref{Endpoint: "docs:1", Caller: "ci"}, upstreamSession(session.Generation(second.ID)).Session)}, f.sweep())
	},
	"notes count toward a caller's bytes, and ended sessions do not": func(t *testing.T, f *fixture) {
		f.sessionBytes = 10_000
		first := f.createLarge("ci", -3, 4000)
		require.NoError(t, f.EndSession(t.Context(), f.createLarge("ci", -2, 5000).Ref))
		growing := f.createLarge("ci", -1, 2000)
		require.True(t, f.exists(first))
		f.record(f.SaveNotes(t.Context(), growing.Ref, session.Notes{"a": strings.Repeat("x", 5000)}))
		require.False(t, f.exists(first))
	},
	"a sweep leaves alone the sessions that are alive or were ended": func(t *testing.T, f *fixture) {
		renewed, _ := f.create("ci", 0, time.Hour)
		ended, _ := f.create("ci", 0, time.Hour)
		f.send(t.Context(), f.settleLeftovers(string(renewed.ID), "*", micros(f.now), string(ended.ID), "*", micros(f.now))) // both are due
		require.NoError(t, f.EndSession(t.Context(), ended.Ref))
		require.Empty(t, f.sweep())
		require.Equal(t, []string{string(renewed.ID)}, f.server.Client.HKeys(t.Context(), f.keys.leftovers()[1]).Val())
	},
	"a sweep that is cut short loses no upstream session": func(t *testing.T, f *fixture) {
		f.create("ci", 0, time.Millisecond)
		ctx, cut := context.WithCancel(t.Context())
		defer cut()
		testkit.Until(t, "the session has expired", func() bool {
			_, err := f.Leftovers().Sweep(ctx, func(found []session.Leftover) {
				if len(found) > 0 {
					cut()
				}
			})
			require.NoError(t, err)
			return ctx.Err() != nil
		})
		require.Empty(t, f.sweep(), "it is still claimed")
		require.EqualValues(t, 1, f.server.Client.HLen(t.Context(), f.keys.leftovers()[1]).Val())
	},
	"a glance finds what the agenda finds, or says that there is more": func(t *testing.T, f *fixture) {
		due := map[breaker.Key]time.Time{"due": f.now, "later": f.at(time.Second)}
		require.NoError(t, f.Schedule(t.Context(), due))
		glanced, complete, err := f.Glance(t.Context(), f.now, time.Time{})
		require.True(t, complete, err)
		want, err := f.Agenda(t.Context(), f.now, f.now)
		require.NoError(t, err)
		require.Len(t, want.Due, 1)
		require.Equal(t, state.Agenda{Due: want.Due, Next: want.Next}, glanced)

		for i := range 20 {
			due[breaker.Key(fmt.Sprint(i))] = f.now
		}
		require.NoError(t, f.Schedule(t.Context(), due))
		_, complete, err = f.Glance(t.Context(), f.now, time.Time{})
		require.NoError(t, err)
		require.False(t, complete)
	},
}
