//go:build conformance

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestConformanceOfAFirstCallWithTheClientsRoots(t *testing.T) {
	server, err := filepath.Abs("testdata/node/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js")
	require.NoError(t, err)
	allowed := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(allowed, "inner"), 0o700))
	file := configFile(t, fmt.Sprintf(`{"mcpServers": {"files": {"command": "node", "args": [%q, %q]}}}`, server, allowed))
	gateway := listening(laptop.start(t, []string{anyPort}, "local", "--ephemeral", file))
	awaitSummary(t, gateway.base, "files", "Connected")

	client := node(t, "roots.js", gateway.base+"/mcp", allowed)
	require.Zero(t, client.Wait(), client.Output.String())
}
