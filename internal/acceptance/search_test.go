package acceptance

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

func findTools(client *mcptest.Client, arguments string) gjson.Result {
	return client.Request("tools/call", `{"name":"find_tools","arguments":`+arguments+`}`).Result()
}

func callThrough(client *mcptest.Client, wrapper, arguments string) *mcptest.Reply {
	return client.Request("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, wrapper, arguments))
}

// adviceIn returns the text of a tool error.
func adviceIn(t *testing.T, reply *mcptest.Reply) string {
	t.Helper()
	require.True(t, reply.Result().Get("isError").Bool(), reply.Body)
	return reply.Get("result.content.0.text").Str
}

func TestSearchListingDoesNotChangeAsASideEffect(t *testing.T) {
	f := newListedFleet(t, "toolsets: {all: {tools: '*', search: true}}")
	client := f.clientAt("/mcp/sets/all")
	listing := client.Request("tools/list", "{}").Result().Get("tools")
	require.Equal(t, `[["find_tools",true],["call_read_tool",true],["call_tool",false]]`, listing.Get("#.[name,annotations.readOnlyHint]").Raw)
	require.Equal(t, 3, strings.Count(listing.Raw, "services: docs."))
	stream := client.Open(mcptest.Legacy).Listen()
	defer stream.Close()

	f.upstream.On("tools/list", mcptest.Result(`{"tools":[{"name":"forecast","description":"查询天气预报","inputSchema":{"type":"object"}}]}`))
	f.adminAction("refresh-tools")
	f.advance(propagationTime)
	found := findTools(client, `{"query":"明天的天气"}`)
	require.Equal(t, `["docs__forecast"]`, found.Get("structuredContent.tools.#.name").Raw)
	require.Equal(t, found.Get("structuredContent").Raw, found.Get("content.0.text").Str)
	require.False(t, found.Get("structuredContent.tools.0.warning").Exists())

	f.breakUpstream()
	for range 3 {
		f.tick(time.Minute)
	}
	require.Contains(t, findTools(client, `{"upstream":"docs"}`).Get("structuredContent.tools.0.warning").Str, "is down")
	require.Equal(t, listing.Raw, client.Request("tools/list", "{}").Result().Get("tools").Raw)
	first := testkit.Go(stream.Next)
	select {
	case event := <-first:
		t.Fatal("the client was told of a change:", event.Data)
	case <-time.After(propagationTime):
	}
	f.adminAction("disable")
	require.Equal(t, "notifications/tools/list_changed", testkit.Receive(t, first).Get("method").Str)
}

func TestMistakesInSearchModeGetAdviceForTheModel(t *testing.T) {
	f := newListedFleet(t, "callers: {anonymous: {deny: [docs/secret*, vault/*]}}")
	client := f.clientAt("/mcp?search")
	for arguments, want := range map[string]string{
		`{"name":"write"}`: `Did you mean "docs__write"?`, `{"name":"docs__writes"}`: `Did you mean "docs__write"`, `{"name":"call_tool"}`: "no tool called",
		`{"tool":"docs__write"}`: `{"name": "SERVICE__TOOL"`, `{"name":"docs__write","text":"a"}`: `{"name": "docs__write", "arguments": {}}`,
	} {
		require.Contains(t, adviceIn(t, callThrough(client, "call_tool", arguments)), want, arguments)
	}
	require.Contains(t, adviceIn(t, callThrough(client, "call_read_tool", `{"name":"docs__write"}`)), "Use call_tool")
	for _, name := range []string{"docs__secret", "vault__open"} {
		refusal := callThrough(client, "call_tool", `{"name":"`+name+`"}`)
		refusal.Failed("denied", "no")
		require.Contains(t, refusal.Get("error.message").Str, "find_tools returns")
	}
	require.Contains(t, adviceIn(t, callThrough(client, "find_tools", `{"query":"read","upstream":"vault"}`)), "The services are: docs.")
	require.Contains(t, adviceIn(t, callThrough(client, "find_tools", `{"query":"read","service":"docs"}`)), `does not take "service"`)
	require.Contains(t, adviceIn(t, client.Call("write")), `Did you mean "docs__write"?`)
	require.Contains(t, findTools(client, `{"query":"*","upstream":"docs","limit":1}`).Get("structuredContent.hint").Str, "has 1 more")
	require.Contains(t, findTools(client, `{"query":"zebra"}`).Get("structuredContent.hint").Str, "Try other words")
	require.Contains(t, callThrough(client, "call_read_tool", `{"name":"upstream_servers"}`).Result().Raw, "Connected")
	require.Contains(t, callThrough(f.clientAt("/mcp"), "call_tool", `{"name":"docs__write"}`).Get("error.message").Str, "no tool called")
	require.Zero(t, f.upstream.Count("write"))
}

func TestCallThroughCallToolBehavesLikeADirectCall(t *testing.T) {
	t.Parallel()
	const tool = `{"tools":[{"name":"run","inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}]}`
	const arguments = `{"big":9007199254740993,"exact":1.10,"region":"eu"}`
	for _, era := range []string{mcptest.Legacy, mcptest.Modern} {
		t.Run(era, func(t *testing.T) {
			f := prepareFleet(t, redistest.Start)
			f.upstream.SpeakOnly(mcptest.Modern)
			f.upstream.On("tools/list", mcptest.Result(tool))
			f.writeDocsConfig("failure_threshold: 2")
			f.start().tick(0)
			client := f.clientAt("/mcp?search")
			if era == mcptest.Legacy {
				client = client.Open(era)
			}
			f.upstream.On("run", func(x *mcptest.Exchange) {
				x.Event("", mcptest.Progress)
				x.Result(`{"resultType":"complete","content":[],"structuredContent":` + x.Get("params.arguments").Raw + `}`)
			})
			const params = `{"name":"call_tool","arguments":{"name":"docs__run","arguments":` + arguments + `},"_meta":{"progressToken":"p"}}`
			reply := client.Request("tools/call", params)
			require.Equal(t, arguments, reply.Result().Get("structuredContent").Raw)
			require.Contains(t, reply.Events[len(reply.Events)-2].Data, "notifications/progress")
			sent := f.upstream.Requests("run")[0]
			require.Equal(t, []string{"run", "eu", "p"}, []string{sent.Header.Get("Mcp-Name"), sent.Header.Get("Mcp-Param-Region"), sent.Get("params._meta.progressToken").Str})
			require.Contains(t, f.log.String(), "upstream=docs method=tools/call tool=run outcome=ok")

			cancelled := make(chan bool, 1)
			f.upstream.On("run", func(x *mcptest.Exchange) {
				x.Event("", mcptest.Progress)
				<-x.R.Context().Done()
				cancelled <- true
			})
			if era == mcptest.Legacy {
				running := client.Send(t.Context(), http.MethodPost, `{"jsonrpc":"2.0","id":"long","method":"tools/call","params":`+params+`}`)
				running.Next()
				client.Post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"long"}}`)
				f.advance(propagationTime)
				defer running.Close()
			} else {
				running := client.Start("tools/call", params)
				running.Next()
				running.Close()
			}
			testkit.Receive(t, cancelled)

			f.upstream.On("run", mcptest.Status(http.StatusInternalServerError))
			testkit.Until(t, "the inner tool backs off", func() bool { return client.Request("tools/call", params).Get("error.data.tool").Str == "run" })
			require.NotContains(t, f.log.String(), "tool=call_tool")
		})
	}
}

func TestWrappedCallThatIsThrottledIsLoggedUnderItsInnerName(t *testing.T) {
	f := newListedFleet(t, "callers: {anonymous: {rate_limit: 1/h}}")
	for _, status := range []int{http.StatusOK, http.StatusTooManyRequests} {
		require.Equal(t, status, callThrough(f.clientAt("/mcp?search"), "call_tool", `{"name":"docs__write"}`).Status)
	}
	require.Contains(t, f.log.String(), "upstream=docs method=tools/call tool=write outcome=throttled")
}

func TestSearchGoesByTheToolsOfTheClientsOwnSession(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	f.upstream.On("initialize", func(x *mcptest.Exchange) {
		x.OpenSession()
		x.Result(`{"protocolVersion":"` + mcptest.Legacy + `","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"a","version":"1"}}`)
	})
	f.start().tick(0)
	client := f.clientAt("/mcp?search").Open(mcptest.Legacy) // without a GET stream, it hears of no change
	callThrough(client, "call_read_tool", `{"name":"docs__read"}`).Result()
	f.upstream.On("tools/list", mcptest.Result(`{"tools":[{"name":"read"},{"name":"issues","annotations":{"readOnlyHint":true}}]}`))

	require.Equal(t, `["docs__issues"]`, findTools(client, `{"query":"issues"}`).Get("structuredContent.tools.#.name").Raw)
	f.advance(propagationTime)
	require.False(t, callThrough(client, "call_read_tool", `{"name":"docs__issues"}`).Result().Get("isError").Bool())
	require.Contains(t, adviceIn(t, callThrough(client, "call_read_tool", `{"name":"docs__read"}`)), "not marked read-only")
	require.Contains(t, adviceIn(t, callThrough(client, "call_tool", `{"name":"docs__issue"}`)), `Did you mean "docs__issues" or`)
	require.Equal(t, []int{1, 1}, []int{f.upstream.Count("read"), f.upstream.Count("issues")})
}
