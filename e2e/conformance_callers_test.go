//go:build conformance

package e2e

import (
	"fmt"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/oauthtest"
)

func TestConformanceOfTypeScriptSignInForAURLWithAQuery(t *testing.T) {
	base, issuer := serveBehindIssuer(t)
	node(t, "signin.js", base+"/mcp?upstreams=docs,wiki", oauthtest.ClientID, issuer.URL).Await(`all worked`)
}

func TestConformanceOfTasksOfACallerWithOneTool(t *testing.T) {
	script, err := filepath.Abs("testdata/node/node_modules/@modelcontextprotocol/server-everything/dist/index.js")
	require.NoError(t, err)
	config := fmt.Sprintf("mcpServers: {all: {command: node, args: [%q, stdio]}}\n"+
		"callers: {owner: {key: key-of-the-owner, allow: all/simulate-research-query}, other: {key: key-of-the-other}}", script)
	local := localWith("redis://"+nettest.Reserve(t)).start(t, []string{anyPort, "BREAKWATER_CONFIG=" + config})
	base := local.Await(listeningLine)
	client := node(t, "tasks.js", base+"/mcp/all", "key-of-the-owner", "key-of-the-other")
	require.Zero(t, client.Wait())
	require.Contains(t, client.Output.String(), "all worked")
	local.Signal(syscall.SIGINT)
	require.Zero(t, local.Wait())
}
