package acceptance

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// newSetsFleet starts a fleet whose upstream "docs" has been listed. more is YAML at the top level.
func newSetsFleet(t *testing.T, more string, keys ...string) *fleet {
	t.Helper()
	f := prepareFleet(t, redistest.Start)
	f.writeDocsConfig(keys...)
	f.writeConfig(*f.configText.Load() + more)
	f.start().tick(0)
	return f
}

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

func TestToolSettings(t *testing.T) {
	f := newSetsFleet(t, "", "tool_settings: {write: {name: save, description: Saves., read_only: true}, read: {read_only: false}, slow: {call_timeout: 50ms}}")
	const fields = "tools.#.[name,description,annotations.readOnlyHint]"
	require.Contains(t, f.clientAt("/mcp").Request("tools/list", "{}").Result().Get(fields).Raw, `["docs__read",false],["docs__save","Saves.",true]`)
	require.Equal(t, `[["read",false],["write","Saves.",true]]`, f.client.Request("tools/list", "{}").Result().Get(fields).Raw)

	f.upstream.On("write", failOnce(drop))
	f.clientAt("/mcp").Call("docs__save").Result()
	require.Contains(t, f.log.String(), "tool=write outcome=ok", "the log has the upstream's own name")
	f.upstream.On("read", failOnce(drop))
	f.client.Call("read").Failed("upstream_error", "unknown")
	f.upstream.On("slow", hang)
	f.client.Call("slow").Failed("timeout", "unknown")
}

func TestToolHasItsOwnKeepResult(t *testing.T) {
	f := newSetsFleet(t, "", "tool_settings: {write: {keep_result: 1m}}")
	for tool, runs := range map[string]int{"write": 1, "read": 2} {
		for range 2 {
			f.client.Request("tools/call", fmt.Sprintf(`{"name":%q,"_meta":{"breakwater/idempotency-key":%[1]q}}`, tool)).Result()
		}
		require.Equal(t, runs, f.upstream.Count(tool))
	}
}

func TestSettingThatMatchesNoToolIsInTheVerdict(t *testing.T) {
	f := newSetsFleet(t, "", "exclude_tools: [delete_*]")
	require.Contains(t, f.requireStatus(healthyStatus).Get("health.detail").Str, `"delete_*" in exclude_tools matches none`)

	f.reconfigure("tool_settings: {wirte: {read_only: true}, write: {name: read}}")
	set := f.operator().OK("PUT /admin/toolsets/s", `{"tools":["docs/get_*","dcos/*","*/read"]}`)
	require.Equal(t, `["docs/get_*","dcos/*"]`, set.Get("unmatched").Raw)
	verdict := f.requireStatus("active ready closed: degraded configure").Get("health")
	require.Equal(t, "2 tool settings to correct", verdict.Get("summary").Str)
	require.Regexp(t, `has "wirte".*"read" is not on /mcp, since tool_settings gives its name to "write".*"get_\*" in the tool set "s"`, verdict.Get("detail").Str)
}

func TestSetHasPromptsAndResourcesOnlyWithAWholeUpstream(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	f.upstream.On("prompts/list", mcptest.Result(`{"prompts":[{"name":"p"}]}`))
	f.upstream.On("server/discover", mcptest.Result(strings.Replace(mcptest.Discovery, `"tools":{}`, `"tools":{},"prompts":{}`, 1)))
	f.writeConfig(*f.configText.Load() + "toolsets: {whole: {tools: docs/*, read_only: true, instructions: Be kind.}, part: {tools: docs/read}}")
	f.start().tick(0)
	whole, part := f.clientAt("/mcp/sets/whole/"), f.clientAt("/mcp/sets/part")
	require.Equal(t, `["Be kind.",{"listChanged":true}]`, whole.Request("server/discover", "{}").Result().Get("[instructions,capabilities.prompts]").Raw)
	require.Equal(t, `[]`, part.Request("server/discover", "{}").Result().Get("[instructions,capabilities.prompts]").Raw)
	require.Len(t, whole.Request("prompts/list", "{}").Result().Get("prompts").Array(), 1)
	require.Empty(t, part.Request("prompts/list", "{}").Result().Get("prompts").Array())
	whole.Request("prompts/get", `{"name":"docs__p"}`).Result()
	part.Request("prompts/get", `{"name":"docs__p"}`).Failed("denied", "no")
	require.Contains(t, part.Call("docs__write").Get("error.message").Str, `The tool set "part" does not include tool "write"`)
	require.Contains(t, whole.Call("docs__write").Get("error.message").Str, "not marked as one")
	f.clientAt("/mcp/sets/other").Call("docs__read").Refused(http.StatusNotFound, "no tool set")
}

func TestReadOnlyInOneGroupLeavesAnothersToolsAlone(t *testing.T) {
	f := preparePeopleFleet(t)
	f.provider.Hire("eli", "engineers", "support")
	f.writePeopleConfig()
	f.writeConfig(strings.NewReplacer("engineers: {}", "engineers: {allow: other/*}", "support: {role: viewer}", "support: {read_only: true}").Replace(*f.configText.Load()) +
		"toolsets: {s: {tools: ['*/*']}}")
	f.start().tick(0)
	require.Equal(t, f.public+"/mcp/sets/s", f.client.At(f.public+"/.well-known/oauth-protected-resource/mcp/sets/s").Do(http.MethodGet, "").Get("resource").Str)
	app := f.register("Editor")
	app.resource = f.public + "/mcp/sets/s"
	eli := app.signIn("eli").mcp()
	require.Equal(t, `["upstream_servers","docs__read","other__read","other__write"]`, toolNames(eli.At(app.resource)))
	eli.At(f.public+"/mcp").Call("docs__read").Refused(http.StatusUnauthorized, "another route")

	direct := f.signIn("eli").mcp()
	direct.Request("resources/read", `{"uri":"a:b"}`).Result()
	direct.Request("vendor/reindex", `{}`).Failed("denied", "no")
	for as, want := range map[string]int{url.QueryEscape(f.nameOf("eli")): 4, "group:support": 3, "bot": 5} {
		require.Len(t, f.operator().OK("GET /admin/tools?as="+as).Get("tools").Array(), want, as)
	}
}

