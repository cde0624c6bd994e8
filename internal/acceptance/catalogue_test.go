package acceptance

import (
	"crypto/rand"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
)

// syncInterval is the default of tool_sync_interval.
const syncInterval = 10 * time.Minute

func TestCatalogueHoldsEveryPageAsItWasWritten(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("server/discover", mcptest.Result(`{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{},"prompts":{},"resources":{}}}`))
	f.upstream.On("tools/list", func(x *mcptest.Exchange) {
		x.Result(map[string]string{
			"":     `{"tools":[{"name":"a","x":{"big":9007199254740993,"price":1.10}}],"nextCursor":"p\"2"}`,
			`p"2`:  `{"tools":[],"nextCursor":"last"}`,
			"last": `{"tools":[{"name":"b"}],"nextCursor":null}`,
		}[x.Get("params.cursor").Str])
	})
	f.upstream.On("prompts/list", mcptest.Result(`{"prompts":[{"name":"p"}]}`))
	f.upstream.On("resources/list", mcptest.Result(`{"resources":[{"uri":"a:b"}]}`))
	f.upstream.On("resources/templates/list", rpcError(http.StatusNotFound, -32601, "no"))
	f.tick(0)

	want := `{"prompts":[{"name":"p"}],"resourceTemplates":[],"resources":[{"uri":"a:b"}],` +
		`"tools":[{"name":"a","x":{"big":9007199254740993,"price":1.10}},{"name":"b"}]}`
	require.Equal(t, want, f.operator().OK("GET /admin/upstreams/docs").Get("catalogue").Raw)
	require.Equal(t, "tools/list", f.upstream.Requests("tools/list")[0].Header.Get("Mcp-Method"))

	f.upstream.On("prompts/list", rpcError(http.StatusOK, -32603, "oops"))
	f.upstream.On("resources/list", mcptest.Status(http.StatusInternalServerError))
	f.tick(syncInterval)
	require.Contains(t, f.requireStatus(healthyStatus).Get("last_error.message").Str, "HTTP 500 Internal Server Error, for resources/list")
	f.tick(time.Minute)
	require.Equal(t, 3, f.upstream.Count("resources/list"))
	f.breakUpstream()
	f.tick(syncInterval)
	require.Equal(t, want, f.operator().OK("GET /admin/upstreams/docs").Get("catalogue").Raw, "a failed listing keeps the stored catalogue")
}

func TestChangedListingIsNoticedAtTheNextSync(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	f.tick(syncInterval)
	f.upstream.On("tools/list", mcptest.Result(`{"tools":[{"name":"only"}]}`))
	f.tick(checkInterval)
	require.Equal(t, int64(2), f.requireStatus(healthyStatus).Get("tools").Int())
	f.tick(syncInterval)
	require.Equal(t, int64(1), f.requireStatus(healthyStatus).Get("tools").Int())
	require.Equal(t, 1, f.upstream.Count("initialize"), "all over one session")

	events := f.operator().OK("GET /admin/events?type=catalogue").Get("events").Array()
	require.Len(t, events, 1)
	require.Contains(t, events[0].Get("message").Str, "1 tool, 0 prompts")
}

func TestListingThatFailsIsAFailedCheckAndNoOutage(t *testing.T) {
	f := newFleet(t, "auto_disable_after: 0")
	f.upstream.On("tools/list", func(x *mcptest.Exchange) { mcptest.Result(`{"tools":[],"nextCursor":"` + rand.Text() + `"}`)(x) })
	for range 5 {
		f.tick(time.Minute)
	}
	require.Contains(t, f.requireStatus("active error closed: unhealthy restart").Get("health.detail").Str, "pages that do not end")
	f.upstream.On("tools/list", drop)
	f.tickEachMinuteFor(5 * time.Minute)
	f.requireStatus("active error closed: unhealthy restart")
	f.client.Call("write").Result()
}

func TestReadOnlyToolIsSentAgain(t *testing.T) {
	inBothEras(t, func(_ *testing.T, f *fleet, client *mcptest.Client) {
		f.upstream.On("read", failOnce(drop))
		client.Call("read").Failed("upstream_error", "unknown") // the tool has not been listed yet

		f.tick(0)
		f.advance(propagationTime)
		for _, tool := range []string{"read", "write"} {
			f.upstream.On(tool, failOnce(drop))
		}
		client.Call("read").Result()
		client.Call("write").Failed("upstream_error", "unknown")

		f.upstream.On("tools/list", mcptest.Result(`{"tools":[{"name":"read","annotations":{"readOnlyHint":true}},{"name":"read"}]}`))
		f.adminAction("refresh-tools")
		f.advance(propagationTime)
		for range 2 {
			f.upstream.On("read", failOnce(drop))
			client.Call("read").Failed("upstream_error", "unknown")
		}
	})
}

func TestEvictedCatalogueIsListedAgain(t *testing.T) {
	f := newFleet(t, "tool_sync_interval: 0")
	f.tick(0)
	require.NoError(t, f.redis.Client.Del(t.Context(), f.redis.Keys(t, "*:catalogue:*")...).Err())
	f.tick(0)
	require.Equal(t, int64(2), f.requireStatus(healthyStatus).Get("tools").Int())
}
