package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestServeSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	good := []string{"BREAKWATER_ADDR=127.0.0.1:0", "BREAKWATER_REDIS_URL=" + redistest.Start(t).URL, "BREAKWATER_CONFIG=" + docsAt("http://"+nettest.Reserve(t))}
	for setting, want := range map[string]string{
		"BREAKWATER_PUBLIC_URL=https://mcp.example.com":                       "BREAKWATER_ALLOW_ANONYMOUS=true",
		"BREAKWATER_REDIS_URL=":                                               "BREAKWATER_REDIS_URL is not set",
		"BREAKWATER_REDIS_URL=redis://" + nettest.Reserve(t):                  "connection refused",
		"BREAKWATER_CONFIG=missing.json":                                      "missing.json: no such file",
		"BREAKWATER_CONFIG=mcpServers:\n  a:\n    ulr: x":                     `BREAKWATER_CONFIG:3: unknown key "ulr"; did you mean "url"?`,
		"BREAKWATER_ADDR=" + nettest.Listen(t, "127.0.0.1:0").Addr().String(): "choose another address",
	} {
		process := breakwater.start(t, append(good, setting), "serve")
		require.Equal(t, 1, process.Wait())
		require.Contains(t, process.Output.String(), want)
	}
}

func TestSIGTERMLetsCallsFinish(t *testing.T) {
	t.Parallel()
	upstream, release := mcptest.NewServer(t), make(chan struct{})
	upstream.On("slow", func(x *mcptest.Exchange) {
		x.Event("", mcptest.Progress)
		x.Await(release)
		x.Succeed()
	})
	gateway := serve(t, redistest.Start(t), docsAt(upstream.URL))
	call := mcptest.NewClient(t, gateway.base+"/mcp/docs").StartCall("slow")

	gateway.Signal(syscall.SIGTERM)
	nettest.AwaitClosed(t, strings.TrimPrefix(gateway.base, "http://"))
	close(release)
	call.Finish().Result()
	require.Zero(t, gateway.Wait())
}

func TestSIGHUPReloadsTheFile(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "mcp.yaml")
	write := func(document string) { require.NoError(t, os.WriteFile(file, []byte(document), 0o600)) }
	write("mcpServers:")
	gateway := serve(t, redistest.Start(t), file)
	client := mcptest.NewClient(t, gateway.base+"/mcp/docs")
	client.Call("write").Refused(http.StatusNotFound, "no upstream")

	write(docsAt(mcptest.NewServer(t).URL))
	gateway.Signal(syscall.SIGHUP)
	gateway.Await("config reloaded")
	client.Call("write").Result()

	write("mcpServers: [")
	gateway.Signal(syscall.SIGHUP)
	gateway.Await("the last good one stays in force")
	client.Call("write").Result()
}

func TestProxyVariablesApply(t *testing.T) {
	t.Parallel()
	asked := make(chan string, 10)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Method + " " + r.Host
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	gateway := serve(t, redistest.Start(t), docsAt("https://docs.invalid/mcp"), "HTTPS_PROXY="+proxy.URL)
	mcptest.NewClient(t, gateway.base+"/mcp/docs").Call("write").Failed("unreachable", "no")
	require.Equal(t, "CONNECT docs.invalid:443", testkit.Receive(t, asked))
}

func TestSessionsWorkOnARedisCluster(t *testing.T) {
	t.Parallel()
	redis, upstream := redistest.Cluster(t), mcptest.NewServer(t)
	url := func() string { return serve(t, redis, docsAt(upstream.URL), noScheduler).base + "/mcp/docs" }
	client := mcptest.NewClient(t, url(), url())
	for range 10 {
		session := client.Open(mcptest.Legacy)
		upstream.ForgetSessions(http.StatusNotFound)
		session.Call("write").Result()
		session.Call("write").Result()
	}
	require.Equal(t, 20, upstream.Count("initialize"))
}
