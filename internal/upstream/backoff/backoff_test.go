package backoff_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/upstream/backoff"
	"example.com/breakwater/internal/upstream/state"
)

var export = subject("export")

func subject(tool string) backoff.Subject {
	return backoff.Subject{ID: backoff.IDOf("alice", "tools/call", tool), Record: state.Backoff{Caller: "alice", Method: "tools/call", Tool: tool}}
}

// instance has an upstream at which three failures in a row begin a backoff.
type instance struct {
	*layertest.Instance
	t *testing.T
}

func setUp(t *testing.T) instance {
	return instance{layertest.New(t, "docs {failure_threshold: 3}"), t}
}

func (in instance) another() instance     { return instance{in.Another(), in.t} }
func (in instance) table() *backoff.Table { return in.Upstream("docs").Backoffs }

func (in instance) fail(s backoff.Subject, times int) {
	for range times {
		in.table().Failed(in.t.Context(), s, in.Upstream("docs").Policy())
	}
}

func (in instance) wait(s backoff.Subject) time.Duration {
	return in.table().Admit(in.t.Context(), s.ID, in.Upstream("docs").Policy())
}

func TestBackoff(t *testing.T) {
	layertest.Run(t, "only failures in a row count", func(t *testing.T) {
		in := setUp(t)
		in.fail(export, 2)
		in.table().Succeeded(t.Context(), export.ID)
		require.True(t, in.table().IsEmpty())
		in.fail(export, 2)
		require.Zero(t, in.wait(export))
		in.fail(export, 1)
		require.Positive(t, in.wait(export))
		require.Zero(t, in.wait(subject("search")))
	})
	layertest.Run(t, "failures on all instances add up", func(t *testing.T) {
		a := setUp(t)
		b, c := a.another(), a.another()
		for _, in := range []instance{a, b, c} {
			in.fail(export, 1)
		}
		require.Positive(t, c.wait(export))
		require.Positive(t, a.another().wait(export))
	})
	layertest.Run(t, "the waits double up to a minute", func(t *testing.T) {
		in := setUp(t)
		in.fail(export, 3)
		for _, seconds := range []float64{1, 2, 4, 8, 16, 32, 60, 60} {
			wait := in.wait(export)
			require.InEpsilon(t, seconds, wait.Seconds(), 0.2)
			layertest.Advance(wait)
			require.Zero(t, in.wait(export), "one call is let through")
		}
	})
	layertest.Run(t, "one call in the fleet is the trial, and its success ends the backoff", func(t *testing.T) {
		a := setUp(t)
		a.fail(export, 3)
		b := a.another()
		layertest.Advance(a.wait(export))
		require.Zero(t, a.wait(export))
		require.Positive(t, b.wait(export))
		a.table().Succeeded(t.Context(), export.ID)
		require.Empty(t, a.Status("docs").Backoffs)
	})
}

func TestRecordsAreBoundedAndCheap(t *testing.T) {
	layertest.Run(t, "old failures are forgotten", func(t *testing.T) {
		in := setUp(t)
		in.fail(export, 2)
		in.fail(subject("search"), 1)
		layertest.Advance(state.RecentWindow)
		in.fail(export, 2)
		require.Zero(t, in.wait(export))
		require.Len(t, in.Status("docs").Backoffs, 1)
	})
	layertest.Run(t, "a new record displaces the latest of those that have failed least", func(t *testing.T) {
		in := setUp(t)
		for i := range backoff.MaxRecords + 1 {
			in.fail(subject(fmt.Sprint(i)), 1)
			layertest.Advance(time.Second)
		}
		require.Len(t, in.Status("docs").Backoffs, backoff.MaxRecords)
		require.NotContains(t, in.Status("docs").Backoffs, subject(fmt.Sprint(backoff.MaxRecords-1)).ID)
	})
	layertest.Run(t, "more failing calls than records still back off", func(t *testing.T) {
		in := setUp(t)
		for i := range 3 * 80 {
			in.fail(subject(fmt.Sprint(i%80)), 1)
			layertest.Advance(time.Millisecond)
		}
		for i := range backoff.MaxRecords - 1 {
			require.Positive(t, in.wait(subject(fmt.Sprint(i))), i)
		}
	})
	layertest.Run(t, "it works without the store", func(t *testing.T) {
		in := setUp(t)
		in.Store.Stop()
		in.fail(export, 3)
		require.Positive(t, in.wait(export))
		in.table().Succeeded(t.Context(), export.ID)
		require.Zero(t, in.wait(export))
	})
	layertest.Run(t, "calls that succeed, and calls that are refused, cost no round trip", func(t *testing.T) {
		in := setUp(t)
		in.fail(export, 3)
		require.Zero(t, in.Store.RoundTrips(func() {
			in.wait(export)
			in.fail(export, 10)
			in.table().Succeeded(t.Context(), subject("search").ID)
		}))
	})
}

func TestSuccessCountsOnlyForItsOwnNameAndAfterTheMark(t *testing.T) {
	var successes backoff.Successes
	name := backoff.Name{Caller: "alice", Method: "tools/call", Target: "export"}
	before := successes.Mark()
	require.False(t, successes.Since(name, before))
	successes.Add(name)
	require.True(t, successes.Since(name, before))
	require.False(t, successes.Since(name, successes.Mark()))
	require.False(t, successes.Since(backoff.Name{Caller: "bob", Method: "tools/call", Target: "export"}, before))
}
