package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

var stdioServer = newProgram("./stdioserver")

func startBridge(t *testing.T, args ...string) (bridge *testkit.Process, url string) {
	t.Helper()
	bridge = breakwater.start(t, nil, append([]string{"bridge", "--addr", "127.0.0.1:0"}, args...)...)
	return bridge, bridge.Await(`"url":"([^"]+)"`)
}

// toolText calls a tool, and returns the text of its result.
func toolText(client *mcptest.Client, tool string) string {
	return client.Call(tool).Result().Get("content.0.text").Str
}

// awaitProcessExit waits until a process has ended. A zombie counts as ended.
func awaitProcessExit(t *testing.T, pid string) {
	t.Helper()
	testkit.Until(t, "process "+pid+" is gone", func() bool {
		state, _ := exec.CommandContext(t.Context(), "ps", "-o", "stat=", "-p", pid).Output()
		return len(state) == 0 || state[0] == 'Z'
	})
}

func TestBridgeHasAProcessForEachSession(t *testing.T) {
	t.Parallel()
	bridge, url := startBridge(t, "--token", "t", "--max-sessions", "2", "--", stdioServer.path(t))
	stranger := mcptest.NewClient(t, url)
	stranger.Post(mcptest.InitializeRequest(mcptest.Legacy)).Refused(http.StatusUnauthorized, "token")
	client := stranger.With("Authorization", "Bearer t")
	client.With("Origin", "https://example.com").Post(mcptest.InitializeRequest(mcptest.Legacy)).Refused(http.StatusForbidden, "web page")

	first, second := client.Open(mcptest.Legacy), client.Open(mcptest.Legacy)
	pids := []string{toolText(first, "pid"), toolText(second, "pid")}
	require.NotEqual(t, pids[0], pids[1])
	third := client.Open(mcptest.Legacy)
	awaitProcessExit(t, pids[0])
	first.Call("pid").Refused(http.StatusNotFound, "unknown session")
	defer second.Listen().Close()
	defer third.Listen().Close()
	client.Post(mcptest.InitializeRequest(mcptest.Legacy)).Refused(http.StatusServiceUnavailable, "--max-sessions")

	bridge.Signal(syscall.SIGTERM)
	require.Zero(t, bridge.Wait())
	awaitProcessExit(t, pids[1])

	_, url = startBridge(t, "--idle", "2s", stdioServer.path(t))
	awaitProcessExit(t, toolText(mcptest.NewClient(t, url).Open(mcptest.Legacy), "pid"))
}

func TestBridgeFinishesLargeCallsOfAServerThatDoesOneThingAtATime(t *testing.T) {
	t.Parallel()
	// The server answers the first call once the second has begun to arrive. That call is too large for
	// the pipe, so the bridge is then blocked on it. The server answers the second once the file $0 exists.
	const server = `read -r _; echo '{"jsonrpc":"2.0","id":0,"result":{}}'; read -r _
		for id in 1 2; do
			read -r _; echo working >&2
			if [ $id = 1 ]; then dd bs=1 count=1 >/dev/null 2>&1; else until [ -e "$0" ]; do sleep 0.01; done; fi
			echo '{"jsonrpc":"2.0","method":"notifications/message"}'
			printf '{"jsonrpc":"2.0","id":%d,"result":{"text":"%300000s"}}\n' $id ''
		done; read -r _`
	draining := filepath.Join(t.TempDir(), "draining")
	bridge := breakwater.start(t, []string{"BREAKWATER_LOG_LEVEL=debug"}, "bridge", "--addr", "127.0.0.1:0", "sh", "-c", server, draining)
	client := mcptest.NewClient(t, bridge.Await(`"url":"([^"]+)"`)).Open(mcptest.Legacy)
	first := testkit.Go(func() *mcptest.Reply { return client.Call("a") })
	bridge.Await("working")
	second := testkit.Go(func() *mcptest.Reply {
		return client.Request("tools/call", `{"name":"b","x":"`+strings.Repeat("x", 200_000)+`"}`)
	})
	bridge.Await("(?s)working.*working")
	bridge.Signal(syscall.SIGTERM)
	nettest.AwaitClosed(t, bridge.Await(`"url":"http://([^/"]+)`))
	require.NoError(t, os.WriteFile(draining, nil, 0o600))
	testkit.Receive(t, first).Result()
	testkit.Receive(t, second).Result()
	require.Zero(t, bridge.Wait())
}

func TestBridgeRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	for line, said := range map[string]string{
		"": "either a command or --sse", "-- no-such-program": "not found", "--addr 192.0.2.1:1 -- sh": "needs --token", "--sse nowhere": "must be an address",
	} {
		bridge := breakwater.start(t, nil, strings.Fields("bridge "+line)...)
		require.Equal(t, 1, bridge.Wait())
		require.Contains(t, bridge.Output.String(), said)
	}
}

func TestBridgeReconnectsToARestartedSSEServer(t *testing.T) {
	t.Parallel()
	address := nettest.Reserve(t)
	bridge, url := startBridge(t, "--sse", "http://"+address+"/sse")
	server := stdioServer.start(t, nil, address)
	nettest.Await(t, address)
	client := mcptest.NewClient(t, serve(t, redistest.Start(t), docsAt(url), noScheduler).base+"/mcp/docs").Open(mcptest.Legacy)
	require.Equal(t, fmt.Sprint(server.PID()), toolText(client, "pid"))
	server.Kill()
	bridge.Await("has ended a session")
	server = stdioServer.start(t, nil, address)
	nettest.Await(t, address)
	require.Equal(t, fmt.Sprint(server.PID()), toolText(client, "pid"))
}

func TestLocalRunsStdioServersAndNoneOutlivesIt(t *testing.T) {
	t.Parallel()
	// The shell acts as a launcher such as npx, and the server ignores both the end of its input and SIGTERM.
	config := fmt.Sprintf(`{"mcpServers":{"files":{"command":"sh","args":["-c","\"$0\"; true",%q],"env":{"STUBBORN":"1"}}}}`, stdioServer.path(t))
	program := localWith("redis://" + nettest.Reserve(t))
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		local := program.start(t, []string{anyPort, "BREAKWATER_CONFIG=" + config})
		base := local.Await(listeningLine)
		awaitSummary(t, base, "files", "Connected (3 tools)")
		modern, legacy := mcptest.NewClient(t, base+"/mcp"), mcptest.NewClient(t, base+"/mcp/files").Open(mcptest.Legacy)
		require.NotContains(t, toolText(legacy, "environment"), "BREAKWATER_")
		before := toolText(legacy, "pid")
		legacy.Call("crash").Failed("upstream_error", "unknown")
		pids := []string{toolText(legacy, "pid"), toolText(modern, "files__pid")}
		require.NotEqual(t, before, pids[0])
		local.Signal(signal)
		for _, pid := range pids {
			awaitProcessExit(t, pid)
		}
	}
	base := serve(t, redistest.Start(t), config).base
	failure := mcptest.NewClient(t, base+"/mcp/files").Call("pid").Failed("misconfigured", "no").Raw
	require.NotContains(t, failure+mcptest.NewClient(t, base+"/mcp").Call("upstream_servers").Body, "stdioserver")
	verdict := apitest.NewOperator(t, base).Do("GET /health/files").Get("health")
	require.Equal(t, "configure", verdict.Get("action").Str)
	require.Contains(t, verdict.Get("detail").Str, "breakwater bridge -- sh -c")
}
