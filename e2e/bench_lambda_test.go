package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/lambdatest"
	"example.com/breakwater/internal/testing/mcptest"
)

var emptyFunction = newProgram("./emptyfunction", functionFlags...)

// residentMB returns a process's resident memory.
func residentMB(b *testing.B, pid int) float64 {
	b.Helper()
	out, err := exec.CommandContext(b.Context(), "ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
	require.NoError(b, err)
	kib, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
	require.NoError(b, err)
	return kib * 1024 / 1e6
}

// BenchmarkLambda compares the time from exec to the end of a first tool call with that of an empty function.
func BenchmarkLambda(b *testing.B) {
	upstream := mcptest.NewServer(b)
	d := deploy(b, lambdatest.REST, docsAt(upstream.URL))
	call := httptest.NewRequestWithContext(b.Context(), http.MethodPost, "/prod/mcp/docs",
		strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"write"}}`))
	call.Header = http.Header{"Mcp-Protocol-Version": {mcptest.Modern}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"write"}}
	event := d.frontEnd.Event(call)
	coldStart := func(function program, want string) (ms float64) {
		f := function.asFunction(b, d.env...)
		defer f.Kill()
		require.NoError(b, f.Invoke(event, func(r *lambdatest.Response) {
			payload, _ := io.ReadAll(r)
			ms = time.Since(f.Started).Seconds() * 1000
			require.Contains(b, string(payload), want)
		}))
		return ms
	}
	var empty, gateway []float64
	for range 31 {
		empty, gateway = append(empty, coldStart(emptyFunction, "null")), append(gateway, coldStart(bootstrap, `"text":"done"`))
	}

	// Each counted call comes after the instance's cache has expired.
	redisProxy, url := d.redis.BehindProxy(b)
	function := bootstrap.asFunction(b, append(d.env, "BREAKWATER_REDIS_URL="+url)...)
	base := d.frontEnd.Open(b, function)
	client := mcptest.NewClient(b, base+"/mcp/docs").Open(mcptest.Legacy)
	upstream.On("count", func(x *mcptest.Exchange) { x.Result(fmt.Sprintf(`{"trips":%d}`, redisProxy.RoundTrips())) })
	for range 1000 {
		client.Call("write").Result()
	}
	trips := 0
	for range 10 {
		time.Sleep(300 * time.Millisecond)
		before := redisProxy.RoundTrips()
		trips = max(trips, int(client.Call("count").Result().Get("trips").Int())-before)
	}

	ratio, resident := median(gateway)/median(empty), residentMB(b, function.PID())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(gateway), "ms-cold")
	b.ReportMetric(ratio, "times-empty")
	b.ReportMetric(resident, "MB-resident")
	b.ReportMetric(float64(trips), "trips-before-forwarding")
	require.LessOrEqual(b, ratio, 5.0)
	require.Less(b, resident, 40.0)
	require.LessOrEqual(b, trips, 1)
}
