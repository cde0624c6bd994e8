package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// manyUpstreams writes a config of n upstreams on one server. Every tenth upstream is at tenthPath, and the others at /mcp.
func manyUpstreams(b *testing.B, n int, upstreamURL, tenthPath string) (file string) {
	b.Helper()
	var config strings.Builder
	config.WriteString("mcpServers:\n")
	for i := range n {
		path := "/mcp"
		if i%10 == 0 {
			path = tenthPath
		}
		fmt.Fprintf(&config, "  u%d: {url: %s%s}\n", i, upstreamURL, path)
	}
	file = filepath.Join(b.TempDir(), "mcp.yaml")
	require.NoError(b, os.WriteFile(file, []byte(config.String()), 0o600))
	return file
}

func getHealth(b *testing.B, gateway instance) gjson.Result {
	b.Helper()
	return mcptest.NewClient(b, gateway.base+"/health").Do(http.MethodGet, "").Get("@this")
}

// BenchmarkChecks measures how late checks are while a tenth of 1,000 upstreams
// hang: from the start, or once they have been contacted.
func BenchmarkChecks(b *testing.B) {
	const upstreams, interval = 1000, 30 * time.Second
	for _, c := range []struct{ name, path string }{{"FirstContact", "/hang"}, {"Liveness", "/hang-on-ping"}} {
		b.Run(c.name, func(b *testing.B) {
			gateway := serve(b, redistest.Real(b), manyUpstreams(b, upstreams, startBenchServer(b, "upstream"), c.path))
			// checked waits until each healthy upstream has been checked since it was due, and returns the longest delay.
			checked := func(due func(name string) time.Time) (last map[string]time.Time, worst time.Duration) {
				for deadline := time.Now().Add(3 * interval); len(last) < upstreams*9/10; time.Sleep(time.Second) {
					require.True(b, time.Now().Before(deadline), "only %d were checked", len(last))
					last = map[string]time.Time{}
					for _, e := range getHealth(b, gateway).Get("upstreams").Array() {
						name, at := e.Get("name").Str, e.Get("last_check").Time()
						if !strings.HasSuffix(name, "0") && at.After(due(name)) && e.Get("health.level").Str == "healthy" {
							last[name], worst = at, max(worst, at.Sub(due(name)))
						}
					}
				}
				return last, worst
			}
			started := gjson.Get(gateway.Output.String(), "time").Time().Add(-time.Millisecond)
			first, worst := checked(func(string) time.Time { return started })
			if c.name == "Liveness" {
				_, worst = checked(func(name string) time.Time { return first[name].Add(interval - time.Millisecond) })
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(worst.Seconds(), "s-longest-delay")
			b.ReportMetric(worst.Seconds()/interval.Seconds(), "of-an-interval")
			require.Less(b, worst, interval)
		})
	}
}

// BenchmarkHealth compares /health for 10 upstreams and for 1,000.
func BenchmarkHealth(b *testing.B) {
	upstreamURL := startBenchServer(b, "upstream")
	measure := func(n int) (trips int, took float64) {
		redis, config := redistest.Real(b), manyUpstreams(b, n, upstreamURL, "/mcp")
		tick := breakwater.start(b, []string{"BREAKWATER_REDIS_URL=" + redis.URL, "BREAKWATER_CONFIG=" + config}, "tick")
		require.Zero(b, tick.Wait())
		direct := serve(b, redis, config, noScheduler)
		testkit.Until(b, "all are healthy", func() bool { return getHealth(b, direct).Get("totals.healthy").Int() == int64(n) })
		var times []float64
		for range 31 {
			began := time.Now()
			res, err := http.Get(direct.base + "/health") //nolint:noctx // a context is not what is measured
			require.NoError(b, err)
			_, _ = io.Copy(io.Discard, res.Body)
			require.NoError(b, res.Body.Close())
			times = append(times, time.Since(began).Seconds()*1000)
		}

		redisProxy, url := redis.BehindProxy(b)
		counted := serve(b, redis, config, noScheduler, "BREAKWATER_REDIS_URL="+url)
		redisProxy.Delay(100 * time.Millisecond)
		before := redisProxy.RoundTrips()
		require.Equal(b, "ok", getHealth(b, counted).Get("store.status").Str)
		return redisProxy.RoundTrips() - before, median(times)
	}
	fewTrips, few := measure(10)
	manyTrips, many := measure(1000)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(fewTrips), "trips-for-10")
	b.ReportMetric(float64(manyTrips), "trips-for-1000")
	b.ReportMetric(many, "ms-for-1000")
	b.ReportMetric(many/few, "times-as-long")
	require.Equal(b, fewTrips, manyTrips)
	require.LessOrEqual(b, many/few, 100.0)
}
