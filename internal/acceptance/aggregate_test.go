package acceptance

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestUpstreamsThatAreDownDelayNobody(t *testing.T) {
	dead := mcptest.NewServer(t)
	f := newAggregateFleet(t, fmt.Sprintf("  dead: {url: %q}\ndefaults: {hold_timeout: 0}", dead.URL))
	release := make(chan struct{})
	f.upstream.On(mcptest.Everything, succeedAfter(release))
	dead.Stop()
	requestsBefore := len(f.upstream.All()) + len(f.wiki.All())

	clients := f.bothClients()
	f.client.Request("server/discover", `{}`).Result()
	for _, client := range clients {
		require.Equal(t, `["upstream_servers","dead__read","dead__write","docs__read","docs__write","wiki__read","wiki__write"]`, toolNames(client))
	}
	require.Equal(t, requestsBefore, len(f.upstream.All())+len(f.wiki.All()), "connecting and listing contact no upstream")

	var hung []<-chan *mcptest.Reply
	for _, client := range clients {
		hung = append(hung, testkit.Go(func() *mcptest.Reply { return client.Call("docs__write") }))
		require.Equal(t, "dead", client.Call("dead__write").Failed("unreachable", "no").Get("upstream").Str)
		client.Call("wiki__write").Result()
	}
	close(release)
	dead.Start()
	for i, client := range clients {
		testkit.Receive(t, hung[i]).Result()
		client.Call("dead__write").Result()
	}
}

func TestUpstreamSessionsAreOpenedOnDemandAndHealedOneByOne(t *testing.T) {
	other := mcptest.NewServer(t)
	f := newAggregateFleet(t, fmt.Sprintf("  other: {url: %q, heal_sessions: false}", other.URL))
	client := f.openSession()
	client.Request("logging/setLevel", `{"level":"warning"}`).Result()
	f.advance(propagationTime)
	for _, reply := range testkit.Concurrently(10, func() *mcptest.Reply { return client.Call("docs__write") }) {
		reply.Result()
	}
	require.Equal(t, []int{2, 1}, []int{f.upstream.Sessions(), other.Sessions()}, "each upstream also has a session for the checks")
	require.Equal(t, "raw", f.upstream.Requests("initialize")[1].Get("params.clientInfo.name").Str)

	client.Call("other__write").Result()
	f.upstream.ForgetSessions(http.StatusNotFound)
	client.Call("docs__write").Result()
	require.Equal(t, 2, other.Count("initialize"))
	levels := f.upstream.Requests("logging/setLevel")
	require.Equal(t, "warning", levels[len(levels)-1].Get("params.level").Str)
	require.Equal(t, `["*"]`, f.operator().OK("GET /admin/sessions").Get("sessions.#.upstream").Raw)

	f.advance(propagationTime)
	require.Equal(t, http.StatusNoContent, client.Do(http.MethodDelete, "").Status)
	require.Equal(t, []int{0, 1}, []int{f.upstream.Sessions(), other.Sessions()})
	require.Empty(t, f.redis.Keys(t, "bw:session:*"))

	client = f.openSession()
	client.Call("other__write").Result()
	other.ForgetSessions(http.StatusNotFound)
	client.Call("other__write").Failed("session_reset", "no")
	client.Call("docs__write").Result()
	client.Call("other__write").Result()
}

func TestLongListingIsWholeAndEveryNameCanBeCalled(t *testing.T) {
	long := strings.Repeat("n", 64)
	f := prepareAggregateFleet(t, "")
	f.writeConfig(*f.configText.Load() + fmt.Sprintf("  %s: {url: %q}\n  docs_: {url: %[2]q}\n", long, f.wiki.URL))
	names := []string{"write", strings.Repeat("x", 100), strings.Repeat("x", 99) + "y", "a/b", "a_b", "a.b", "_write", "größe"}
	var tools []string
	for i := range 120 {
		if i >= len(names) {
			names = append(names, "tool"+strconv.Itoa(i))
		}
		tools = append(tools, fmt.Sprintf(`{"x":%s,"name":"%s","inputSchema":{"type":"object"}}`, fragileJSON, names[i]))
	}
	f.upstream.On("tools/list", func(x *mcptest.Exchange) {
		page := int(x.Get("params.cursor").Int())
		x.Result(`{"tools":[` + strings.Join(tools[40*page:40*page+40], ",") + `]` + []string{`,"nextCursor":"1"`, `,"nextCursor":"2"`, ""}[page] + `}`)
	})
	f = f.start()
	for _, client := range f.bothClients() {
		listed := client.Request("tools/list", `{}`).Result().Get("tools").Array()[1:]
		require.Len(t, listed, 120+3*2)
		require.Equal(t, toolNames(client.At(f.a.base+"/mcp")), toolNames(client.At(f.b.base+"/mcp")), "the instances agree")
		seen := map[string]bool{}
		for i, tool := range listed {
			name := tool.Get("name").Str
			require.Regexp(t, `^[A-Za-z0-9_-]{1,48}$`, name)
			require.False(t, seen[name], name)
			seen[name] = true
			client.Call(name).Result()
			if i < 120 {
				require.Equal(t, tools[i], strings.Replace(tool.Raw, `"`+name+`"`, `"`+names[i]+`"`, 1))
				posts := slices.DeleteFunc(f.upstream.All(), func(r mcptest.Received) bool { return r.Name == mcptest.Get }) // the GET stream opens beside the calls
				require.Equal(t, names[i], posts[len(posts)-1].Name)
			}
		}
	}
	require.Equal(t, 6, f.wiki.Count("write"))
	require.Equal(t, "docs__a_b-bc7618d4", f.client.Request("tools/list", `{}`).Get("result.tools.4.name").Str, "a short form must never change")
}

