package acceptance

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
)

func TestClientThatStartsInAnOutageStillConnects(t *testing.T) {
	f := newHub(t, "defaults: {probe_timeout: 300ms, heal_sessions: false, failure_threshold: 0}")
	for name, server := range map[string]*mcptest.Server{"docs": f.upstream, "wiki": f.wiki} {
		for _, outage := range []func(*mcptest.Exchange){drop, hang, mcptest.Status(http.StatusBadGateway)} {
			server.On(mcptest.Everything, outage)
			modern := f.at("/mcp/" + name)
			require.Equal(t, `["2025-06-18","scripted"]`, modern.Post(mcptest.Hello("2025-06-18")).Result().Get("[protocolVersion,serverInfo.name]").Raw)
			legacy := modern.Open(mcptest.Legacy)
			legacy.Request("ping", `{}`).Result()
			legacy.Request("logging/setLevel", `{"level":"info"}`).Result()
			for _, client := range []*mcptest.Client{modern, legacy} {
				require.Equal(t, mcptest.Tools, client.Request("tools/list", `{}`).Result().Get("tools").Raw)
			}
			require.Equal(t, name == "wiki", modern.Request("server/discover", `{}`).Get("result.supportedVersions").Exists())

			server.On(mcptest.Everything, nil)
			legacy.Call("write").Result()
		}
	}
	require.Equal(t, 3, f.upstream.Count("logging/setLevel"))

	f.act("disable")
	f.pass(everywhere)
	f.at("/mcp/docs").Post(mcptest.Hello(mcptest.Legacy)).Failed("disabled", "no")
}