func TestChangeOfASetReachesOpenClients(t *testing.T) {
	f := newSetsFleet(t, "toolsets: {file: {tools: docs/*}}")
	const route = "/admin/toolsets/s"
	require.Equal(t, http.StatusCreated, f.operator().OK("PUT "+route, `{"tools":["docs/read"]}`).Status)
	modern := f.client.At(f.a.base + "/mcp/sets/s")
	legacy := modern.Open(mcptest.Legacy)
	streams := []*mcptest.Stream{legacy.Listen(), modern.Start("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)}
	streams[1].Next() // the acknowledgement
	requireChanged := func() {
		for _, stream := range streams {
			require.Equal(t, "notifications/tools/list_changed", stream.Next().Get("method").Str)
		}
	}
	shown := f.operator().OK("GET " + route).Body
	require.Equal(t, http.StatusOK, f.operator().OK("PUT "+route, strings.Replace(shown, "docs/read", "docs/write", 1)).Status)
	requireChanged()
	require.Equal(t, `["upstream_servers","docs__write"]`, toolNames(legacy))
	legacy.Call("docs__read").Failed("denied", "no")

	f.writeConfig(strings.Replace(*f.configText.Load(), "    \n", "    tool_settings: {write: {name: save}}\n", 1))
	f.reload()
	requireChanged()
	backup := f.operator().OK("GET /admin/backup").Body
	f.operator().OK("DELETE " + route)
	requireChanged()
	modern.Call("docs__save").Refused(http.StatusNotFound, "no tool set")
	require.Contains(t, f.operator().OK("POST /admin/backup", backup).Get("restored").Raw, "s: tool set")
	modern.Call("docs__save").Result()

	f.redisProxy.Cut()
	f.advance(time.Minute)
	modern.Call("docs__save").Result()
	for _, stream := range streams {
		stream.Close()
	}
}

func TestSetsInTheAdminAPI(t *testing.T) {
	f := newSetsFleet(t, "toolsets: {file: {tools: docs/*}}")
	f.operator().Do("PUT /admin/toolsets/file", `{"tools":[]}`).Refused(http.StatusConflict, "config file")
	f.operator().Do("DELETE /admin/toolsets/file").Refused(http.StatusConflict, "config file")
	f.operator().Do("DELETE /admin/toolsets/:revision").Refused(http.StatusNotFound, "no tool set")
	for body, field := range map[string]string{`{}`: "tools", `{"tools":["docs"]}`: "tools", `{"tools":[],"readonly":true}`: "readonly", `{"tools":[],"name":"t"}`: "name"} {
		require.Equal(t, field, f.operator().Do("PUT /admin/toolsets/s", body).Get("error.field").Str, body)
	}

	require.Contains(t, f.runCommand(1, "toolsets", "s", "--read-only"), "give --tools")
	require.Contains(t, f.runCommand(0, "toolsets", "s", "--tools", "docs/read,docs/x", "--read-only"), "/mcp/sets/s")
	f.runCommand(0, "toolsets", "s", "--add", "docs/write", "--drop", "docs/x")
	require.Regexp(t, `file +from the file +docs/\*\n.* s +from the API, read-only +docs/read docs/write\n`, f.runCommand(0, "toolsets"))
	require.Regexp(t, `docs__read +read-only *\n2 tools, 0\.\d KB`, f.runCommand(0, "tools", "--set", "s"))
	require.Regexp(t, `docs__write *\n1 tool,`, f.runCommand(0, "tools", "--search", "writing"))
	require.Contains(t, f.runCommand(1, "tools", "--as", "nobody"), "no caller named")
	f.runCommand(0, "toolsets", "s", "--remove")
	require.Len(t, f.operator().OK("GET /admin/events?type=toolset").Get("events").Array(), 3)
}

func TestSearchListingDoesNotChangeAsASideEffect(t *testing.T) {
	f := newSetsFleet(t, "toolsets: {all: {tools: '*', search: true}}")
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

func TestModelIsShownTheRightForm(t *testing.T) {
	f := newSetsFleet(t, "callers: {anonymous: {deny: [docs/secret*, vault/*]}}")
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

func TestWrappedCallIsTheInnerCall(t *testing.T) {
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
	f := newSetsFleet(t, "callers: {anonymous: {rate_limit: 1/h}}")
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

func TestChangeOfACallersRulesReachesOpenClients(t *testing.T) {
	f := newSetsFleet(t, "callers: {anonymous: {read_only: false}}")
	modern := f.client.At(f.a.base + "/mcp")
	streams := []*mcptest.Stream{modern.Open(mcptest.Legacy).Listen(), modern.Start("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)}
	streams[1].Next() // the acknowledgement
	f.writeConfig(strings.Replace(*f.configText.Load(), "read_only: false", "read_only: true", 1))
	f.reload()
	for _, stream := range streams {
		require.Equal(t, "notifications/tools/list_changed", stream.Next().Get("method").Str)
		stream.Close()
	}
}
