package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// localWithServer is `breakwater local` with stdioserver as the upstream "files".
type localWithServer struct {
	*testkit.Process
	t         *testing.T
	base, dir string
}

func startLocalWithServer(t *testing.T, serverEnv string) *localWithServer {
	t.Helper()
	l := &localWithServer{t: t, dir: t.TempDir()}
	l.configure(serverEnv)
	env := []string{anyPort, "BREAKWATER_REDIS_URL=" + redistest.Start(t).URL, "BREAKWATER_CONFIG=" + filepath.Join(l.dir, "config.yaml")}
	l.Process = plainLocal.start(t, env)
	l.base = l.Await(listeningLine)
	return l
}

var plainLocal = newProgram("../cmd/local")

func (l *localWithServer) configure(serverEnv string) {
	config := fmt.Sprintf(`mcpServers: {files: {command: %q, cwd: %q, env: {WORK_DIR: ., %s}}}`, stdioServer.path(l.t), l.dir, serverEnv)
	require.NoError(l.t, os.WriteFile(filepath.Join(l.dir, "config.yaml"), []byte(config), 0o600))
}

// count returns how many calls have "started" or been "cancelled".
func (l *localWithServer) count(what string) int {
	files, _ := filepath.Glob(filepath.Join(l.dir, what+"-*"))
	return len(files)
}

func (l *localWithServer) awaitCount(what string, n int) {
	l.t.Helper()
	testkit.Until(l.t, fmt.Sprint(n, " calls have ", what), func() bool { return l.count(what) == n })
}

func (l *localWithServer) letCallsGoOn() {
	require.NoError(l.t, os.WriteFile(filepath.Join(l.dir, "go"), nil, 0o600))
}

func TestOnlyTheClientWhoseCallAsksIsAsked(t *testing.T) {
	t.Parallel()
	local := startLocalWithServer(t, "VALUE: done")
	awaitSummary(t, local.base, "files", "Connected (5 tools)")
	call := func(tool, answer string) <-chan string {
		session := connect(t, local.base+"/mcp", &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: answer}, nil
		}})
		return testkit.Go(func() string { return callText(t, session, &mcp.CallToolParams{Name: "files__" + tool}) })
	}
	first := call("confirm", "decline")
	local.awaitCount("started", 1)
	second := call("wait", "accept")
	local.letCallsGoOn()
	require.Equal(t, "decline", testkit.Receive(t, first))
	require.Equal(t, "done", testkit.Receive(t, second))
}

func TestModernOnlyStdioServerIsServed(t *testing.T) {
	t.Parallel()
	local := startLocalWithServer(t, "MODERN: x, VALUE: done, LOCK_FILE: lock")
	awaitSummary(t, local.base, "files", "Connected (5 tools)")
	const wait = `{"name":"%swait","_meta":{"progressToken":"same"}}`
	var calls []*mcptest.Stream
	for route, prefix := range map[string]string{"/mcp": "files__", "/mcp/files": ""} {
		modern := mcptest.NewClient(t, local.base+route)
		for _, client := range []*mcptest.Client{modern, modern.Open(mcptest.Legacy)} {
			calls = append(calls, client.Start("tools/call", fmt.Sprintf(wait, prefix)))
			require.Equal(t, "same", calls[len(calls)-1].Next().Get("params.progressToken").Str)
		}
	}
	calls[0].Close()
	local.awaitCount("cancelled", 1)
	local.letCallsGoOn()
	for _, call := range calls[1:] {
		require.Equal(t, "done", call.Finish().Result().Get("content.0.text").Str)
	}

	client := mcptest.NewClient(t, local.base+"/mcp/files")
	subscription := client.Start("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
	defer subscription.Close()
	require.Equal(t, "notifications/subscriptions/acknowledged", subscription.Next().Get("method").Str)
	before := toolText(client, "pid")
	client.Call("crash").Failed("upstream_error", "unknown")
	require.NotEqual(t, before, toolText(client, "pid"))
}

func TestReloadAndRestartLetCallsFinishAndThenReplaceTheProcess(t *testing.T) {
	t.Parallel()
	for name, serverEnv := range map[string]string{"legacy": "", "modern with a lock": "MODERN: x, LOCK_FILE: lock,"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			local := startLocalWithServer(t, serverEnv+"VALUE: old")
			awaitSummary(t, local.base, "files", "Connected")
			client := mcptest.NewClient(t, local.base+"/mcp").Open(mcptest.Legacy)
			wait := func() string { return toolText(client, "files__wait") }
			inFlight := testkit.Go(wait)
			local.awaitCount("started", 1)
			local.configure(serverEnv + "VALUE: new")
			local.Signal(syscall.SIGHUP)
			local.Await("config reloaded")
			later := testkit.Go(wait)
			local.letCallsGoOn()
			require.Equal(t, "old", testkit.Receive(t, inFlight))
			require.Equal(t, "new", testkit.Receive(t, later))
			require.Equal(t, 2, local.count("started"))

			before := toolText(client, "files__pid")
			restart := breakwater.start(t, []string{"BREAKWATER_URL=" + local.base}, "restart", "files")
			require.Zero(t, restart.Wait())
			require.Contains(t, restart.Output.String(), "Connected (5 tools)")
			awaitProcessExit(t, before)
			require.NotEqual(t, before, toolText(client, "files__pid"))
		})
	}
}

