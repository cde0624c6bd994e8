package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// laptop is the breakwater program, built to look for no Redis.
var laptop = newProgram("../cmd/breakwater", "-ldflags=-X main.usualRedis=")

func configFile(t *testing.T, document string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mcp.json")
	require.NoError(t, os.WriteFile(path, []byte(document), 0o600))
	return path
}

func (i instance) stop(t *testing.T) {
	t.Helper()
	i.Signal(syscall.SIGTERM)
	require.Zero(t, i.Wait())
}

func (i instance) stateOf(t *testing.T, name string) string {
	t.Helper()
	return apitest.NewOperator(t, i.base).OK("GET /admin/upstreams/" + name).Get("state").Str
}

func TestLocalSavesItsStoreForEachConfig(t *testing.T) {
	t.Parallel()
	document, home := docsAt(mcptest.NewServer(t).URL), t.TempDir()
	file, env := configFile(t, document), []string{anyPort, "HOME=" + home}
	start := func(args ...string) *testkit.Process {
		return laptop.start(t, env, append([]string{"local"}, args...)...)
	}

	require.Equal(t, 1, start("missing.json").Wait())
	listening(start(file, "--ephemeral")).stop(t)
	listening(start()).stop(t)
	left, err := os.ReadDir(home)
	require.NoError(t, err)
	require.Empty(t, left)

	first := listening(start(file))
	saved := first.Await(`saved in (.+)\n`)
	require.Contains(t, saved, home)
	session := mcptest.NewClient(t, first.base+"/mcp").Open(mcptest.Legacy)
	apitest.NewOperator(t, first.base).OK("POST /admin/upstreams/docs/disable")

	second := start(file)
	require.Equal(t, 1, second.Wait())
	require.Contains(t, second.Output.String(), "another process is using it")
	require.Equal(t, "active", listening(start(configFile(t, document))).stateOf(t, "docs"))
	require.Equal(t, "active", listening(start("--ephemeral", file)).stateOf(t, "docs"))
	first.stop(t)

	usual := redistest.Start(t)
	again := listening(localWith(usual.URL).start(t, env, file))
	require.Equal(t, "disabled", again.stateOf(t, "docs"), "a Redis that has been started since does not hide the saved state")
	session.At(again.base+"/mcp").Request("tools/list", `{}`).Result()
	again.stop(t)

	require.NoError(t, os.WriteFile(saved, []byte("damaged"), 0o600))
	afresh := listening(start(file))
	aside, err := os.ReadFile(afresh.Await(`set aside.*"file":"([^"]+)"`))
	require.NoError(t, err)
	require.Equal(t, "damaged", string(aside))
	require.Equal(t, http.StatusNotFound, session.At(afresh.base+"/mcp").Request("tools/list", `{}`).Status)
}
