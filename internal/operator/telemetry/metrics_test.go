package telemetry

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/fleet/concurrency"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

func scrape(t *testing.T, usage Capacity, calls ...call.Report) string {
	m := NewMetrics(func(context.Context) health.Report { return health.Report{} }, func() Capacity { return usage })
	for _, c := range calls {
		m.Count(c)
	}
	res := httptest.NewRecorder()
	m.ServeHTTP(res, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	require.Equal(t, http.StatusOK, res.Code)
	return res.Body.String()
}

func TestClientCannotChooseALabel(t *testing.T) {
	text := scrape(t, Capacity{}, call.Report{Upstream: "docs", Method: "made/up", Tool: "made-up", Caller: "made-up", Outcome: call.OutcomeOK})
	require.Contains(t, text, `breakwater_calls_total{method="other",outcome="ok",upstream="docs"} 1`)
	require.NotRegexp(t, "made.up", text)
}

func TestSubscriptionHasNoDuration(t *testing.T) {
	text := scrape(t, Capacity{}, call.Report{Upstream: "docs", Method: wire.Listen, Took: time.Hour}, call.Report{Upstream: "docs", Method: wire.CallTool, Took: time.Second})
	require.Contains(t, text, `breakwater_call_duration_seconds_sum{upstream="docs"} 1`+"\n")
}

func TestEachLimitIsShown(t *testing.T) {
	text := scrape(t, Capacity{
		Held: map[string]int{"docs": 1}, Concurrency: map[string]Concurrency{"docs": {concurrency.Load{Holding: 2, Waiting: 3}, 4}},
		Descriptors: map[string]int{"docs": 5}, DescriptorLimit: 6, Memory: memory.Usage{Limit: 7, Used: 8, Waiting: 9}, StoreQueue: 10, EvictedSessions: 11,
	}, call.Report{Upstream: "docs", Limit: call.LimitConcurrency, Queued: 12 * time.Second})
	for _, line := range []string{
		`waiting_calls{upstream="docs"} 1`, `concurrency_used{upstream="docs"} 2`, `queued_calls{upstream="docs"} 3`, `concurrency_limit{upstream="docs"} 4`,
		`descriptors_used{upstream="docs"} 5`, "descriptors_limit 6", "buffered_limit_bytes 7", "buffered_bytes 8", "buffered_waiting 9", "store_waiting 10",
		"sessions_evicted_total 11", `queue_duration_seconds_sum{upstream="docs"} 12`, `overloaded_total{limit="max_concurrency",upstream="docs"} 1`,
	} {
		require.Contains(t, text, "\nbreakwater_"+line+"\n")
	}
}
