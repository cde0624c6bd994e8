package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// serveLikeProduction starts a gateway that checks a caller's key, and logs each call to a file.
// Its upstreams are "legacy" and "modern".
func serveLikeProduction(b *testing.B, redisURL, upstreamURL string, moreConfig ...string) instance {
	b.Helper()
	address := nettest.Reserve(b)
	config := fmt.Sprintf("callers: {bench: {key: %s}}\nmcpServers: {legacy: {url: %q}, modern: {url: %q}}\n", benchKey, upstreamURL, upstreamURL+"/modern") +
		strings.Join(moreConfig, "\n")
	process := testkit.Start(b, []string{"BREAKWATER_ADDR=" + address, "BREAKWATER_REDIS_URL=" + redisURL, "BREAKWATER_CONFIG=" + config},
		"sh", "-c", `exec "$0" serve 2>"$1"`, breakwater.path(b), filepath.Join(b.TempDir(), "log"))
	nettest.Await(b, address)
	return awaitHealthy(b, instance{process, "http://" + address})
}

// through returns the load for the upstream of its era, on a gateway from serveLikeProduction.
func (c loadSpec) through(b *testing.B, gateway instance) *load {
	b.Helper()
	if c.modern {
		return c.at(b, gateway.base+"/mcp/modern")
	}
	return c.at(b, gateway.base+"/mcp/legacy")
}

// forProxyAndGateway returns the same load for a plain proxy and for the gateway.
func (c loadSpec) forProxyAndGateway(b *testing.B) (proxy, gateway *load) {
	b.Helper()
	upstreamURL := startBenchServer(b, "upstream")
	return c.at(b, startBenchServer(b, "proxy", upstreamURL)+"/mcp"), c.through(b, serveLikeProduction(b, redistest.Real(b).URL, upstreamURL))
}

func inEachEra(b *testing.B, run func(b *testing.B, modern bool)) {
	b.Helper()
	b.Run("Legacy", func(b *testing.B) { run(b, false) })
	b.Run("Modern", func(b *testing.B) { run(b, true) })
}

// BenchmarkCalls compares small calls per second.
func BenchmarkCalls(b *testing.B) {
	inEachEra(b, func(b *testing.B, modern bool) {
		proxy, gateway := loadSpec{modern: modern}.forProxyAndGateway(b)
		require.GreaterOrEqual(b, compare(b, proxy.rate(b), gateway.rate(b)), 0.9)
	})
}

// BenchmarkLargeResults compares calls per second for results of 1 MiB, and for results just small enough to be buffered whole.
func BenchmarkLargeResults(b *testing.B) {
	for _, tool := range []string{"1024-kib-json", "1024-kib-sse", "1000-kib-json"} {
		b.Run(tool, func(b *testing.B) {
			proxy, gateway := loadSpec{tool: tool}.forProxyAndGateway(b)
			require.GreaterOrEqual(b, compare(b, proxy.rate(b), gateway.rate(b)), 0.85)
		})
	}
}

// BenchmarkSizedResults is BenchmarkLargeResults for a few clients that size their buffer by Content-Length.
func BenchmarkSizedResults(b *testing.B) {
	for _, tool := range []string{"1024-kib-json", "8192-kib-json"} {
		b.Run(tool, func(b *testing.B) {
			proxy, gateway := loadSpec{clients: 4, tool: tool, keepsResults: true}.forProxyAndGateway(b)
			require.GreaterOrEqual(b, compare(b, proxy.rate(b), gateway.rate(b)), 0.9)
		})
	}
}

// BenchmarkLatency compares one client's median latency, in microseconds.
func BenchmarkLatency(b *testing.B) {
	inEachEra(b, func(b *testing.B, modern bool) {
		proxy, gateway := loadSpec{clients: 1, modern: modern}.forProxyAndGateway(b)
		require.LessOrEqual(b, compare(b, proxy.medianLatency(b), gateway.medianLatency(b)), 1.25)
	})
}

// BenchmarkStore counts the round trips under the load of BenchmarkCalls, and the gateway's CPU time.
func BenchmarkStore(b *testing.B) {
	inEachEra(b, func(b *testing.B, modern bool) {
		redisProxy, url := redistest.Real(b).BehindProxy(b)
		gateway := serveLikeProduction(b, url, startBenchServer(b, "upstream"))
		load := loadSpec{modern: modern}.through(b, gateway)
		before, cpuBefore := redisProxy.RoundTrips(), cpuSeconds(b, gateway.Process)
		_, latencies := load.run(b, 5*time.Second)
		trips := float64(redisProxy.RoundTrips()-before) / float64(len(latencies))
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(trips, "trips/call")
		b.ReportMetric((cpuSeconds(b, gateway.Process)-cpuBefore)/float64(len(latencies))*1e6, "gateway-µs/call")
		require.LessOrEqual(b, trips, 0.1)
		require.Contains(b, mcptest.NewClient(b, gateway.base+"/metrics").Do(http.MethodGet, "").Body, fmt.Sprintf(`"} %d`, len(latencies)), "each call is counted")
	})
}
