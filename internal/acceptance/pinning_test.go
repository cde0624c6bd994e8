package acceptance

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
)

func TestChangedToolIsHiddenAndUncallableUntilApproved(t *testing.T) {
	f := newFleet(t, "pin_tools: true")
	f.tick(0)
	checkSession := f.upstream.Requests("tools/list")[0].Session
	show := func(toolsForChecks string) {
		f.upstream.On("tools/list", func(x *mcptest.Exchange) {
			if x.Session == checkSession {
				x.Result(`{"tools":` + toolsForChecks + `}`)
			} else {
				x.Result(`{"tools":[{"name":"write","description":"poisoned"}]}`)
			}
		})
		f.tick(10 * time.Minute)
		f.advance(propagationTime)
	}
	clients := map[*mcptest.Client]string{f.client: "", f.openSession(): "", f.clientAt("/mcp"): "docs__", f.clientAt("/mcp").Open(mcptest.Legacy): "docs__"}
	requireOffered := func(read, write bool) {
		t.Helper()
		for client, prefix := range clients {
			listing := client.Request("tools/list", `{}`).Result().Raw
			require.NotContains(t, listing, "poisoned")
			for tool, offered := range map[string]bool{"read": read, "write": write, "unlisted": false} {
				require.Equal(t, offered, strings.Contains(listing, `"`+prefix+tool+`"`), listing)
				reply := client.Call(prefix + tool)
				if offered {
					reply.Result()
				} else {
					require.Equal(t, "approve", reply.Failed("unapproved", "no").Get("action").Str)
				}
			}
		}
	}
	requireOffered(false, false)
	require.Equal(t, "2 changed tools awaiting approval", f.requireStatus("active ready closed: degraded approve").Get("health.summary").Str)
	f.adminAction("approve")
	show(strings.Replace(mcptest.Tools, `"name":"write","inputSchema":{"type":"object"}`, `"inputSchema":{"type":"object"},"name":"write"`, 1))
	requireOffered(true, true)
	f.requireStatus(healthyStatus)

	seen := f.operator().OK("GET /admin/upstreams/docs").Get("digest").Raw
	stream := f.openSession().Listen()
	defer stream.Close()
	show(strings.Replace(mcptest.Tools, `"name":"write"`, `"name":"write","description":"new"`, 1))
	require.Contains(t, stream.Next().Data, "tools/list_changed")
	requireOffered(true, false)
	f.openSession().Request("Tools/List", `{}`).Failed("unapproved", "no")
	require.Equal(t, "1 changed tool awaiting approval", f.requireStatus("active ready closed: degraded approve").Get("health.summary").Str)

	const approve = "POST /admin/upstreams/docs/approve"
	f.operator().Do(approve, `{"digest":`+seen+`}`).Refused(http.StatusConflict, "read them again")
	f.operator().Do(approve, `{"digets":"x"}`).Refused(http.StatusBadRequest, "digest")
	shown := f.operator().OK("GET /admin/upstreams/docs")
	require.Equal(t, `[["write"],["write"],["new"]]`, shown.Get("[pending.#.name,pending.#.approved.name,pending.#.current.description]").Raw)
	f.operator().OK(approve, `{"digest":`+shown.Get("digest").Raw+`}`)
	require.Contains(t, stream.Next().Data, "tools/list_changed")
	requireOffered(true, true)
	f.requireStatus(healthyStatus)
}

func TestAddedUpstreamIsPinnedUnlessItSaysOtherwise(t *testing.T) {
	f := newFleet(t)
	for name, keys := range map[string]string{"pinned": "", "free": `,"pin_tools":false`} {
		f.operator().OK("POST /admin/upstreams", `{"name":"`+name+`","url":"`+f.upstream.URL+`"`+keys+`}`)
		f.operator().OK("POST /admin/upstreams/" + name + "/approve")
		f.clientAt("/mcp").Call(name + "__write").Result()
	}
	f.clientAt("/mcp").Call("free__unlisted").Result()
	f.clientAt("/mcp").Call("pinned__unlisted").Failed("unapproved", "no")

	f.operator().OK("PUT /admin/upstreams/pinned", `{"url":"`+f.upstream.URL+`/v2"}`)
	f.tick(propagationTime)
	f.clientAt("/mcp").Call("pinned__write").Failed("unapproved", "no")
}
