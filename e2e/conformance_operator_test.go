//go:build conformance

package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/lambdatest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestConformanceOfServerEverythingOverStdio(t *testing.T) {
	script, err := filepath.Abs("testdata/node/node_modules/@modelcontextprotocol/server-everything/dist/index.js")
	require.NoError(t, err)
	config := fmt.Sprintf(`{"mcpServers":{"all":{"command":"sh","args":["-c","OWN_PID=$$ exec node \"$0\" stdio",%q]}}}`, script)
	local := localWith("redis://"+nettest.Reserve(t)).start(t, []string{anyPort, "BREAKWATER_CONFIG=" + config})
	base := local.Await(`listening on (\S+)`)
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

func TestConformanceOfTheDashboard(t *testing.T) {
	const markup = "<img src=x onerror=alert(1)>"
	upstream, broken := mcptest.NewServer(t), mcptest.NewServer(t)
	upstream.On("tools/list", mcptest.Result(`{"tools":[{"name":"`+markup+`","description":"`+markup+`"}]}`))
	broken.On("tools/list", func(x *mcptest.Exchange) { x.Respond(http.StatusOK, x.ErrorMessage(1, markup)) })
	config := fmt.Sprintf("mcpServers: {docs: {url: %q}, 'off': {url: %[1]q}, "+
		"risky: {url: %[1]q, startup_mode: quarantined, pin_tools: true}, broken: {url: %q}}", upstream.URL, broken.URL)
	tokens := []string{"BREAKWATER_ADMIN_TOKEN=admin", "BREAKWATER_VIEWER_TOKEN=viewer"}
	for name, open := range map[string]func(*testing.T) string{
		"serve": func(t *testing.T) string { return serve(t, redistest.Start(t), config, tokens...).base },
		"Lambda under a stage": func(t *testing.T) string {
			frontEndAddress := nettest.Reserve(t)
			d := deploy(t, lambdatest.REST, config, append(tokens, "BREAKWATER_PUBLIC_URL=http://"+frontEndAddress+"/prod")...)
			return d.frontEnd.OpenAt(t, frontEndAddress, bootstrap.asFunction(t, d.env...), bootstrap.asFunction(t, d.env...))
		},
	} {
		t.Run(name, func(t *testing.T) {
			base := open(t)
			operator := apitest.NewOperator(t, base).With("Authorization", "Bearer admin")
			operator.OK("POST /admin/upstreams/off/disable")
			operator.Do("POST /admin/upstreams/broken/restart")
			mcptest.NewClient(t, base+"/mcp/docs").Open(mcptest.Legacy)
			page := node(t, "dashboard.js", append([]string{base, "admin", "viewer"}, testkit.Browser(t)...)...)
			require.Zero(t, page.Wait())
			require.Contains(t, page.Output.String(), "all worked")
			require.Equal(t, `["active","active","active","disabled"]`, operator.OK("GET /health").Get("upstreams.#.state").Raw)
		})
	}
}