func TestEverythingIsRoutedToItsOwner(t *testing.T) {
	f := prepareAggregateFleet(t, "")
	offerAll(f.upstream, "docs")
	offerAll(f.wiki, "wiki")
	f = f.start()
	for i, client := range f.bothClients() {
		require.Equal(t, `["docs__greet","wiki__greet"]`, client.Request("prompts/list", `{}`).Result().Get("prompts.#.name").Raw)
		require.Equal(t, `["test://docs/one","test://shared","test://wiki/one"]`, client.Request("resources/list", `{}`).Result().Get("resources.#.uri").Raw)
		require.Len(t, client.Request("resources/templates/list", `{}`).Result().Get("resourceTemplates").Array(), 2)
		for request, owner := range map[string]string{
			`prompts/get {"name":"wiki__greet"}`:       "wiki greet",
			`resources/read {"uri":"test://wiki/one"}`: "wiki", `resources/read {"uri":"test://shared"}`: "docs",
			`resources/read {"uri":"file:///a/b/wiki"}`: "wiki", `resources/read {"uri":"test://wiki/linked"}`: "wiki",
			`completion/complete {"ref":{"type":"ref/prompt","name":"docs__greet"}}`:         "docs greet",
			`completion/complete {"ref":{"type":"ref/resource","uri":"file:///{dir}/wiki"}}`: "wiki",
		} {
			method, params, _ := strings.Cut(request, " ")
			require.Equal(t, owner, strings.TrimSpace(client.Request(method, params).Result().Get("by").Str), request)
		}
		require.Equal(t, []int64{-32602, -32002}[i], client.Request("resources/read", `{"uri":"other://x"}`).Get("error.code").Int())
		for _, name := range []string{"write", "none__write", ""} {
			require.NotZero(t, client.Call(name).Get("error.code").Int())
		}
		client.Request("vendor/method", `{}`).Refused([]int{http.StatusNotFound, http.StatusOK}[i], "-32601")
	}
	require.Equal(t, `["complete",10000,"public"]`, f.client.Request("prompts/list", `{}`).Result().Get("[resultType,ttlMs,cacheScope]").Raw)
}

func TestAggregateOmitsBlockedAndUnselectedUpstreams(t *testing.T) {
	f := newAggregateFleet(t, "")
	narrow := f.clientAt("/mcp/?upstreams=wiki")
	require.Equal(t, `["upstream_servers","wiki__read","wiki__write"]`, toolNames(narrow.Open(mcptest.Legacy)))
	narrow.Call("docs__write").Refused(http.StatusOK, "no tool")
	f.clientAt("/mcp?upstreams=wiki,dcos").Post(mcptest.InitializeRequest(mcptest.Legacy)).Refused(http.StatusNotFound, "dcos")

	for _, action := range []string{"disable", "quarantine"} {
		f.adminAction(action)
		require.NotContains(t, toolNames(f.client), "docs")
	}
	f.advance(propagationTime)
	f.openSession().Call("docs__write").Failed("quarantined", "no")
}

