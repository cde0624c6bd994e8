package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

func awaitHealthy(b *testing.B, gateway instance) instance {
	b.Helper()
	testkit.Until(b, "all upstreams are listed", func() bool { return getHealth(b, gateway).Get("status").Str == "healthy" })
	return gateway
}

// BenchmarkAggregateCalls compares calls through /mcp with those through /mcp/{name}.
func BenchmarkAggregateCalls(b *testing.B) {
	for era, path := range map[string]string{"Legacy": "/", "Modern": "/modern"} {
		b.Run(era, func(b *testing.B) {
			base := awaitHealthy(b, serve(b, redistest.Real(b), docsAt(startBenchServer(b, "upstream")+path))).base
			passthrough, aggregate := loadSpec{modern: era == "Modern"}, loadSpec{modern: era == "Modern", tool: "docs__echo"}
			require.GreaterOrEqual(b, compare(b, passthrough.at(b, base+"/mcp/docs").rate(b), aggregate.at(b, base+"/mcp").rate(b)), 0.9)
		})
	}
}

// BenchmarkAggregateListing compares a listing of 5,000 tools with one of 500, in microseconds.
func BenchmarkAggregateListing(b *testing.B) {
	upstream, tools := mcptest.NewServer(b), make([]string, 100)
	for i := range tools {
		tools[i] = fmt.Sprintf(`{"name":"tool%d","description":%q,"inputSchema":{"type":"object"}}`, i, strings.Repeat("word ", 50))
	}
	upstream.On("tools/list", mcptest.Result(`{"tools":[`+strings.Join(tools, ",")+`]}`))
	listing := func(upstreams int) func() float64 {
		config := []byte("defaults: {health_check_interval: 0, url: '" + upstream.URL + "'}\nmcpServers:\n")
		for i := range upstreams {
			config = fmt.Appendf(config, "  u%d:\n", i)
		}
		client := mcptest.NewClient(b, awaitHealthy(b, serve(b, redistest.Real(b), string(config))).base+"/mcp")
		require.Len(b, client.Request("tools/list", `{}`).Result().Get("tools").Array(), 100*upstreams+1)
		return func() float64 {
			took := make([]time.Duration, 51)
			for i := range took {
				began := time.Now()
				require.Equal(b, http.StatusOK, client.Request("tools/list", `{}`).Status)
				took[i] = time.Since(began)
			}
			return float64(median(took).Microseconds())
		}
	}
	few, many := listing(5), listing(50)
	asked := len(upstream.All())
	require.LessOrEqual(b, compare(b, few, many), 11.0)
	require.Len(b, upstream.All(), asked, "a listing contacts no upstream")
}
