package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// peakKiB returns a process's peak resident memory. It needs Linux.
func peakKiB(tb testing.TB, process *testkit.Process) float64 {
	tb.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID()))
	require.NoError(tb, err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	require.NoError(tb, err)
	return kib
}

// cost is the time and the memory that some work takes on a new gateway.
type cost struct{ seconds, kib float64 }

func costOf(b *testing.B, upstreamURL string, work func(instance)) cost {
	b.Helper()
	gateway := serveLikeProduction(b, redistest.Real(b).URL, upstreamURL)
	defer gateway.Kill()
	before, began := peakKiB(b, gateway.Process), time.Now()
	work(gateway)
	return cost{time.Since(began).Seconds(), peakKiB(b, gateway.Process) - before}
}

// BenchmarkHugeResult measures the memory that a result of 100 MiB takes.
func BenchmarkHugeResult(b *testing.B) {
	for _, form := range []string{"json", "sse"} {
		b.Run(form, func(b *testing.B) {
			c := costOf(b, startBenchServer(b, "upstream"), func(gateway instance) { loadSpec{clients: 1, tool: "102400-kib-" + form}.through(b, gateway).run(b, 0) })
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(c.kib/1024, "MiB")
			require.Less(b, c.kib/1024, 10.0)
		})
	}
}

// repeat runs f n times, 16 at once.
func repeat(n int64, f func()) {
	var begun atomic.Int64
	testkit.Concurrently(16, func() bool {
		for begun.Add(1) <= n {
			f()
		}
		return true
	})
}

// BenchmarkStreams measures the memory of an open stream, with its session and its connection to the upstream.
func BenchmarkStreams(b *testing.B) {
	const streams = 5000
	inEachEra(b, func(b *testing.B, modern bool) {
		c := costOf(b, startBenchServer(b, "upstream"), func(gateway instance) {
			client := mcptest.NewClient(b).With("Authorization", "Bearer "+benchKey)
			repeat(streams, func() {
				if modern {
					client.At(gateway.base+"/mcp/modern").Start("subscriptions/listen", `{"notifications":{}}`).Next()
				} else {
					client.At(gateway.base + "/mcp/legacy").Open(mcptest.Legacy).Listen().Next()
				}
			})
			time.Sleep(20 * time.Second) // so that the peak includes the periodic rechecks and keep-alives of each stream
			metrics := client.At(gateway.base+"/metrics").Do(http.MethodGet, "").Body
			require.Greater(b, metric(b, metrics, "process_open_fds"), 2.0*streams)
		})
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(c.kib/streams, "KiB/stream")
		require.Less(b, c.kib/streams, 100.0)
	})
}

// BenchmarkScaling compares the time and the memory of some work with those of ten times as much.
func BenchmarkScaling(b *testing.B) {
	upstreamURL := startBenchServer(b, "upstream")
	for name, measure := range map[string]func(b *testing.B, scale int) cost{
		"Sessions": func(b *testing.B, scale int) cost {
			return costOf(b, upstreamURL, func(gateway instance) {
				client := mcptest.NewClient(b, gateway.base+"/mcp/legacy").With("Authorization", "Bearer "+benchKey)
				repeat(int64(1000*scale), func() { client.Open(mcptest.Legacy).Call("echo").Result() })
			})
		},
		"RequestSize": func(b *testing.B, scale int) cost {
			var took []time.Duration
			c := costOf(b, upstreamURL, func(gateway instance) {
				_, took = loadSpec{clients: 1, padding: scale << 20}.through(b, gateway).run(b, turn)
			})
			return cost{median(took).Seconds(), c.kib}
		},
		"Upstreams": func(b *testing.B, scale int) cost {
			redis, config := redistest.Real(b), manyUpstreams(b, 100*scale, upstreamURL, "/mcp")
			tick := breakwater.start(b, []string{"BREAKWATER_REDIS_URL=" + redis.URL, "BREAKWATER_CONFIG=" + config}, "tick")
			require.Zero(b, tick.Wait())
			took := time.Since(tick.Started)
			gateway := awaitHealthy(b, serve(b, redis, config))
			defer gateway.Kill()
			return cost{took.Seconds(), peakKiB(b, gateway.Process)}
		},
	} {
		b.Run(name, func(b *testing.B) {
			var times, memories []float64
			for range 5 {
				once, tenfold := measure(b, 1), measure(b, 10)
				times, memories = append(times, tenfold.seconds/once.seconds), append(memories, tenfold.kib/once.kib)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(times), "times-as-long")
			b.ReportMetric(median(memories), "times-the-memory")
			const tenfold = 11.0 // with a tenth for noise
			require.LessOrEqual(b, median(times), tenfold)
			require.LessOrEqual(b, median(memories), tenfold)
		})
	}
}
