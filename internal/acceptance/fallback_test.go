package acceptance

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestClientThatStartsInAnOutageStillConnects(t *testing.T) {
	f := newAggregateFleet(t, "defaults: {probe_timeout: 300ms, heal_sessions: false, failure_threshold: 0}")
	for name, server := range map[string]*mcptest.Server{"docs": f.upstream, "wiki": f.wiki} {
		for _, outage := range []script{drop, hang, mcptest.Status(http.StatusBadGateway)} {
			server.On(mcptest.Everything, outage)
			modern := f.clientAt("/mcp/" + name)
			require.Equal(t, `["2025-06-18","scripted"]`, modern.Post(mcptest.InitializeRequest("2025-06-18")).Result().Get("[protocolVersion,serverInfo.name]").Raw)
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

	f.adminAction("disable")
	f.advance(propagationTime)
	f.clientAt("/mcp/docs").Post(mcptest.InitializeRequest(mcptest.Legacy)).Failed("disabled", "no")
}

func TestCallIsCancelledWhileItsSessionIsBeingOpened(t *testing.T) {
	f := newAggregateFleet(t, "")
	f.upstream.Stop()
	client, release := f.clientAt("/mcp/docs").Open(mcptest.Legacy), make(chan struct{})
	f.upstream.On("initialize", succeedAfter(release))
	f.upstream.Start()
	call := testkit.Go(func() *mcptest.Reply {
		return client.With("Accept", "application/json").Post(`{"jsonrpc":"2.0","id":77,"method":"tools/call","params":{"name":"write"}}`)
	})
	f.awaitRequests("initialize", 2)
	client.Post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":77}}`)
	close(release)
	testkit.Receive(t, call).Refused(http.StatusOK, "cancelled by the client")
	require.Zero(t, f.upstream.Count("write"))
}