func TestAggregateAppliesEachCallersRules(t *testing.T) {
	f := prepareAggregateFleet(t, "callers: {reader: {key: k, allow: [docs/read]}, wiki: {key: w, allow: [docs/read, wiki/*]}}")
	offerAll(f.upstream, "docs")
	offerAll(f.wiki, "wiki")
	f = f.start()
	f.client = f.client.With("Authorization", "Bearer k")
	require.Equal(t, `[["tools"],"private"]`, f.client.Request("server/discover", `{}`).Result().Get("[capabilities.@keys,cacheScope]").Raw)
	for _, client := range f.bothClients() {
		require.Equal(t, `["upstream_servers","docs__read"]`, toolNames(client))
		client.Call("docs__read").Result()
		for _, name := range []string{"docs__write", "wiki__read", "none__read"} {
			client.Call(name).Failed("denied", "no")
		}
		client.Request("prompts/get", `{"name":"docs__greet"}`).Failed("denied", "no")
		require.Equal(t, "[]", client.Request("resources/list", `{}`).Result().Get("resources").Raw)
		client.Request("resources/read", `{"uri":"test://docs/one"}`).Refused(http.StatusOK, "no upstream")

		status := client.Request("tools/call", `{"name":"upstream_servers","arguments":{"operation":"list"}}`).Result()
		require.Equal(t, "["+f.healthEntry("docs").Get("health").Raw+"]", status.Get("structuredContent.upstreams.#.health").Raw)
		require.Equal(t, status.Get("structuredContent").Raw, status.Get("content.0.text").Str)
	}
	require.Equal(t, "wiki ", f.client.With("Authorization", "Bearer w").Request("resources/read", `{"uri":"test://shared"}`).Result().Get("by").Str)
}

func TestKnownAggregateSessionsWorkWithoutRedis(t *testing.T) {
	f := newAggregateFleet(t, "")
	f.client = f.client.At(f.a.base + "/mcp")
	clients := f.bothClients()
	listed := toolNames(f.client)
	f.redisProxy.Cut()
	for _, client := range clients {
		f.advance(propagationTime)
		require.Equal(t, listed, toolNames(client))
		client.Call("docs__write").Result()
		client.Call("wiki__write").Result()
	}
}

func TestResourceGoesToTheClosestTemplateEvenIfItsUpstreamIsDisabled(t *testing.T) {
	f := prepareAggregateFleet(t, "")
	offerAll(f.upstream, "docs")
	offerAll(f.wiki, "wiki")
	f.upstream.On("resources/templates/list", mcptest.Result(`{"resourceTemplates":[{"uriTemplate":"u://{id}"},{"uriTemplate":"f://{+path}"}]}`))
	f.wiki.On("resources/templates/list", mcptest.Result(`{"resourceTemplates":[{"uriTemplate":"u://{id}/posts"},{"uriTemplate":"f://w/{+path}"}]}`))
	f = f.start()
	read := func(uri string) *mcptest.Reply { return f.client.Request("resources/read", `{"uri":"`+uri+`"}`) }
	for uri, owner := range map[string]string{"u://1": "docs ", "u://1/posts": "wiki ", "u://1/x": "docs ", "f://d/a/b": "docs ", "f://w/a/b": "wiki "} {
		require.Equal(t, owner, read(uri).Result().Get("by").Str, uri)
	}
	f.adminAction("disable")
	f.advance(propagationTime)
	read("test://docs/one").Failed("disabled", "no")
	require.Equal(t, "wiki ", read("test://shared").Result().Get("by").Str)
}

func TestRequestsThatCannotWorkAreNotForwarded(t *testing.T) {
	f := newAggregateFleet(t, "callers: {all: {key: a}, reader: {key: r, allow: [docs/read]}}")
	client := f.client.With("Authorization", "Bearer r").Open(mcptest.Legacy)
	client.Request("logging/setLevel", `{"level":"debug"}`).Result()
	f.advance(propagationTime)
	client.Request("tools/call", `{"name":"docs__read","task":{},"arguments":{"task":1}}`).Result()
	require.Equal(t, `{"name":"read","arguments":{"task":1}}`, f.upstream.Requests("read")[0].Get("params").Raw)
	require.Zero(t, f.upstream.Count("logging/setLevel"))
	client.With("Last-Event-Id", "x.MQ..0.e").Do(http.MethodGet, "").Refused(http.StatusBadRequest, "Last-Event-ID")

	client = f.clientAt("/mcp/wiki").With("Authorization", "Bearer a").Open(mcptest.Legacy)
	client.Request("resources/subscribe", `{"uri":"a://b"}`).Refused(http.StatusOK, "no subscriptions")
	f.wiki.On("ask", mcptest.Result(`{"resultType":"input_required","inputRequests":{"r":{"method":"roots/list"}}}`))
	call := client.StartCall("ask")
	client.Post(`{"jsonrpc":"2.0","id":` + call.Next().Get("id").Raw + `,"error":{"code":-32601,"message":"Method not found"}}`)
	call.Finish().Failed("upstream_error", "unknown")
}

func TestDerivedSessionDoesNotOutliveTheClientsSession(t *testing.T) {
	f := newAggregateFleet(t, "")
	client := f.openSession()
	client.At(f.a.base + "/mcp").Call("wiki__write").Result()
	require.Equal(t, http.StatusNoContent, client.At(f.b.base+"/mcp").Do(http.MethodDelete, "").Status)
	client.At(f.a.base+"/mcp").Call("docs__write").Refused(http.StatusNotFound, "unknown session") // although this instance still has the session in its cache
	require.Empty(t, f.redis.Keys(t, "bw:session:*"))
}
