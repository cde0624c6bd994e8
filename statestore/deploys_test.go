package statestore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet/kept"
	"example.com/breakwater/internal/upstream/outage"
	"example.com/breakwater/internal/upstream/state"
)

// findGone reports that a request has found the server gone, and asks for calls to be held for 30 s.
// began and at are the seconds at which that request began and failed.
func (f *fixture) findGone(began, at time.Duration) outage.Outage {
	c, err := f.Outages().Begin(f.t.Context(), docs, outage.Detection{Began: f.at(began * time.Second), At: f.at(at * time.Second), HoldUntil: f.at((at + 30) * time.Second)})
	require.NoError(f.t, err)
	return outage.Of(c)
}

var deployContract = map[string]func(*testing.T, *fixture){
	"the first report sets the deadline, and a request from before the server's return begins no outage": func(t *testing.T, f *fixture) {
		first := f.findGone(1, 2)
		require.Equal(t, first, f.findGone(3, 4))
		c, err := f.Outages().End(t.Context(), docs, f.at(time.Second), f.at(5*time.Second))
		require.NoError(t, err)
		require.Equal(t, first, outage.Of(c), "that probe is older than the outage")
		_, err = f.Outages().End(t.Context(), docs, f.at(5*time.Second), f.at(6*time.Second))
		require.NoError(t, err)
		require.Zero(t, f.findGone(5, 7))
		require.NotZero(t, f.findGone(7, 8))
		require.Len(t, f.messages(state.Range{Limit: 10}), 3)
	},
	"nothing opens the circuit while calls are held": func(t *testing.T, f *fixture) {
		f.findGone(1, 2)
		_, err := f.RecordFailure(t.Context(), docs, breaker.Failure{Call: "a", At: f.at(3 * time.Second), Threshold: 1, RetryAt: f.at(time.Hour)})
		require.NoError(t, err)
		require.Equal(t, breaker.Closed, f.finish(state.CheckResult{OpenUntil: f.at(time.Hour)}).Circuit.State)
		for second, want := range []breaker.State{breaker.Closed, breaker.Open, breaker.Open} {
			c, err := f.Outages().GiveUp(t.Context(), docs, f.at(time.Duration(31+second)*time.Second), f.at(time.Hour))
			require.NoError(t, err)
			require.Equal(t, want, c.State)
			require.LessOrEqual(t, c.Openings, 1)
		}
	},
	"a replica has its own record and circuit, and no place in the schedule": func(t *testing.T, f *fixture) {
		const replica = docs + "@127.0.0.1:1"
		require.NoError(t, f.Replicas().FinishCheck(t.Context(), replica, state.CheckResult{At: f.now, Record: &state.Record{Failures: 3}, OpenUntil: f.now}))
		require.Equal(t, breaker.Closed, f.status(f.now).Circuit.State)
		c, granted, err := f.ClaimTrial(t.Context(), replica, "a", f.now, f.at(time.Minute))
		require.True(t, granted, err)
		_, err = f.RecordSuccess(t.Context(), replica, c.Generation, f.at(time.Second))
		require.NoError(t, err)
		require.Zero(t, f.server.Client.ZCard(t.Context(), f.keys.schedule()).Val())
	},
	"a kept call changes only from what was seen, and its keys expire": func(t *testing.T, f *fixture) {
		swap := func(s kept.Swap) map[string]string {
			entries, err := f.KeptCalls().Swap(t.Context(), "g", s)
			require.NoError(t, err)
			return entries
		}
		require.Equal(t, map[string]string{"a": "1"}, swap(kept.Swap{Name: "a", Text: "1", Lifetime: time.Hour, OnlyFirst: true}))
		require.Equal(t, map[string]string{"a": "1"}, swap(kept.Swap{Name: "b", Text: "1", Lifetime: time.Hour, OnlyFirst: true}))
		require.Equal(t, map[string]string{"a": "1"}, swap(kept.Swap{Name: "a", Seen: "0", Text: "2", Answer: "wrong", Lifetime: time.Hour}))
		require.Equal(t, map[string]string{"a": "2"}, swap(kept.Swap{Name: "a", Seen: "1", Text: "2", Answer: "right", Lifetime: time.Minute}))
		answer, err := f.KeptCalls().Answer(t.Context(), "g", "a")
		require.NoError(t, err)
		require.Equal(t, "right", answer)
		for _, key := range f.keys.kept("g") {
			require.InDelta(t, 1, f.server.Client.TTL(t.Context(), key).Val().Hours(), 0.1, "a shorter lifetime does not cut another call's")
		}
		require.Empty(t, swap(kept.Swap{Name: "a", Seen: "2"}))
		require.Zero(t, f.server.Client.Exists(t.Context(), f.keys.kept("g")...).Val())
	},
}
