//go:build conformance

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/oauthtest"
)

func TestConformanceOfALaptopAcrossRestarts(t *testing.T) {
	servers, err := filepath.Abs("testdata/node/node_modules/@modelcontextprotocol")
	require.NoError(t, err)
	project, tracker, issuer := t.TempDir(), mcptest.NewServer(t), oauthtest.Start(t, time.Now)
	issuer.Protect(tracker)
	file := filepath.Join(project, ".vscode", "mcp.json")
	require.NoError(t, os.Mkdir(filepath.Dir(file), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(project, "note.txt"), []byte("in the project's root"), 0o600))
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, `{"servers": {
		"files": {"command": "node", "args": ["${SERVERS}/server-filesystem/dist/index.js", "."]},
		"memory": {"command": "node", "args": ["${SERVERS}/server-memory/dist/index.js"], "env": {"MEMORY_FILE_PATH": "${workspaceFolder}/memory.jsonl"}},
		"all": {"command": "node", "args": ["${SERVERS}/server-everything/dist/index.js", "stdio"]},
		"tracker": {"url": %q}, "spare": {"url": %q}}}`, tracker.URL, mcptest.NewServer(t).URL), 0o600))
	env := []string{"BREAKWATER_ADDR=" + nettest.Reserve(t), "BREAKWATER_STATE_DIR=" + t.TempDir(), "SERVERS=" + servers}

	endings := []func(instance){
		func(gateway instance) {
			time.Sleep(time.Second) // the promise under test: a change that is a second old is saved
			gateway.Kill()
		},
		func(gateway instance) { gateway.stop(t) },
	}
	gateway := listening(laptop.start(t, env, "local", file))
	operator := apitest.NewOperator(t, gateway.base)
	for _, name := range []string{"files", "memory", "all"} {
		awaitSummary(t, gateway.base, name, "Connected")
	}
	address := operator.OK("POST /admin/upstreams/tracker/login").Get("url").Str
	mcptest.NewClient(t, issuer.Approve(address)).Do(http.MethodGet, "").Refused(http.StatusOK, "signed in")
	awaitSummary(t, gateway.base, "tracker", "Connected")
	client := node(t, "laptop.js", gateway.base+"/mcp")
	client.Await("round 0 worked")
	operator.OK("POST /admin/upstreams/spare/disable")

	for round, end := range endings {
		end(gateway)
		issuer.Revoke("access") // so that the refresh token has to have been kept too
		gateway = listening(laptop.start(t, env, "local", file))
		require.Equal(t, "disabled", gateway.stateOf(t, "spare"))
		client.Signal(syscall.SIGUSR2)
		client.Await(fmt.Sprintf("round %d worked", round+1))
	}
	require.Equal(t, 1, issuer.Count("authorization_code"))
	gateway.stop(t)
}
