package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// acrossTheEras returns the load on /mcp for the upstream that is not of its client's era.
func (c loadSpec) acrossTheEras(tb testing.TB, gateway instance) *load {
	tb.Helper()
	c.clients, c.tool = 1, map[bool]string{true: "legacy__", false: "modern__"}[c.modern]+c.tool
	return c.at(tb, gateway.base+"/mcp")
}

var (
	largeRequest = loadSpec{tool: "echo", padding: 15 << 20}
	largeJSON    = loadSpec{tool: "61440-kib-json"}
	largeEvent   = loadSpec{tool: "61440-kib-sse"}
)

// BenchmarkPeakMemory measures the whole process while many large messages cross the eras at once.
func BenchmarkPeakMemory(b *testing.B) {
	for _, c := range []struct {
		name  string
		spec  loadSpec
		count int
	}{{"64Requests", largeRequest, 64}, {"256Requests", largeRequest, 256}, {"12JSONResults", largeJSON, 12}, {"12SSEResults", largeEvent, 12}, {"48SSEResults", largeEvent, 48}} {
		b.Run(c.name, func(b *testing.B) {
			inEachEra(b, func(b *testing.B, modern bool) {
				gateway := serveLikeProduction(b, redistest.Real(b).URL, startBenchServer(b, "upstream"))
				c.spec.modern = modern
				outcomes := c.spec.acrossTheEras(b, gateway).volley(b, c.count)
				peak := peakKiB(b, gateway.Process) / 1024
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(peak, "MiB")
				b.ReportMetric(float64(outcomes["ok"]), "answered")
				require.Equal(b, c.count, outcomes["ok"]+outcomes["overloaded max_buffered"], outcomes)
				require.Less(b, peak, 700.0)
			})
		})
	}
}

// BenchmarkLargeRequest measures the memory that one request takes across the eras, as a multiple of its size.
func BenchmarkLargeRequest(b *testing.B) {
	inEachEra(b, func(b *testing.B, modern bool) {
		spec := largeRequest
		spec.modern = modern
		c := costOf(b, startBenchServer(b, "upstream"), func(gateway instance) {
			require.Equal(b, map[string]int{"ok": 1}, spec.acrossTheEras(b, gateway).volley(b, 1))
		})
		times := c.kib * 1024 / float64(spec.padding)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(times, "times-its-size")
		require.LessOrEqual(b, times, 3.0)
	})
}

// serveMany starts a gateway whose upstreams each have 50 tools, and have been listed.
func serveMany(b *testing.B, upstreams int) instance {
	b.Helper()
	config := []byte("defaults: {health_check_interval: 0, url: '" + startBenchServer(b, "upstream") + "/fifty-tools'}\nmcpServers:\n")
	for i := range upstreams {
		config = fmt.Appendf(config, "  u%d:\n", i)
	}
	redis := redistest.Real(b)
	require.Zero(b, breakwater.start(b, []string{"BREAKWATER_REDIS_URL=" + redis.URL, "BREAKWATER_CONFIG=" + string(config)}, "tick").Wait())
	return awaitHealthy(b, serve(b, redis, string(config)))
}

// BenchmarkConcurrentListings compares the peak memory for 20 listings of 50,000 tools at once with that for one, each on a new instance.
func BenchmarkConcurrentListings(b *testing.B) {
	const body = `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`
	peakFor := func(listings int) float64 {
		gateway := serveMany(b, 1000)
		defer gateway.Kill()
		for _, size := range testkit.Concurrently(listings, func() int64 {
			req, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, gateway.base+"/mcp", strings.NewReader(body))
			req.Header = http.Header{"Mcp-Protocol-Version": {mcptest.Modern}, "Mcp-Method": {"tools/list"}}
			res, err := http.DefaultClient.Do(req)
			if err != nil {
				return 0
			}
			defer res.Body.Close()
			size, _ := io.Copy(io.Discard, res.Body)
			return size
		}) {
			require.Greater(b, size, int64(50_000*400))
		}
		return peakKiB(b, gateway.Process) / 1024
	}
	one, twenty := peakFor(1), peakFor(20)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(one, "MiB-for-one")
	b.ReportMetric(twenty-one, "MiB-more-for-20")
	require.Less(b, twenty-one, 200.0)
}

// cpuSeconds returns the time that a process has spent on a CPU. It needs Linux.
func cpuSeconds(b *testing.B, process *testkit.Process) (seconds float64) {
	b.Helper()
	dir := fmt.Sprintf("/proc/%d/task/", process.PID())
	threads, err := os.ReadDir(dir)
	require.NoError(b, err)
	for _, thread := range threads {
		stat, _ := os.ReadFile(dir + thread.Name() + "/schedstat") // a thread may have ended
		first, _, _ := strings.Cut(string(stat), " ")
		nanoseconds, _ := strconv.ParseFloat(first, 64)
		seconds += nanoseconds / 1e9
	}
	return seconds
}

// BenchmarkIdleStreams compares the CPU of two instances with 500 idle streams on /mcp each: one with 1,000 upstreams, and one with 10.
func BenchmarkIdleStreams(b *testing.B) {
	const streams, span = 500, time.Minute
	gateways := [2]instance{serveMany(b, 10), serveMany(b, 1000)}
	percentOfACore := func() (percent [2]float64) {
		before := [2]float64{cpuSeconds(b, gateways[0].Process), cpuSeconds(b, gateways[1].Process)}
		time.Sleep(span)
		for i, gateway := range gateways {
			percent[i] = (cpuSeconds(b, gateway.Process) - before[i]) / span.Seconds() * 100
		}
		return percent
	}
	without := percentOfACore()
	ctx, closeStreams := context.WithCancel(b.Context())
	defer closeStreams()
	for _, gateway := range gateways {
		client := mcptest.NewClient(b, gateway.base+"/mcp")
		repeat(streams, func() { // mcptest's own streams would time out
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, gateway.base+"/mcp", nil)
			req.Header.Set("Mcp-Session-Id", client.Open(mcptest.Legacy).Session)
			_, err := http.DefaultClient.Do(req) //nolint:bodyclose // closeStreams ends it
			assert.NoError(b, err)
		})
	}
	time.Sleep(5 * time.Second)
	with := percentOfACore()
	require.Greater(b, metric(b, mcptest.NewClient(b, gateways[1].base+"/metrics").Do(http.MethodGet, "").Body, "process_open_fds"), 1.0*streams)
	ratio := (with[1] - without[1]) / (with[0] - without[0])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(with[0], "%-of-a-core-at-10")
	b.ReportMetric(with[1], "%-of-a-core-at-1000")
	b.ReportMetric(with[1]/with[0], "ratio-of-the-processes")
	b.ReportMetric(ratio, "ratio-of-the-streams")
	require.LessOrEqual(b, ratio, 1.5)
}
