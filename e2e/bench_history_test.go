package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
)

// BenchmarkHistoryCalls compares small calls with the history on and off. The difference is small, so it takes more turns than the others.
func BenchmarkHistoryCalls(b *testing.B) {
	inEachEra(b, func(b *testing.B, modern bool) {
		upstreamURL, spec := startBenchServer(b, "upstream"), loadSpec{modern: modern}
		off, on := serveLikeProduction(b, redistest.Real(b).URL, upstreamURL, "history: {limit: 0}"), serveLikeProduction(b, redistest.Real(b).URL, upstreamURL)
		require.GreaterOrEqual(b, compareIn(b, 3*turns, spec.through(b, off).rate(b), spec.through(b, on).rate(b)), 0.97)
		require.Zero(b, admin(b, on.base).OK("GET /admin/calls?limit=1").Get("dropped").Int())
	})
}

// BenchmarkFullHistory fills a history beyond its limit, and reports its size in Redis, and the round trips for a page.
func BenchmarkFullHistory(b *testing.B) {
	const limit, slotSize = 100_000, 512
	redis, upstreamURL := redistest.Real(b), startBenchServer(b, "upstream")
	writer := serveLikeProduction(b, redis.URL, upstreamURL)
	fill := func(spec loadSpec, name string) {
		newest := func() int64 { return admin(b, writer.base).OK("GET /admin/calls?limit=1").Get("newest").Int() }
		for calls, until := spec.through(b, writer), newest()+limit; newest() < until; {
			calls.run(b, time.Second)
		}
		size := redis.Client.MemoryUsage(b.Context(), "bw:{traffic}:calls", 0).Val()
		b.ReportMetric(float64(size)/1e6, "MB-"+name)
		require.Less(b, size, int64(1.2*limit*slotSize))
	}
	fill(loadSpec{modern: true, tool: strings.Repeat("long", 99), expected: `"jsonrpc"`}, "long-names")
	fill(loadSpec{modern: true}, "usual")
	writer.Kill()

	redisProxy, url := redis.BehindProxy(b)
	reader := serve(b, redis, docsAt(upstreamURL), "BREAKWATER_REDIS_URL="+url, noScheduler)
	for name, query := range map[string]string{"latest": "", "none-matches": "tool=absent", "all-are-fetched": "caller=echo"} {
		page := func() *mcptest.Reply { return admin(b, reader.base).OK("GET /admin/calls?" + query) }
		page() // this may load the script
		before, began := redisProxy.RoundTrips(), time.Now()
		reply := page()
		b.ReportMetric(float64(redisProxy.RoundTrips()-before), "trips-"+name)
		b.ReportMetric(time.Since(began).Seconds()*1000, "ms-"+name)
		require.LessOrEqual(b, redisProxy.RoundTrips()-before, 22)
		require.Equal(b, query == "", reply.Get("next").Exists(), "a search goes through the whole history")
	}
	b.ReportMetric(0, "ns/op")
}
