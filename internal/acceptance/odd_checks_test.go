package acceptance

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
)

// minCheckGap is the shortest time between two checks of an upstream.
const minCheckGap = time.Second

func TestChecksUseAListingWhenPingDoesNotWork(t *testing.T) {
	t.Parallel()
	for name, ping := range map[string]script{
		"an empty stream": func(x *mcptest.Exchange) { x.Stream("") },
		"an empty body":   func(x *mcptest.Exchange) { x.Respond(http.StatusOK, "") },
		"plain text":      func(x *mcptest.Exchange) { x.Respond(http.StatusOK, "pong") },
		"202":             mcptest.Status(http.StatusAccepted),
		"400":             mcptest.Status(http.StatusBadRequest),
		"401":             mcptest.Status(http.StatusUnauthorized),
		"404":             mcptest.Status(http.StatusNotFound),
		"500":             mcptest.Status(http.StatusInternalServerError),
		"an error":        rpcError(http.StatusOK, -32603, "unknown method"),
		"dropped":         drop,
		"silence":         hang,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, "probe_timeout: 1s")
			f.tick(0)
			f.upstream.On("ping", ping)
			f.requireCheckDueIn(checkInterval)
			f.requireStatus(healthyStatus)

			before := len(f.upstream.All())
			f.requireCheckDueIn(checkInterval)
			f.requireStatus(healthyStatus)
			require.Len(t, f.upstream.All()[before:], 1)
			require.Equal(t, "tools/list", f.upstream.All()[before].Name)
			require.Equal(t, 1, f.upstream.Count("initialize"))
		})
	}
}

func TestSlowUpstreamIsDegradedAndStaysInService(t *testing.T) {
	f := newFleet(t, "probe_timeout: 500ms", "auto_disable_after: 0")
	f.tick(0)
	f.upstream.On(mcptest.Everything, func(x *mcptest.Exchange) {
		time.Sleep(550 * time.Millisecond)
		x.Succeed()
	})
	for range 4 {
		f.requireCheckDueIn(checkInterval)
		require.Contains(t, f.requireStatus("active ready closed: degraded configure").Get("health.detail").Str, "probe_timeout")
	}
	f.repairUpstream()
	f.requireCheckDueIn(checkInterval)
	f.requireStatus(healthyStatus)
}

func TestOlderRevisionIsTriedWhenTheNewestIsRefused(t *testing.T) {
	t.Parallel()
	for name, refuse := range map[string]script{
		"-32602": rpcError(http.StatusOK, -32602, "unsupported"), "-32603": rpcError(http.StatusOK, -32603, "unsupported"), "400": mcptest.Status(http.StatusBadRequest),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.upstream.On("initialize", func(x *mcptest.Exchange) {
				if x.Get("params.protocolVersion").Str > "2025-03-26" {
					refuse(x)
				} else {
					x.Succeed()
				}
			})
			f.tick(0)
			require.Equal(t, "2025-03-26", f.requireStatus(healthyStatus).Get("protocol").Str)
			f.advance(propagationTime)
			require.Equal(t, "2025-03-26", f.client.Post(mcptest.InitializeRequest(mcptest.Legacy)).Result().Get("protocolVersion").Str)
			for client, prefix := range f.clientsOfEveryKind() {
				client.Call(prefix + "write").Result()
			}
		})
	}
}

func TestInitializeWithTheModernHeaderOpensASession(t *testing.T) {
	f := newFleet(t)
	for _, path := range []string{"/mcp", "/mcp/docs"} {
		reply := f.clientAt(path).With("Mcp-Protocol-Version", mcptest.Modern).Post(mcptest.InitializeRequest(mcptest.Legacy))
		require.Equal(t, mcptest.Legacy, reply.Result().Get("protocolVersion").Str)
		require.NotEmpty(t, reply.Header.Get("Mcp-Session-Id"))
	}
}

func TestToolsAreListedWhateverTheCapabilitiesSay(t *testing.T) {
	t.Parallel()
	for _, capabilities := range []string{`{}`, `{"tools":[]}`, `{"tools":true}`, `{"tools":null}`, `[]`} {
		t.Run(capabilities, func(t *testing.T) {
			f := newFleet(t, "bridge: always")
			f.upstream.On("initialize", mcptest.Result(`{"protocolVersion":"2025-11-25","capabilities":`+capabilities+`,"serverInfo":{"name":"s","version":"1"}}`))
			f.tick(0)
			require.Equal(t, "Connected (2 tools)", f.requireStatus(healthyStatus).Get("health.summary").Str)
			f.advance(propagationTime)
			require.Equal(t, `{"tools":{}}`, f.client.Request("server/discover", `{}`).Result().Get("capabilities").Raw)
		})
	}
}

