package statestore

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/operator/callhistory"
	"example.com/breakwater/internal/operator/traffic"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/state"
)

var historyContract = map[string]func(*testing.T, *fixture){
	"traffic is counted by upstream and by tool": testTrafficCounts, "calls are numbered, trimmed and replaced": testCallHistory, "an audit entry is stored once": testAuditTrail,
	"a start that has failed is taken back": testUndoneStart,
}

func testTrafficCounts(t *testing.T, f *fixture) {
	s := f.Store
	now := time.Now()
	tally := traffic.Tally{
		{Minute: minuteOf(now), Result: traffic.Fine}:                                                               1,
		{Minute: minuteOf(now), Upstream: "docs", Tool: "a b", Result: traffic.Failed, Bucket: 3}:                   2,
		{Minute: minuteOf(now), Upstream: "docs", Tool: "a b", Result: traffic.ToolError, Rescue: call.FailingOver}: 4,
	}
	for i := range maxToolFields + 20 {
		tally[traffic.Cell{Minute: minuteOf(now), Upstream: "wiki", Tool: fmt.Sprint(i), Result: traffic.Fine}] = 1
	}
	batch := s.Batch()
	batch.AddCountsAndCalls(tally, callhistory.Batch{}, func(err error) { require.NoError(t, err) })
	batch.AddMinute(traffic.Minute{Start: now, Counts: traffic.Counts{Calls: [traffic.Buckets]int64{3}}})
	batch.Send(t.Context())
	report := func(upstream string) traffic.Report {
		minutes, err := s.MinutesOf(t.Context(), upstream, now)
		require.NoError(t, err)
		return traffic.ReportOf(minutes)
	}
	all, problems := report(""), traffic.Problems{Errors: 2, ToolErrors: 4}
	require.Equal(t, []int64{maxToolFields + 30, 4}, []int64{all.Minutes[traffic.Window-1].Calls, all.Saved[call.FailingOver]})
	require.Equal(t, problems, all.Total.Problems)
	require.Equal(t, map[string]traffic.Problems{"docs": problems}, all.Upstreams)
	require.Equal(t, []traffic.Tool{{Name: "a b", Summary: traffic.Summary{Calls: 6, Problems: problems, P50: 0.7, P95: 7.3}}}, report("docs").Tools)
	busiest := report("wiki").Tools[0]
	require.Equal(t, traffic.OtherTools+" 20", fmt.Sprint(busiest.Name, " ", busiest.Calls))
}

func testCallHistory(t *testing.T, f *fixture) {
	s := f.Store
	appendLine := func(id, text string, replaces ...int64) int64 {
		last, err := s.AppendCalls(t.Context(), callhistory.Batch{ID: id, At: time.UnixMicro(7), Limit: 6, Chunks: []callhistory.Chunk{{Slots: 2, Text: text}}, Replaces: replaces, Dropped: 1})
		require.NoError(t, err)
		return last
	}
	appendLine("1", "too old")
	appendLine("2", "other")
	begun := appendLine("3", "to be replaced")
	for range 2 {
		appendLine("4", "to keep", begun)
	}
	found, err := s.ReadCalls(t.Context(), callhistory.Window{High: 99, Size: 99, Needles: []string{"to"}})
	require.NoError(t, err)
	require.Equal(t, callhistory.Found{Chunks: []callhistory.Chunk{{Last: 8, Slots: 2, Text: "to keep"}}, Newest: 8, Dropped: 4, Oldest: time.UnixMicro(7)}, found)
}

func testUndoneStart(t *testing.T, f *fixture) {
	write := func(id string, kind callhistory.Kind) int64 {
		batch := callhistory.Batch{ID: id, Kind: kind, At: f.now, Limit: 9}
		if kind == callhistory.Start {
			batch.Chunks = []callhistory.Chunk{{Slots: 1, Text: id}}
		}
		last, err := f.AppendCalls(t.Context(), batch)
		require.NoError(t, err)
		return last
	}
	require.Equal(t, []int64{1, 1}, []int64{write("kept", callhistory.Start), write("kept", callhistory.Start)})
	write("stored", callhistory.Start)
	write("stored", callhistory.Undo)
	write("late", callhistory.Undo)
	write("late", callhistory.Start)
	found, err := f.ReadCalls(t.Context(), callhistory.Window{High: 9, Size: 9})
	require.NoError(t, err)
	require.Equal(t, []callhistory.Chunk{{Last: 1, Slots: 1, Text: "kept"}}, found.Chunks)
}

func testAuditTrail(t *testing.T, f *fixture) {
	s := f.Store
	for _, id := range []string{"a", "a", "b"} {
		require.NoError(t, s.AppendAudit(t.Context(), audit.Entry{ID: id, Actor: id}))
	}
	entries, err := s.Audit(t.Context(), state.Range{Limit: 9})
	require.NoError(t, err)
	require.Len(t, entries, 2)
	require.Equal(t, "b", entries[0].Actor)
}