func TestSSEServerSignsInWithOAuth(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "old", Version: "1"}, nil)
	var tokensSeen testkit.Output
	server.AddTool(&mcp.Tool{Name: "quote", InputSchema: map[string]string{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: "refused " + tokensSeen.String()}}}, nil
	})
	streams := mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return server }, nil)

	// The issuer can protect only a scripted server, so the scripted server judge checks each request's token for the real one.
	judge, issuer := mcptest.NewHandler(), oauthtest.Start(t, time.Now)
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		verdict, asked := httptest.NewRecorder(), httptest.NewRequestWithContext(r.Context(), http.MethodDelete, r.URL.Path, nil)
		asked.Header.Set("Authorization", r.Header.Get("Authorization"))
		judge.ServeHTTP(verdict, asked)
		switch {
		case r.Method == http.MethodPost && r.URL.RawQuery == "": // like most servers, it asks for no token here
			w.WriteHeader(http.StatusMethodNotAllowed)
		case verdict.Code == http.StatusUnauthorized, r.URL.Path == "/metadata":
			w.Header().Set("WWW-Authenticate", verdict.Header().Get("WWW-Authenticate"))
			w.WriteHeader(verdict.Code)
			_, _ = verdict.Body.WriteTo(w)
		default:
			fmt.Fprintln(&tokensSeen, r.Header.Get("Authorization"))
			streams.ServeHTTP(w, r)
		}
	}))
	judge.URL = "http://" + front.Listener.Addr().String() + "/mcp"
	issuer.Protect(judge)
	front.Start()
	t.Cleanup(front.Close)

	env := []string{
		"BREAKWATER_ADDR=" + nettest.Reserve(t), "BREAKWATER_REDIS_URL=" + redistest.Start(t).URL, "BREAKWATER_SECRET_KEY=" + secret.NewKey(),
		fmt.Sprintf(`BREAKWATER_CONFIG={"mcpServers":{"old":{"type":"sse","url":%q}}}`, judge.URL),
	}
	local := plainLocal.start(t, env)
	base := local.Await(listeningLine)
	awaitSummary(t, base, "old", "Needs sign-in")
	require.Equal(t, "It asks for credentials.", apitest.NewOperator(t, base).Do("GET /health/old").Get("health.detail").Str)
	login := breakwater.start(t, []string{"BREAKWATER_URL=" + base}, "login", "old", "--no-browser")
	mcptest.NewClient(t, issuer.Approve(login.Await(`\n  (http\S+)\n`))).Do(http.MethodGet, "").Refused(http.StatusOK, "signed in")
	require.Zero(t, login.Wait())
	require.Contains(t, login.Output.String(), "Connected (1 tool)")

	client := mcptest.NewClient(t, base+"/mcp").Open(mcptest.Legacy)
	toolText(client, "old__quote")
	issuer.Revoke("access")
	shown := toolText(client, "old__quote")
	require.Equal(t, 1, issuer.Count("refresh_token"))
	require.Contains(t, shown, "[redacted]")

	local.Signal(syscall.SIGINT)
	require.Zero(t, local.Wait())
	restarted := plainLocal.start(t, env)
	restarted.Await(listeningLine)
	require.Contains(t, toolText(client, "old__quote"), "refused")
	require.Equal(t, 1, issuer.Count("authorization_code"))
	shown += local.Output.String() + restarted.Output.String() + apitest.NewOperator(t, base).OK("GET /admin/upstreams/old").Body
	for _, secret := range issuer.Secrets() {
		require.NotContains(t, shown, secret)
	}

	apitest.NewOperator(t, base).OK("POST /admin/upstreams/old/logout")
	client.Call("old__quote").Failed("needs_reauth", "no")
}

func TestCommandsThatPutAnUpstreamInServicePrintItsFirstCheck(t *testing.T) {
	t.Parallel()
	upstream, base := mcptest.NewServer(t), serve(t, redistest.Start(t), `{"mcpServers":{}}`, noScheduler).base
	run := func(args ...string) string {
		output, code := command(t, []string{"BREAKWATER_URL=" + base}, args...)
		require.Zero(t, code, output)
		return output
	}
	run("add", "docs", upstream.URL)
	run("add", "lazy", upstream.URL, "--set", "startup_mode=lazy_loading", "--set", "pin_tools=false")
	require.Empty(t, upstream.All(), "a quarantined or lazy upstream is not contacted")
	require.Contains(t, run("approve", "docs"), "Connected (2 tools)")
	require.Contains(t, run("add", "wiki", upstream.URL, "--approve", "--set", "pin_tools=false"), "Connected (2 tools)")
	run("disable", "docs")
	require.Contains(t, run("enable", "docs"), "Connected (2 tools)")
	run("disable", "docs")
	upstream.Stop()
	require.Contains(t, run("enable", "docs"), "refused the connection")
	apitest.NewOperator(t, base).Do("POST /admin/upstreams/docs/enable?check=maybe").Refused(http.StatusBadRequest, "check")
}
