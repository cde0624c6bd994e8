package acceptance

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// listsTools makes the upstream list its usual tools and some more.
func listsTools(more ...string) script {
	return mcptest.Result(`{"tools":` + strings.TrimSuffix(mcptest.Tools, "]") + "," + strings.Join(more, ",") + `]}`)
}

func plainTool(name string) string { return `{"name":"` + name + `","inputSchema":{"type":"object"}}` }

// relist has the upstreams listed again, and lets both instances learn of it.
func (f *fleet) relist() {
	f.tick(10 * time.Minute)
	f.advance(propagationTime)
}

func TestBadDefinitionsAreMendedOrLeftOutAndNamed(t *testing.T) {
	const lax, task, bad = `{"name":"lax"}`, `{"name":"task","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"}}`, `{"name":"bad","inputSchema":7}`
	f := newFleet(t)
	f.upstream.On("tools/list", listsTools(lax, task))
	f.relist()
	detail := f.requireStatus(healthyStatus).Get("health.detail").Str
	require.Contains(t, detail, `Mended on /mcp: tool "lax" (inputSchema is missing).`)
	require.Contains(t, detail, `Only on /mcp/docs: tool "task"`)

	f.upstream.On("tools/list", listsTools(lax, task, bad))
	f.relist()
	require.Contains(t, f.requireStatus("active ready closed: degraded configure").Get("health.detail").Str, `tool "bad" (inputSchema is not an object)`)
	require.Regexp(t, `(?s)tool lax +mended: .*tool task +left out: .*tool bad +left out: inputSchema is not an object`, f.runCommand(0, "tools"))
	for _, client := range []*mcptest.Client{f.clientAt("/mcp"), f.clientAt("/mcp").Open(mcptest.Legacy)} {
		require.Equal(t, `["upstream_servers","docs__read","docs__write","docs__lax"]`, toolNames(client))
		client.Call("docs__lax").Result()
	}
	require.Contains(t, f.openSession().Request("tools/list", "{}").Body, lax+","+task+","+bad)

	f.reconfigure("exclude_tools: [bad, lax, task]")
	require.Empty(t, f.requireStatus(healthyStatus).Get("health.detail").Str)
}

func TestSchemaIDOfOneUpstreamDoesNotDecideOnAnothersResults(t *testing.T) {
	f := prepareAggregateFleet(t, "")
	const tool = `{"name":"t","inputSchema":{"type":"object"},"outputSchema":{"$id":"result","type":"object","required":[%q]}}`
	f.upstream.On("tools/list", listsTools(fmt.Sprintf(tool, "a")))
	f.wiki.On("tools/list", listsTools(fmt.Sprintf(tool, "b")))
	require.Equal(t, `[["a"]]`, f.start().client.Request("tools/list", "{}").Result().Get("tools.#.outputSchema.required").Raw)
}