func TestUpstreamWithoutToolsIsHealthyHoweverItSaysSo(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("initialize", mcptest.Result(`{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"s","version":"1"}}`))
	f.upstream.On("tools/list", mcptest.Status(http.StatusInternalServerError))
	f.tick(0)
	require.Equal(t, "Connected (0 tools)", f.requireStatus(healthyStatus).Get("health.summary").Str)
}

func TestEmptyListingIsRepeatedSoonButNotForEver(t *testing.T) {
	f := newFleet(t)
	var ready atomic.Bool
	f.upstream.On("tools/list", func(x *mcptest.Exchange) {
		if ready.Load() {
			x.Succeed()
		} else {
			x.Result(`{"tools":[]}`)
		}
	})
	for range 9 {
		f.tick(time.Second)
	}
	ready.Store(true)
	f.tick(3 * time.Second)
	require.Equal(t, "Connected (2 tools)", f.requireStatus(healthyStatus).Get("health.summary").Str)

	ready.Store(false)
	f.tick(10 * time.Minute)
	f.tick(2 * time.Minute)
	listings := f.upstream.Count("tools/list")
	f.tick(5 * time.Minute)
	require.Equal(t, listings, f.upstream.Count("tools/list"))
}

func TestAdviceNamesTheSettingToChange(t *testing.T) {
	t.Parallel()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusProxyAuthRequired) }))
	t.Cleanup(proxy.Close)
	for name, c := range map[string]struct {
		key     string
		prepare func(*fleet)
	}{
		"HTTP+SSE": {"type", func(f *fleet) {
			f.upstream.On(mcptest.Everything, func(x *mcptest.Exchange) {
				if x.Name != mcptest.Get {
					mcptest.Status(http.StatusMethodNotAllowed)(x)
					return
				}
				x.Stream("event: endpoint\ndata: /messages\n\n")
				x.Hang()
			})
		}},
		"a wrong path": {"url", func(f *fleet) { f.upstream.On(mcptest.Everything, mcptest.Status(http.StatusNotFound)) }},
		"the wrong era": {"protocol", func(f *fleet) {
			f.upstream.SpeakOnly(mcptest.Legacy)
			f.reconfigure("protocol: " + mcptest.Modern)
		}},
		"a refused revision": {"protocol", func(f *fleet) {
			f.upstream.On("initialize", rpcError(http.StatusOK, -32602, "unsupported"))
			f.reconfigure("protocol: " + mcptest.Legacy)
		}},
		"a host name": {"headers", func(f *fleet) { f.upstream.On(mcptest.Everything, mcptest.Status(http.StatusMisdirectedRequest)) }},
		"a proxy":     {"proxy", func(f *fleet) { f.reconfigure("proxy: " + proxy.URL) }},
		"a tunnel": {"proxy", func(f *fleet) {
			f.writeConfig("mcpServers: {docs: {url: 'https://" + proxy.Listener.Addr().String() + "', proxy: '" + proxy.URL + "'}}")
			f.reload()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			c.prepare(f)
			f.tick(0)
			require.Contains(t, f.requireStatus("active error closed: unhealthy configure").Get("health.detail").Str, "its "+c.key+" setting")
			f.advance(propagationTime)
			reply := f.clientAt("/mcp").Open(mcptest.Legacy).Call("docs__write")
			require.Equal(t, `["no","configure"]`, reply.Get("error.data.[executed,action]").Raw, reply.Body)
			require.Contains(t, reply.Get("error.message").Str, "its "+c.key+" setting")
		})
	}
}

func TestVerdictQuotesTheErrorBehindAStatus(t *testing.T) {
	f := newFleet(t, "headers: {X-Api-Key: a-stored-secret-value}")
	f.upstream.On(mcptest.Everything, errorWithoutID("no tenant for a-stored-secret-value"))
	f.tick(0)
	detail := f.requireStatus("active error closed: unhealthy restart").Get("health.detail").Str
	require.Contains(t, detail, `It said "no tenant for`)
	require.NotContains(t, detail, "a-stored-secret-value")
}
