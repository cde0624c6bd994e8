package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestCallsSpanJoinsTheClientsTraceAndReachesTheUpstream(t *testing.T) {
	t.Parallel()
	const trace, parent = "74726163652d6f662d612d636c69656e", "706172656e742d31" // these spell text, which can be found in protobuf
	var exported testkit.Output
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&exported, r.Body) }))
	defer collector.Close()
	upstream := mcptest.NewServer(t)
	gateway := serve(t, redistest.Start(t), docsAt(upstream.URL), noScheduler, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL, "OTEL_SERVICE_NAME=the-gateway")
	client := mcptest.NewClient(t, gateway.base+"/mcp/docs").With("Traceparent", "00-"+trace+"-"+parent+"-01")
	client.Request("tools/call", `{"name":"write","arguments":{"text":"an-argument"}}`).Result()
	gateway.Signal(syscall.SIGTERM)
	require.Zero(t, gateway.Wait())

	passedOn := strings.Split(upstream.Requests("write")[0].Header.Get("Traceparent"), "-")
	require.Equal(t, trace, passedOn[1])
	require.NotEqual(t, parent, passedOn[2])
	for _, text := range []string{"trace-of-a-clien", "parent-1", "the-gateway", "tools/call", "docs", "write"} {
		require.Contains(t, exported.String(), text)
	}
	require.NotContains(t, exported.String(), "an-argument")
}
