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
	good := []string{"BREAKWATER_ADDR=127.0.0.1:0", "BREAKWATER_REDIS_WAIT=1s", "BREAKWATER_REDIS_URL=" + redistest.Start(t).URL, "BREAKWATER_CONFIG=" + docsAt("http://"+nettest.Reserve(t))}
	for setting, want := range map[string]string{
		"BREAKWATER_PUBLIC_URL=https://mcp.example.com":                             "BREAKWATER_ALLOW_ANONYMOUS=true",
		"BREAKWATER_REDIS_URL=":                                                     "BREAKWATER_REDIS_URL is not set",
		"BREAKWATER_REDIS_URL=redis://" + nettest.Reserve(t):                        "connection refused",
		"BREAKWATER_TLS_CERT=cert.pem":                                              "go together",
		"BREAKWATER_TRUSTED_PROXIES=nginx":                                          "neither an address nor a network",
		"BREAKWATER_ADMIN_ADDR=" + nettest.Listen(t, "127.0.0.1:0").Addr().String(): "choose another address with BREAKWATER_ADMIN_ADDR",
		"BREAKWATER_CONFIG=missing.json":                                            "missing.json: no such file",
		"BREAKWATER_CONFIG=mcpServers:\n  a:\n    ulr: x":                           `BREAKWATER_CONFIG:3: unknown key "ulr"; did you mean "url"?`,
		"BREAKWATER_ADDR=" + nettest.Listen(t, "127.0.0.1:0").Addr().String():       "choose another address",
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

func TestInstanceServesButIsNotReadyDuringTheShutdownDelay(t *testing.T) {
	t.Parallel()
	gateway := serve(t, redistest.Start(t), docsAt(mcptest.NewServer(t).URL), "BREAKWATER_SHUTDOWN_DELAY=1h")
	gateway.Signal(syscall.SIGTERM)
	gateway.Await("no longer ready, but still serving")
	require.Equal(t, http.StatusServiceUnavailable, get(t, gateway.base+"/readyz").Status)
	require.Equal(t, http.StatusOK, get(t, gateway.base+"/healthz").Status)
	mcptest.NewClient(t, gateway.base+"/mcp/docs").Open(mcptest.Legacy).Call("write").Result()
}

func TestServeWaitsForRedisButNotForAWrongPassword(t *testing.T) {
	t.Parallel()
	redis := redistest.Real(t)
	redis.Process.Kill()
	env := []string{anyPort, "BREAKWATER_REDIS_WAIT=1h", "BREAKWATER_CONFIG=mcpServers: {}"}
	early, stopped := breakwater.start(t, append(env, "BREAKWATER_REDIS_URL="+redis.URL), "serve"), breakwater.start(t, append(env, "BREAKWATER_REDIS_URL="+redis.URL), "serve")
	stopped.Await("waiting for Redis")
	stopped.Signal(syscall.SIGTERM)
	require.Equal(t, 1, stopped.Wait())
	early.Await("waiting for Redis")
	redis.Launch(t)
	early.Await(listeningLog)

	require.NoError(t, redis.Client.ConfigSet(t.Context(), "requirepass", "right").Err())
	for _, credentials := range []string{"", ":wrong@"} {
		refused := breakwater.start(t, append(env, "BREAKWATER_REDIS_URL=redis://"+credentials+redis.Addr()), "serve")
		require.Equal(t, 1, refused.Wait())
		require.NotContains(t, refused.Output.String(), "waiting for Redis")
	}
}

func TestEvictionPolicyThatCanLoseDataIsWarnedOf(t *testing.T) {
	t.Parallel()
	redis := redistest.Real(t, "--maxmemory", "64mb")
	for policy, warned := range map[string]bool{"allkeys-lru": true, "volatile-lru": false, "noeviction": false} {
		require.NoError(t, redis.Client.ConfigSet(t.Context(), "maxmemory-policy", policy).Err())
		doctor := breakwater.start(t, []string{"BREAKWATER_REDIS_URL=" + redis.URL, "BREAKWATER_CONFIG=mcpServers: {}"}, "doctor")
		require.Zero(t, doctor.Wait())
		for _, output := range []string{doctor.Output.String(), serve(t, redis, "mcpServers: {}").Output.String()} {
			require.Equal(t, warned, strings.Contains(output, "maxmemory-policy"), output)
		}
	}
}
