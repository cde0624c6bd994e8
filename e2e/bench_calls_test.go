package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// equipped returns a gateway as it would be run: with a caller's key, and a line for each call in a log file.
// Its upstreams are "legacy" and "modern".
func equipped(b *testing.B, redisURL, peer string) instance {
	b.Helper()
	address := nettest.Reserve(b)
	config := fmt.Sprintf("callers: {bench: {key: %s}}\nmcpServers: {legacy: {url: %q}, modern: {url: %q}}", benchKey, peer, peer+"/modern")
	process := testkit.Start(b, []string{"BREAKWATER_ADDR=" + address, "BREAKWATER_REDIS_URL=" + redisURL, "BREAKWATER_CONFIG=" + config},
		"sh", "-c", `exec "$0" serve 2>"$1"`, breakwater.path(b), filepath.Join(b.TempDir(), "log"))
	nettest.Await(b, address)
	return awaitHealthy(b, instance{process, "http://" + address})
}

func (c calls) through(b *testing.B, gateway instance) *load {
	b.Helper()
	return c.at(b, gateway.base+map[bool]string{false: "/mcp/legacy", true: "/mcp/modern"}[c.modern])
}

// besideProxy returns the same load for a plain proxy and for the gateway.
func (c calls) besideProxy(b *testing.B) (proxy, gateway *load) {
	b.Helper()
	peer := startPeer(b, "upstream")
	return c.at(b, startPeer(b, "proxy", peer)+"/mcp"), c.through(b, equipped(b, redistest.Real(b).URL, peer))
}

func inEachEra(b *testing.B, run func(b *testing.B, modern bool)) {
	b.Helper()
	b.Run("Legacy", func(b *testing.B) { run(b, false) })
	b.Run("Modern", func(b *testing.B) { run(b, true) })
}

// BenchmarkCalls compares small calls per second.
func BenchmarkCalls(b *testing.B) {
	inEachEra(b, func(b *testing.B, modern bool) {
		proxy, gateway := calls{modern: modern}.besideProxy(b)
		require.GreaterOrEqual(b, compare(b, proxy.rate(b), gateway.rate(b)), 0.85)
	})
}

// BenchmarkLargeResults compares calls per second for results of 1 MiB, and for those just small enough to be held whole.
func BenchmarkLargeResults(b *testing.B) {
	for _, tool := range []string{"1024-kib-json", "1024-kib-sse", "1000-kib-json"} {
		b.Run(tool, func(b *testing.B) {
			proxy, gateway := calls{tool: tool}.besideProxy(b)
			require.GreaterOrEqual(b, compare(b, proxy.rate(b), gateway.rate(b)), 0.85)
		})
	}
}

// BenchmarkLatency compares one client's median, in microseconds.
func BenchmarkLatency(b *testing.B) {
	middle := func(b *testing.B, l *load) func() float64 {
		return func() float64 {
			_, latencies := l.run(b, turn)
			return float64(median(latencies)) / float64(time.Microsecond)
		}
	}
	inEachEra(b, func(b *testing.B, modern bool) {
		proxy, gateway := calls{clients: 1, modern: modern}.besideProxy(b)
		require.LessOrEqual(b, compare(b, middle(b, proxy), middle(b, gateway)), 1.25)
	})
}

// BenchmarkStore counts the round trips under the load of BenchmarkCalls.
func BenchmarkStore(b *testing.B) {
	inEachEra(b, func(b *testing.B, modern bool) {
		link, url := redistest.Real(b).Behind(b)
		gateway := equipped(b, url, startPeer(b, "upstream"))
		load := calls{modern: modern}.through(b, gateway)
		before := link.RoundTrips()
		_, latencies := load.run(b, 5*time.Second)
		trips := float64(link.RoundTrips()-before) / float64(len(latencies))
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(trips, "trips/call")
		require.LessOrEqual(b, trips, 0.1)
		require.Contains(b, mcptest.NewClient(b, gateway.base+"/metrics").Do(http.MethodGet, "").Body, fmt.Sprintf(`"} %d`, len(latencies)), "each call is counted")
	})
}

// BenchmarkStoreCost spreads the calls over 1,000 upstreams, so that few can share a reading, and measures what Redis spends on a round trip.
func BenchmarkStoreCost(b *testing.B) {
	const upstreams = 1000
	redis, config := redistest.Real(b), []byte("defaults: {health_check_interval: 0, url: '"+startPeer(b, "upstream")+"/modern'}\nmcpServers:\n")
	for i := range upstreams {
		config = fmt.Appendf(config, "  u%d:\n", i)
	}
	link, url := redis.Behind(b)
	gateway := awaitHealthy(b, serve(b, redis, string(config), "BREAKWATER_REDIS_URL="+url))
	busy := func() (seconds float64) {
		for _, used := range regexp.MustCompile(`used_cpu_(?:sys|user):(\S+)`).FindAllStringSubmatch(redis.Client.Info(b.Context(), "cpu").Val(), -1) {
			part, _ := strconv.ParseFloat(used[1], 64)
			seconds += part
		}
		return seconds
	}
	tripsBefore, busyBefore := link.RoundTrips(), busy()
	rate, latencies := calls{modern: true}.at(b, gateway.base+"/mcp/u0").spread(upstreams).run(b, 10*time.Second)
	trips := float64(link.RoundTrips() - tripsBefore)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rate, "calls/s")
	b.ReportMetric(trips/float64(len(latencies)), "trips/call")
	b.ReportMetric((busy()-busyBefore)/trips*1e6, "redis-µs/trip")
	require.LessOrEqual(b, trips/float64(len(latencies)), 1.1, "a call makes one, and little else does")
}
