package callhistory_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/operator/callhistory"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/statestore"
)

func TestMain(m *testing.M) { testkit.SeededMain(m) }

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// history is one store, which counts its reads.
type history struct {
	*statestore.Store
	settings config.History
	keys     secret.Keyring
	reads    int
}

func newHistory(t *testing.T, redis *redistest.Server, limit int) *history {
	store, err := statestore.Open(t.Context(), statestore.Options{URL: redis.URL, Prefix: secret.NewKey()[:8], Log: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	keys, err := secret.Parse(secret.NewKey())
	require.NoError(t, err)
	return &history{Store: store, settings: config.History{Limit: limit}, keys: keys}
}

func (h *history) ReadCalls(ctx context.Context, w callhistory.Window) (callhistory.Found, error) {
	h.reads++
	return h.Store.ReadCalls(ctx, w)
}

func (h *history) newRecorder() *callhistory.Recorder {
	r := &callhistory.Recorder{Store: h, Keys: h.keys, Now: func() time.Time { return noon }}
	r.Apply(h.settings)
	return r
}

func (h *history) flush(t require.TestingT, r *callhistory.Recorder, now time.Time) {
	for batch, done := r.Take(now); batch.ID != ""; batch, done = r.Take(now) {
		_, err := h.AppendCalls(context.Background(), batch)
		require.NoError(t, err)
		done(nil)
	}
}

func (h *history) page(t require.TestingT, q callhistory.Query) callhistory.Page {
	page, err := (&callhistory.Reader{Store: h, Keys: h.keys, Settings: func() *config.History { return &h.settings }}).Page(context.Background(), q)
	require.NoError(t, err)
	return page
}

// tools returns the tool of each call on all pages.
func (h *history) tools(t require.TestingT, q callhistory.Query) (tools []string) {
	for {
		page := h.page(t, q)
		for _, c := range page.Calls {
			tools = append(tools, c.Tool)
		}
		if page.Next == "" || page.Next == q.Cursor {
			return tools
		}
		q.Cursor = page.Next
	}
}

func toolCall(tool string, outcome call.Outcome) *call.Report {
	return &call.Report{Caller: "ana", Upstream: "docs", Method: wire.CallTool, Tool: tool, Outcome: outcome}
}

func TestPagesHoldEachCallOnceAndInOrderHoweverInstancesWrite(t *testing.T) {
	redis := redistest.Start(t)
	rapid.Check(t, func(r *rapid.T) {
		h, now := newHistory(t, redis, 100_000), noon
		instances := []*callhistory.Recorder{h.newRecorder(), h.newRecorder(), h.newRecorder()}
		var all, failed []string
		for range rapid.IntRange(0, 12).Draw(r, "rounds") {
			instance := rapid.SampledFrom(instances).Draw(r, "instance")
			for range rapid.SampledFrom([]int{1, 3, 150}).Draw(r, "calls") {
				now = now.Add(time.Millisecond)
				report := toolCall(fmt.Sprint(len(all)), call.OutcomeOK)
				all = append(all, report.Tool)
				if len(all)%7 == 0 {
					report.Outcome, report.Error, failed = call.OutcomeToolError, strings.Repeat("long ", 99), append(failed, report.Tool)
				}
				instance.Add(now, report)
			}
			if rapid.Bool().Draw(r, "flush") {
				h.flush(r, instance, now)
			}
		}
		for _, instance := range instances {
			h.flush(r, instance, now)
		}
		limit := rapid.SampledFrom([]int{20, 101, 1000}).Draw(r, "limit")
		require.ElementsMatch(r, all, h.tools(r, callhistory.Query{Limit: limit, OldestFirst: true}))
		slices.Reverse(all)
		slices.Reverse(failed)
		require.Equal(r, all, h.tools(r, callhistory.Query{Limit: limit}))
		require.Equal(r, failed, h.tools(r, callhistory.Query{Limit: limit / 10, Filter: callhistory.Filter{Outcome: callhistory.NotOK}}))
	})
}

func TestRecordKeepsItsFieldsApartAndSealsItsTexts(t *testing.T) {
	redis := redistest.Start(t)
	h := newHistory(t, redis, 100)
	r := h.newRecorder()
	r.Add(noon, &call.Report{
		Caller: "https://login.example#1", Email: "ana@example.com", Upstream: "docs", Method: wire.CallTool, Tool: "a\tb\n+\tforged",
		Params: `{"_meta":{"io.modelcontextprotocol/clientInfo":{"name":"Editor"}}}`, Outcome: call.OutcomeToolError, Cause: "HTTP 502",
		Error: "hush" + strings.Repeat("é", 500), Arguments: `{"pin":"hush"}`, Took: 2500 * time.Microsecond, Waited: time.Millisecond, Queued: time.Millisecond,
	})
	r.Add(noon, &call.Report{Method: wire.Ping, Outcome: call.OutcomeOK})
	h.flush(t, r, noon)
	require.NotContains(t, redis.Dump(t), "hush")

	page := h.page(t, callhistory.Query{Limit: 10, Filter: callhistory.Filter{Caller: "ana@example.com"}})
	require.Equal(t, []callhistory.Call{{
		ID: 2, Time: noon, Caller: "https://login.example#1", Email: "ana@example.com", Client: "Editor", Upstream: "docs", Method: wire.CallTool, Tool: "a b + forged",
		Outcome: call.OutcomeToolError, Cause: "HTTP 502", DurationMS: 2.5, WaitedMS: 2, SavedBy: call.Waiting, Error: "hush" + strings.Repeat("é", 148) + "…", Arguments: `{"pin":"hush"}`,
	}}, page.Calls)
	require.NotContains(t, fmt.Sprint(page.WithoutTexts()), "hush")
	require.Empty(t, h.tools(t, callhistory.Query{Limit: 10, Filter: callhistory.Filter{Tool: "docs"}}), "the text is in another field")
	require.Empty(t, h.tools(t, callhistory.Query{Limit: 10, Filter: callhistory.Filter{Since: noon.Add(time.Second)}}))
}

func TestFullHistoryKeepsTheNewestAndIsSearchedInBoundedRoundTrips(t *testing.T) {
	const limit = 100_000
	h := newHistory(t, redistest.Start(t), limit)
	r := h.newRecorder()
	for i := range limit + 5000 {
		r.Add(noon, toolCall(map[int]string{4999: "gone", 5000: "oldest"}[i], call.OutcomeOK))
		if r.Due(noon) {
			h.flush(t, r, noon)
		}
	}
	require.Equal(t, []string{"oldest"}, h.tools(t, callhistory.Query{Limit: 100, Filter: callhistory.Filter{Tool: "oldest"}}))
	require.LessOrEqual(t, h.reads, callhistory.MaxRoundTrips)
	require.Empty(t, h.tools(t, callhistory.Query{Limit: 100, Filter: callhistory.Filter{Tool: "gone"}}))
	require.Equal(t, "oldest", h.page(t, callhistory.Query{Limit: 1, OldestFirst: true}).Calls[0].Tool)
	h.reads = 0
	require.Len(t, h.page(t, callhistory.Query{Limit: 100}).Calls, 100)
	require.Equal(t, 1, h.reads)
}

func TestSuccessesAreDroppedFirstAndCounted(t *testing.T) {
	const successes, failures = 25_000, 3000
	h := newHistory(t, redistest.Start(t), 100_000)
	r := h.newRecorder()
	for range successes {
		r.Add(noon, toolCall("fine", call.OutcomeOK))
	}
	for range failures {
		r.Add(noon, toolCall("broken", call.OutcomeRefused))
	}
	h.flush(t, r, noon)
	count := func(tool string) int {
		return len(h.tools(t, callhistory.Query{Limit: 1000, OldestFirst: true, Filter: callhistory.Filter{Tool: tool}}))
	}
	require.Equal(t, failures, count("broken"))
	require.Positive(t, r.Dropped())
	require.Equal(t, successes, count("fine")+int(r.Dropped()))
	require.Equal(t, r.Dropped(), h.page(t, callhistory.Query{Limit: 1}).Dropped)
}

func TestWriteWhoseReplyIsLostIsStoredOnce(t *testing.T) {
	h := newHistory(t, redistest.Start(t), 100)
	r := h.newRecorder()
	r.Add(noon, toolCall("once", call.OutcomeOK))
	batch, done := r.Take(noon)
	_, err := h.AppendCalls(t.Context(), batch)
	require.NoError(t, err)
	done(errors.New("the reply is lost"))
	require.False(t, r.Due(noon))
	require.True(t, r.Due(noon.Add(time.Second)))
	h.flush(t, r, noon)
	require.Equal(t, []string{"once"}, h.tools(t, callhistory.Query{Limit: 10}))
}

func TestHistoryStartsAgainIfItsTotalsAreEvicted(t *testing.T) {
	redis := redistest.Start(t)
	h := newHistory(t, redis, 100)
	r := h.newRecorder()
	for _, tool := range []string{"first", "second"} {
		r.Add(noon, toolCall(tool, call.OutcomeOK))
	}
	h.flush(t, r, noon)
	following := h.page(t, callhistory.Query{Limit: 1}).Newest
	require.NoError(t, redis.Client.Del(t.Context(), redis.Keys(t, "*:totals")...).Err())
	r.Add(noon, toolCall("third", call.OutcomeOK))
	h.flush(t, r, noon)
	require.Equal(t, []string{"third"}, h.tools(t, callhistory.Query{Limit: 10, OldestFirst: true, Cursor: following}))
}
