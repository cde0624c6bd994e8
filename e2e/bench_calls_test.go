package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/redistest"
)

// BenchmarkCalls compares the gateway with a plain proxy on small calls.
func BenchmarkCalls(b *testing.B) {
	upstream := startPeer(b, "upstream")
	proxy, gateway := startPeer(b, "proxy", upstream)+"/mcp", serve(b, redistest.Real(b), docsAt(upstream)).base+"/mcp/docs"
	require.GreaterOrEqual(b, compare(b, calls{}.at(b, proxy).rate(b), calls{}.at(b, gateway).rate(b)), 0.7)
}
