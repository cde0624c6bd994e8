package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/lambdatest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestDemoRedeploysWithoutAFailedCall(t *testing.T) {
	t.Parallel()
	local := laptop.start(t, []string{anyPort}, "local")
	awaitSummary(t, local.Await(listeningLine), "demo", "Connected")
	story := mcptest.NewClient(t, local.Await(`POST (\S+/redeploy)`)+"?gap=2s").Post("").Body
	// A call has waited for at least a second. How much longer depends on the machine.
	require.Regexp(t, `(?s)The server stops.*The server is back.*is answered after [1-9][\d.]*s.* calls, 0 failed`, story)
}

func TestCallWaitsForAStdioServerThatCannotStartForAWhile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script := fmt.Sprintf("test -e rebuilding && exit 3; exec %s", stdioServer.path(t))
	config := configFile(t, fmt.Sprintf(`{"mcpServers":{"files":{"command":"sh","args":["-c",%q],"cwd":%q}}}`, script, dir))
	base := listening(laptop.start(t, []string{anyPort}, "local", "--ephemeral", config)).base
	awaitSummary(t, base, "files", "Connected")
	client := mcptest.NewClient(t, base+"/mcp").Open(mcptest.Legacy)
	client.Call("files__pid").Result()

	require.NoError(t, os.WriteFile(filepath.Join(dir, "rebuilding"), nil, 0o600))
	client.Call("files__crash").Failed("upstream_error", "unknown")
	reply := testkit.Go(func() *mcptest.Reply { return client.Call("files__pid") })
	testkit.Until(t, "the call waits", func() bool {
		return strings.Contains(mcptest.NewClient(t, base+"/metrics").Do(http.MethodGet, "").Body, `breakwater_waiting_calls{upstream="files"} 1`)
	})
	require.Equal(t, "Restarting", apitest.NewOperator(t, base).OK("GET /health/files").Get("health.summary").Str)
	require.NoError(t, os.Remove(filepath.Join(dir, "rebuilding")))
	testkit.Receive(t, reply).Result()
}

func TestLambdaHoldsCallsAndKeepsKeyedAnswers(t *testing.T) {
	t.Parallel()
	for _, frontEnd := range []lambdatest.FrontEnd{lambdatest.REST, lambdatest.BufferedURL} {
		t.Run(frontEnd.Name, func(t *testing.T) {
			upstream := mcptest.NewServer(t)
			d := deploy(t, frontEnd, fmt.Sprintf("mcpServers: {docs: {url: %q, keep_result: 1m}}", upstream.URL))
			first, second := d.open(1), d.open(1)
			admin(t, first).OK("POST /admin/upstreams/docs/restart")
			client := mcptest.NewClient(t, first+"/mcp/docs").Open(mcptest.Legacy)

			upstream.Stop()
			upstream.ForgetSessions(http.StatusNotFound)
			const keyed = `{"name":"write","_meta":{"breakwater/idempotency-key":"k"}}`
			reply := testkit.Go(func() *mcptest.Reply { return client.Request("tools/call", keyed) })
			testkit.Until(t, "the call waits", func() bool { return admin(t, second).OK("GET /health/docs").Get("health.summary").Str == "Restarting" })
			upstream.Start()
			testkit.Receive(t, reply).Result()
			client.At(second+"/mcp/docs").Request("tools/call", keyed).Result()
			require.Equal(t, 1, upstream.Count("write"))
		})
	}
}
