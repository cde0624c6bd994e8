package e2e

import (
	"net/http"
	"os/exec"
	"regexp"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// localWith returns cmd/local built to look for its default Redis at the given URL.
func localWith(usualRedis string) program {
	return newProgram("../cmd/local", "-ldflags=-X main.usualRedis="+usualRedis)
}

const anyPort = "BREAKWATER_ADDR=127.0.0.1:0"

func TestLocalNeedsNoSetUp(t *testing.T) {
	t.Parallel()
	local := localWith("redis://"+nettest.Reserve(t)).start(t, []string{anyPort})
	snippet := local.Await(`(?s)(\{ "mcpServers".*\} \}\n)`)
	require.Contains(t, local.Output.String(), "embedded; it keeps nothing")

	session := connect(t, gjson.Get(snippet, "mcpServers.breakwater.url").Str, nil)
	require.Equal(t, "hi", callText(t, session, &mcp.CallToolParams{Name: "demo__echo", Arguments: map[string]string{"message": "hi"}}))
	legacy := mcptest.NewClient(t, local.Await(`Upstream +(\S+/mcp/demo)`)).Open(mcptest.Legacy)
	require.Equal(t, "hi", legacy.Request("tools/call", `{"name":"echo","arguments":{"message":"hi"}}`).Result().Get("content.0.text").Str)

	t.Run("the printed call works", func(t *testing.T) {
		if _, err := exec.LookPath("curl"); err != nil {
			testkit.Skip(t, "curl is not on PATH")
		}
		shell := testkit.Start(t, nil, "sh", "-c", regexp.MustCompile(`(?s)curl .*?\}'\n`).FindString(local.Output.String()))
		require.Zero(t, shell.Wait())
		require.Equal(t, "hello", gjson.Get(shell.Output.String(), "result.content.0.text").Str)
	})
	t.Run("flaky breaks and mends", func(t *testing.T) {
		base, controlURL := local.Await(listeningLine), local.Await(`POST (\S+)/break`)
		flaky := mcptest.NewClient(t, base+"/mcp/flaky").Open(mcptest.Legacy)
		awaitSummary(t, base, "flaky", "Connected (1 tool)")
		require.Equal(t, http.StatusOK, flaky.At(controlURL+"/break").Post("").Status)
		awaitSummary(t, base, "flaky", "Unstable")
		require.Equal(t, http.StatusOK, flaky.At(controlURL+"/mend").Post("").Status)
		awaitSummary(t, base, "flaky", "Connected")
		flaky.Request("tools/call", `{"name":"echo","arguments":{"message":"hi"}}`).Result()
	})
	local.Signal(syscall.SIGINT)
	require.Zero(t, local.Wait())
}

func TestLocalChoosesItsStore(t *testing.T) {
	t.Parallel()
	usual, given := redistest.Start(t), redistest.Start(t)
	local := localWith(usual.URL)

	unreachable := local.start(t, []string{anyPort, "BREAKWATER_REDIS_URL=redis://" + nettest.Reserve(t)})
	require.Equal(t, 1, unreachable.Wait())
	require.Contains(t, unreachable.Output.String(), "connection refused")

	own := local.start(t, []string{anyPort, "BREAKWATER_REDIS_URL=" + given.URL, "BREAKWATER_CONFIG=" + docsAt(mcptest.NewServer(t).URL)})
	mcptest.NewClient(t, own.Await(`Upstream +(\S+/mcp/docs)`)).Open(mcptest.Legacy)
	require.Contains(t, own.Output.String(), "Redis at redis://"+given.Addr())
	require.NotContains(t, own.Output.String(), "demo")
	require.Len(t, given.Keys(t, "*:session:*"), 1)
	require.Empty(t, usual.Keys(t, "*"))

	// If its Redis outlasts it, cmd/local keeps the secret key that it has generated.
	env := []string{anyPort, "HOME=" + t.TempDir(), "XDG_CONFIG_HOME="}
	first := local.start(t, env)
	first.Await("which was found running")
	apitest.NewOperator(t, first.Await(listeningLine)).OK("POST /admin/upstreams",
		`{"name":"wiki","startup_mode":"active","headers":{"X-Key":"k"},"url":"`+mcptest.NewServer(t).URL+`"}`)
	first.Kill()
	mcptest.NewClient(t, local.start(t, env).Await(`Upstream +(\S+/mcp/wiki)`)).Call("write").Result()
}
