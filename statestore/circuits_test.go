package statestore

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/testing/testkit"
)

const docs breaker.Key = "docs:1"

// fail reports a failure at the given second. Three open the circuit for ten seconds.
func (f *fixture) fail(call string, generation int64, second time.Duration) breaker.Circuit {
	f.t.Helper()
	at := f.at(second * time.Second)
	return f.circuit(f.RecordFailure(f.t.Context(), docs, breaker.Failure{
		Call: call, Generation: generation, At: at, Threshold: 3, RetryAt: at.Add(10 * time.Second),
	}))
}

// trip opens the circuit until second 13.
func (f *fixture) trip() breaker.Circuit {
	f.fail("a", 0, 1)
	f.fail("b", 0, 2)
	return f.fail("c", 0, 3)
}

// claim asks for a trial's lease of five seconds.
func (f *fixture) claim(call string, second time.Duration) (breaker.Circuit, bool) {
	f.t.Helper()
	c, granted, err := f.ClaimTrial(f.t.Context(), docs, call, f.at(second*time.Second), f.at((second+5)*time.Second))
	return f.circuit(c, err), granted
}

func (f *fixture) read(lastSuccess time.Time) (c breaker.Circuit) {
	b := f.Batch()
	b.ReadCircuit(docs, lastSuccess, func(read breaker.Circuit, err error) { c = f.circuit(read, err) })
	b.Send(f.t.Context())
	return c
}

func (f *fixture) circuit(c breaker.Circuit, err error) breaker.Circuit {
	f.t.Helper()
	require.NoError(f.t, err)
	return c
}

var circuitContract = map[string]func(*testing.T, *fixture){
	"an unknown circuit is closed and stores no key": func(t *testing.T, f *fixture) {
		require.Equal(t, breaker.Circuit{State: breaker.Closed}, f.read(time.Time{}))
		require.Empty(t, f.server.Keys(t, f.keys.prefix+":*docs*"))
	},
	"the threshold opens it": func(t *testing.T, f *fixture) {
		c := f.trip()
		require.Equal(t, breaker.Open, c.State)
		require.Equal(t, 1, c.Openings)
		require.Equal(t, f.at(13*time.Second).UnixMicro(), c.RetryAt.UnixMicro())
		require.Equal(t, c, f.read(time.Time{}))
	},
	"a repeated report counts once": func(t *testing.T, f *fixture) {
		f.fail("a", 0, 1)
		require.Equal(t, 1, f.fail("a", 0, 1).Failures)
		opened := f.trip()
		require.Equal(t, opened, f.fail("c", 0, 3))
	},
	"a late success ends only the failures before it": func(t *testing.T, f *fixture) {
		f.fail("a", 0, 1)
		f.fail("b", 0, 3)
		require.Equal(t, 1, f.read(f.at(2*time.Second)).Failures)
		require.Equal(t, 1, f.fail("older", 0, 2).Failures)
		require.Zero(t, f.circuit(f.RecordSuccess(t.Context(), docs, 0, f.at(4*time.Second))).Failures)
	},
	"one claim wins the trial, once it is due": func(t *testing.T, f *fixture) {
		f.trip()
		_, early := f.claim("early", 12)
		require.False(t, early)
		var calls, winners atomic.Int64
		testkit.Concurrently(50, func() error {
			_, granted, err := f.ClaimTrial(t.Context(), docs, strconv.FormatInt(calls.Add(1), 10), f.at(13*time.Second), f.at(time.Minute))
			if granted {
				winners.Add(1)
			}
			return err
		})
		require.Equal(t, int64(1), winners.Load())
	},
	"a repeated claim is the same trial": func(t *testing.T, f *fixture) {
		f.trip()
		first, _ := f.claim("trial", 13)
		again, granted := f.claim("trial", 13)
		require.True(t, granted)
		require.Equal(t, first, again)
	},
	"a dead holder's lease expires, and its result is ignored": func(t *testing.T, f *fixture) {
		f.trip()
		dead, _ := f.claim("dead", 13)
		f.circuit(f.RenewTrial(t.Context(), docs, "dead", f.at(20*time.Second)))
		_, granted := f.claim("next", 19)
		require.False(t, granted)
		next, granted := f.claim("next", 20)
		require.True(t, granted)

		require.Equal(t, next, f.circuit(f.ReleaseTrial(t.Context(), docs, "dead")))
		require.Equal(t, next, f.fail("dead", dead.Generation, 21))
		require.Equal(t, breaker.HalfOpen, f.circuit(f.RecordSuccess(t.Context(), docs, dead.Generation, f.at(21*time.Second))).State)
		closed := f.circuit(f.RecordSuccess(t.Context(), docs, next.Generation, f.at(22*time.Second)))
		require.Equal(t, breaker.Closed, closed.State)
		require.Zero(t, closed.Openings)
	},
	"a released lease is free, and a failed trial opens it again": func(t *testing.T, f *fixture) {
		f.trip()
		f.claim("first", 13)
		f.circuit(f.ReleaseTrial(t.Context(), docs, "first"))
		trial, granted := f.claim("second", 13)
		require.True(t, granted)
		c := f.fail("second", trial.Generation, 14)
		require.Equal(t, breaker.Open, c.State)
		require.Equal(t, 2, c.Openings)
	},
	"a pause is never shortened, and holds back the trial": func(t *testing.T, f *fixture) {
		f.trip()
		f.circuit(f.PauseCalls(t.Context(), docs, f.at(time.Minute)))
		require.Equal(t, f.at(time.Minute).UnixMicro(), f.circuit(f.PauseCalls(t.Context(), docs, f.now)).PausedUntil.UnixMicro())
		_, granted := f.claim("trial", 59)
		require.False(t, granted)
	},
}