func TestToolFiltersApplyOnEveryRoute(t *testing.T) {
	f := newFleet(t, `include_tools: ["re?d", "wr*", "a/b"]`, `exclude_tools: ["WRITE*", "a/*"]`)
	f.upstream.On("tools/list", listsTools(plainTool("other"), plainTool("a/b")))
	f.relist()
	all := f.clientAt("/mcp")
	clients := map[*mcptest.Client]string{f.client: "", f.openSession(): "", all: "docs__", all.Open(mcptest.Legacy): "docs__"}
	requireListings := func() {
		t.Helper()
		for client, prefix := range clients {
			require.Equal(t, `["`+prefix+`read"]`, strings.Replace(toolNames(client), `"upstream_servers",`, "", 1))
		}
	}
	requireListings()
	for client, prefix := range clients {
		client.Call(prefix + "read").Result()
		for tool, key := range map[string]string{"write": "exclude_tools", "wrIte": "exclude_tools", "other": "include_tools", "READ": "include_tools"} {
			reply := client.Call(prefix + tool)
			reply.Failed("denied", "no")
			require.Contains(t, reply.Get("error.message").Str, key)
		}
	}
	require.Contains(t, all.Call("docs__a_b-bc7618d4").Get("error.message").Str, `exclude_tools setting of upstream "docs" rules out tool "a/b"`)

	legacy := f.client.Open("2025-03-26")
	legacy.Request("Tools/Call", `{"name":"write"}`).Failed("denied", "no")
	legacy.Request("tools/list ", `{}`).Failed("denied", "no")
	legacy.Post(`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"write"}}`).Refused(http.StatusForbidden, "exclude_tools")
	batch := legacy.Post(`[{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"write"}},{"jsonrpc":"2.0","id":2,"method":"tools/list"}]`)
	answers := batch.Body + fmt.Sprint(batch.Events)
	require.Contains(t, answers, "exclude_tools")
	require.Contains(t, answers, `"name":"read"`)
	require.NotContains(t, answers, `"name":"write"`)
	for _, request := range f.upstream.All() {
		require.Contains(t, []string{"", "read"}, request.Get("params.name").Str)
	}

	require.Equal(t, `[1,"Connected (1 tool)"]`, f.healthEntry("docs").Get("[tools,health.summary]").Raw)
	shown := f.runCommand(0, "tools")
	require.Contains(t, shown, "(3 hidden)")
	require.NotContains(t, shown, "write")

	f.upstream.Stop()
	requireListings()
}

func TestResumedListingIsFiltered(t *testing.T) {
	f := newFleet(t, "exclude_tools: [write]")
	client := f.openSession()
	f.upstream.On("tools/list", func(x *mcptest.Exchange) { x.Event("1", mcptest.Progress) })
	cut := client.Request("tools/list", "{}")
	answer := `{"jsonrpc":"2.0","id":` + f.upstream.Requests("tools/list")[0].Get("id").Raw + `,"result":{"tools":` + mcptest.Tools + `}}`
	f.upstream.On(mcptest.Get, func(x *mcptest.Exchange) { x.Event("2", answer) })
	require.Equal(t, `["read"]`, client.With("Last-Event-ID", cut.Events[0].ID).Listen().Finish().Result().Get("tools.#.name").Raw)
}

