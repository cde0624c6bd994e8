package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/lambdatest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/releasetest"
)

// firstRelease is the breakwater program of the first release.
var firstRelease program = sync.OnceValues(func() (string, error) {
	source, binary := filepath.Join(binDir, "release-source"), filepath.Join(binDir, "release")
	if err := releasetest.Extract("..", releasetest.Commits[0], source); err != nil {
		return "", err
	}
	return binary, releasetest.Compile(source, binary)
})

// growthOf returns by how much the sum of some figures in a section of INFO grows while f runs.
func growthOf(b *testing.B, redis *redistest.Server, section, figures string, f func()) float64 {
	b.Helper()
	sum := func() (total float64) {
		for _, figure := range regexp.MustCompile(figures).FindAllStringSubmatch(redis.Client.Info(b.Context(), section).Val(), -1) {
			value, _ := strconv.ParseFloat(figure[1], 64)
			total += value
		}
		return total
	}
	before := sum()
	f()
	return sum() - before
}

// commandsDuring counts the commands that Redis runs, those in scripts included.
func commandsDuring(b *testing.B, redis *redistest.Server, f func()) float64 {
	b.Helper()
	const ownInfo = 1
	return growthOf(b, redis, "commandstats", `:calls=(\d+)`, f) - ownInfo
}

// measureTogether runs measurements at once, since they mostly wait. It reports each, and requires it to be at most its limit.
func measureTogether(b *testing.B, limit func(name string) float64, measurements map[string]func() float64) {
	b.Helper()
	var running sync.WaitGroup
	var mu sync.Mutex
	for name, measure := range measurements {
		running.Go(func() {
			value := measure()
			mu.Lock()
			defer mu.Unlock()
			b.ReportMetric(value, name)
			if value > limit(name) {
				b.Errorf("%s is %.1f, and may be at most %v", name, value, limit(name))
			}
		})
	}
	running.Wait()
	b.ReportMetric(0, "ns/op")
}

// BenchmarkIdleCommands counts Redis's commands in a minute without clients, with one upstream.
func BenchmarkIdleCommands(b *testing.B) {
	config := docsAt(startBenchServer(b, "upstream"))
	serving := func(config string) func() float64 {
		redis := redistest.Real(b)
		awaitHealthy(b, serve(b, redis, config))
		return func() float64 {
			time.Sleep(5 * time.Second)
			return commandsDuring(b, redis, func() { time.Sleep(time.Minute) })
		}
	}
	redis := redistest.Real(b)
	job := healthjob.asFunction(b, "BREAKWATER_REDIS_URL="+redis.URL, "BREAKWATER_CONFIG="+config)
	job.Timeout = 2 * time.Minute
	measureTogether(b, func(string) float64 { return 300 }, map[string]func() float64{
		"serve":              serving(config),
		"serve-with-webhook": serving(`{"notify_url":"` + startBenchServer(b, "upstream") + `",` + config[1:]),
		"health-job": func() float64 {
			first := time.Now()
			runJob(job)
			time.Sleep(time.Until(first.Add(time.Minute)))
			return commandsDuring(b, redis, func() { runJob(job) })
		},
	})
}

// BenchmarkCallCommands counts Redis's commands for one call a second, so that each finds nothing cached. No scheduler runs.
func BenchmarkCallCommands(b *testing.B) {
	const calls = 60
	config := docsAt(startBenchServer(b, "upstream"))
	measurements := map[string]func() float64{}
	for _, platform := range []string{"serve", "lambda"} {
		for name, path := range map[string]string{"legacy": "/mcp/docs", "legacy-all": "/mcp", "modern": "/mcp/docs", "modern-all": "/mcp"} {
			d, base := deploy(b, lambdatest.REST, config), ""
			require.Zero(b, breakwater.start(b, d.env, "tick").Wait())
			if platform == "serve" {
				base = serve(b, d.redis, config, noScheduler).base
			} else {
				base = d.frontEnd.Open(b, bootstrap.asFunction(b, d.env...))
			}
			client, tool := mcptest.NewClient(b, base+path), map[string]string{"/mcp": "docs__echo", "/mcp/docs": "echo"}[path]
			if strings.HasPrefix(name, "legacy") {
				client = client.Open(mcptest.Legacy)
			}
			client.Call(tool).Result()
			measurements[platform+"-"+name] = func() float64 {
				return commandsDuring(b, d.redis, func() {
					for range calls {
						time.Sleep(time.Second)
						if reply := client.Call(tool); !reply.Get("result").Exists() {
							b.Error(reply.Body)
						}
					}
				}) / calls
			}
		}
	}
	measureTogether(b, func(name string) float64 {
		return map[bool]float64{false: 15, true: 25}[strings.HasPrefix(name, "lambda")]
	}, measurements)
}

// BenchmarkStoreCost compares the CPU time that Redis spends on a call, in microseconds, with the first
// release's. It spreads the calls over 1,000 upstreams, so that few of them find their upstream's state in the cache.
func BenchmarkStoreCost(b *testing.B) {
	const upstreams, clients = 1000, 4
	config := []byte("defaults: {health_check_interval: 0, url: '" + startBenchServer(b, "upstream") + "/modern'}\nmcpServers:\n")
	for i := range upstreams {
		config = fmt.Appendf(config, "  u%d:\n", i)
	}
	costFor := func(p program) func() float64 {
		redis := redistest.Real(b)
		gateway := awaitHealthy(b, p.serve(b, redis, string(config)))
		calls := loadSpec{modern: true, clients: clients}.at(b, gateway.base+"/mcp/u0").spread(upstreams)
		return func() float64 {
			const rounds = 5
			cpuBefore := cpuSeconds(b, gateway.Process)
			defer func() { // the current build has the last turn
				b.ReportMetric((cpuSeconds(b, gateway.Process)-cpuBefore)/(rounds*upstreams)*1e6, "gateway-µs/call")
			}()
			return growthOf(b, redis, "cpu", `used_cpu_(?:sys|user):(\S+)`, func() {
				for range rounds {
					began := time.Now()
					calls.run(b, 0)
					time.Sleep(time.Until(began.Add(time.Second))) // each upstream gets one call a second
				}
			}) / (rounds * upstreams) * 1e6
		}
	}
	require.LessOrEqual(b, compareIn(b, 3, costFor(firstRelease), costFor(breakwater)), 1.0/3)
}
