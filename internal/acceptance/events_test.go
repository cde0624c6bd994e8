package acceptance

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
)

func TestEventsAreFilteredAndPaged(t *testing.T) {
	f := newFleet(t)
	start := f.operator().OK("GET /admin/events?order=oldest").Get("next").Str
	f.addWiki("")
	require.NotEmpty(t, start)
	require.Len(t, f.operator().OK("GET /admin/events?order=oldest&cursor="+start).Get("events").Array(), 1)
	var want []string
	for range 4 {
		f.adminAction("disable")
		f.operator().OK("POST /admin/upstreams/wiki/disable")
		f.adminAction("enable")
		f.operator().OK("POST /admin/upstreams/wiki/enable")
		want = append(want, "disabled", "active")
		f.advance(time.Hour)
	}
	require.Equal(t, want, f.allPages("GET /admin/events?upstream=docs&limit=3&order=oldest", "events.#.to"))
	slices.Reverse(want)
	require.Equal(t, want, f.allPages("GET /admin/events?upstream=docs&limit=3", "events.#.to"))
	require.Len(t, f.allPages("GET /admin/events?limit=1&since="+f.clock.Now().Add(-90*time.Minute).UTC().Format(time.RFC3339), "events.#.id"), 4)

	end := f.operator().OK("GET /admin/events?order=oldest").Get("next").Str
	f.adminAction("lazy")
	require.JSONEq(t, `["lazy_loading"]`, f.operator().OK("GET /admin/events?order=oldest&cursor="+end).Get("events.#.to").Raw)
	require.Contains(t, f.log.String(), "event=admin_state from=active to=lazy_loading")
}

func TestUpstreamKeepsItsLastHundredErrors(t *testing.T) {
	f := newFleet(t, "failure_threshold: 0")
	f.upstream.On("broken", drop)
	for range 110 {
		f.client.Call("broken")
	}
	f.upstream.On(mcptest.Everything, mcptest.Status(http.StatusForbidden))
	f.tick(0)
	require.Len(t, f.allPages("GET /admin/upstreams/docs/errors?limit=30", "events.#.id"), 100)
	require.Equal(t, []string{"denied"}, f.allPages("GET /admin/upstreams/docs/errors?type=check_failed", "events.#.class"))
	require.Len(t, f.allPages("GET /admin/upstreams/docs/errors?class=upstream_error", "events.#.id"), 99)
}