func TestChangedFilterReachesOpenClients(t *testing.T) {
	f := newFleet(t)
	f.upstream.On(mcptest.Get, func(x *mcptest.Exchange) {
		x.Stream(": open\n\n")
		x.Hang()
	})
	f.relist()
	subscription := f.clientAt("/mcp").Start("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
	subscription.Next()
	streams := []*mcptest.Stream{subscription, f.openSession().Listen(), f.clientAt("/mcp").Open(mcptest.Legacy).Listen()}
	f.reconfigure("exclude_tools: [write]")
	for _, stream := range streams {
		require.Contains(t, stream.Next().Data, "tools/list_changed")
		stream.Close()
	}
}

func TestHiddenToolsNeedNoApprovalAndGetNone(t *testing.T) {
	f := newFleet(t, "pin_tools: true", "exclude_tools: [write, extra]")
	f.relist()
	require.Equal(t, "1 changed tool awaiting approval", f.healthEntry("docs").Get("health.summary").Str)
	digest := f.operator().OK("GET /admin/upstreams/docs").Get("digest").Str
	f.upstream.On("tools/list", listsTools(plainTool("extra")))
	f.relist()
	f.runCommand(0, "approve", "docs", "--digest", digest)
	f.requireStatus(healthyStatus)

	f.reconfigure("pin_tools: true")
	f.client.Call("write").Failed("unapproved", "no")
	require.Equal(t, "2 changed tools awaiting approval", f.healthEntry("docs").Get("health.summary").Str)
}

// unlockTools makes a legacy upstream give more tools to each session that calls "unlock". answer answers that call.
func (f *fleet) unlockTools(answer script) {
	var unlocked sync.Map
	f.upstream.SpeakOnly(mcptest.Legacy)
	f.upstream.On("unlock", func(x *mcptest.Exchange) {
		unlocked.Store(x.Session, true)
		answer(x)
	})
	f.upstream.On("tools/list", func(x *mcptest.Exchange) {
		if _, ok := unlocked.Load(x.Session); ok {
			listsTools(plainTool("unlock"), plainTool("a/b"), plainTool("hidden"))(x)
		} else {
			listsTools(plainTool("unlock"))(x)
		}
	})
}

func announceTools(x *mcptest.Exchange) {
	x.Event("", listChanged)
	x.Result(`{"content":[]}`)
}

const (
	sharedTools   = `["upstream_servers","docs__read","docs__write","docs__unlock"]`
	unlockedTools = `["upstream_servers","docs__read","docs__write","docs__unlock","docs__a_b-bc7618d4"]`
)

func TestToolsOfOneSessionShowToItsClientAlone(t *testing.T) {
	f := newFleet(t, "exclude_tools: [hidden]")
	f.unlockTools(announceTools)
	f.relist()
	all := f.clientAt("/mcp")
	client, other := all.Open(mcptest.Legacy), all.Open(mcptest.Legacy)
	other.Call("docs__read").Result()
	require.Contains(t, client.Call("docs__unlock").Events[0].Data, "tools/list_changed")
	for range 2 { // once on each instance
		require.Equal(t, unlockedTools, toolNames(client))
	}
	for range 2 {
		client.Call("docs__a_b-bc7618d4").Result()
	}
	require.Equal(t, 2, f.upstream.Count("a/b"))
	f.relist()
	require.Equal(t, sharedTools, toolNames(other))
	require.Equal(t, sharedTools, toolNames(all))

	f.upstream.ForgetSessions(http.StatusNotFound)
	require.Equal(t, sharedTools, toolNames(client), "the upstream has lost them with the session")
}

func TestChangeBeforeTheSessionsStreamHasOpenedIsAnnounced(t *testing.T) {
	f := newFleet(t, "exclude_tools: [hidden]")
	unlocked := make(chan struct{})
	f.unlockTools(mcptest.Result(`{"content":[]}`))
	f.upstream.On("initialize", func(x *mcptest.Exchange) {
		x.OpenSession()
		x.Result(`{"protocolVersion":"` + mcptest.Legacy + `","capabilities":{"tools":{"listChanged":true}}}`)
	})
	f.upstream.On(mcptest.Get, func(x *mcptest.Exchange) {
		x.Await(unlocked)
		x.Stream(": open\n\n")
		x.Hang()
	})
	f.relist()
	client := f.clientAt("/mcp").Open(mcptest.Legacy)
	stream := client.Listen()
	defer stream.Close()
	client.Call("docs__unlock").Result()
	close(unlocked)
	require.Contains(t, stream.Next().Data, "tools/list_changed")
	require.Equal(t, unlockedTools, toolNames(client))
}

func TestPinnedUpstreamHasNoToolsOfOneSession(t *testing.T) {
	f := newFleet(t, "pin_tools: true")
	f.unlockTools(announceTools)
	f.adminAction("approve")
	client := f.clientAt("/mcp").Open(mcptest.Legacy)
	require.NotContains(t, fmt.Sprint(client.Call("docs__unlock").Events), "list_changed")
	require.Equal(t, sharedTools, toolNames(client))
	client.Call("docs__hidden").Failed("unapproved", "no")
}

func TestListingWaitsForAFirstCheckOnAnotherInstance(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	asked := make(chan struct{})
	f.upstream.On("tools/list", succeedAfter(asked))
	f.start()
	checked := testkit.Go(func() int { return f.tick(0) })
	f.awaitRequests("tools/list", 1)
	url := f.observedURL(f.b, func(*http.Request) { close(asked) })
	require.Equal(t, `["upstream_servers","docs__read","docs__write"]`, toolNames(f.client.At(strings.TrimSuffix(url, "/docs"))))
	require.Equal(t, 1, testkit.Receive(t, checked))
}
