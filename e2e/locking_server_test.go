package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestLegacyStdioServerThatTakesALockServesOneClientWithNoSettings(t *testing.T) {
	t.Parallel()
	local := startLocalWithServer(t, "LOCK_FILE: lock")
	awaitSummary(t, local.base, "files", "Connected (5 tools)")
	first := mcptest.NewClient(t, local.base+"/mcp/files").Open(mcptest.Legacy)
	stream := first.Listen()
	holder := toolText(first, "pid")

	second := mcptest.NewClient(t, local.base+"/mcp").Open(mcptest.Legacy)
	require.Contains(t, second.Call("files__pid").Body, "session_mode: shared")
	require.Equal(t, holder, toolText(first, "pid"), "a client that is still there keeps its process")

	stream.Close() // as when an editor quits, which sends no DELETE
	testkit.Until(t, "the next client is served", func() bool { return second.Call("files__pid").Get("result").Exists() })
	awaitProcessExit(t, holder)
}
