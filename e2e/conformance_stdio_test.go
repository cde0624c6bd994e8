//go:build conformance

package e2e

import (
	"fmt"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/nettest"
)

func TestConformanceOfServerEverythingOverStdio(t *testing.T) {
	script, err := filepath.Abs("testdata/node/node_modules/@modelcontextprotocol/server-everything/dist/index.js")
	require.NoError(t, err)
	config := fmt.Sprintf(`{"mcpServers":{"all":{"command":"sh","args":["-c","OWN_PID=$$ exec node \"$0\" stdio",%q]}}}`, script)
	local := localWith("redis://"+nettest.Reserve(t)).start(t, []string{anyPort, "BREAKWATER_CONFIG=" + config})
	base := local.Await(listeningLine)
	awaitSummary(t, base, "all", "Connected")
	var pids []string
	for path, prefix := range map[string]string{"/mcp/all": "", "/mcp": "all__"} {
		pids = append(pids, node(t, "everything.js", base+path, prefix).Await(`all worked, in process (\d+)\n`))
	}
	local.Signal(syscall.SIGINT)
	require.Zero(t, local.Wait())
	for _, pid := range pids {
		awaitProcessExit(t, pid)
	}
}
