package acceptance

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
)

func TestToolSettingsRenameDescribeAndLimitATool(t *testing.T) {
	f := newListedFleet(t, "", "tool_settings: {write: {name: save, description: Saves., read_only: true}, read: {read_only: false}, slow: {call_timeout: 50ms}}")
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
	f := newListedFleet(t, "", "tool_settings: {write: {keep_result: 1m}}")
	for tool, runs := range map[string]int{"write": 1, "read": 2} {
		for range 2 {
			f.client.Request("tools/call", fmt.Sprintf(`{"name":%q,"_meta":{"breakwater/idempotency-key":%[1]q}}`, tool)).Result()
		}
		require.Equal(t, runs, f.upstream.Count(tool))
	}
}

func TestSettingThatMatchesNoToolIsInTheVerdict(t *testing.T) {
	f := newListedFleet(t, "", "exclude_tools: [delete_*]")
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
	f := newListedFleet(t, "toolsets: {file: {tools: docs/*}}")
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
	f := newListedFleet(t, "toolsets: {file: {tools: docs/*}}")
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

func TestChangeOfACallersRulesReachesOpenClients(t *testing.T) {
	f := newListedFleet(t, "callers: {anonymous: {read_only: false}}")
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
