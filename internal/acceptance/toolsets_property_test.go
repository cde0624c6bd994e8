package acceptance

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
)

// Each tool's title is its own name, which no setting changes, and each description has the word "thing".
var propertyTools = []string{"get_a", "get_b", "put_a", "put_b", "del_a", "x/y"}

func propertyListing(changed string) string {
	var tools []string
	for _, name := range propertyTools {
		const format = `{"name":%q,"title":%[1]q,"description":"a thing %v","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":%v}}`
		tools = append(tools, fmt.Sprintf(format, name, name == changed, strings.HasPrefix(name, "get")))
	}
	return `{"tools":[` + strings.Join(tools, ",") + `]}`
}

// dice makes random configs.
type dice struct{ *rand.Rand }

func (d dice) oneOf(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) patterns(prefixes ...string) string {
	var all []string
	for range 1 + d.IntN(3) {
		all = append(all, fmt.Sprintf("%q", d.oneOf(prefixes...)+d.oneOf("*", "*", "get_*", "*_a", "put_?", "GET_B", "x/y", "fresh")))
	}
	return "[" + strings.Join(all, ",") + "]"
}

func (d dice) sometimes(text string) string { return d.oneOf(text+", ", "", "") }

func (d dice) config(url string) string {
	renamed, marked := d.IntN(3), 3+d.IntN(3)
	settings := fmt.Sprintf("tool_settings: {%s: {name: %s, %s}, '%s': {read_only: %s}}",
		propertyTools[renamed], d.oneOf("fresh", propertyTools[(renamed+1)%3]), d.sometimes("read_only: false"), propertyTools[marked], d.oneOf("true", "false"))
	upstream := d.sometimes("include_tools: "+d.patterns("")) + d.sometimes("exclude_tools: [\""+d.oneOf("*_b", "GET_A")+"\"]") + d.sometimes("pin_tools: true") + d.oneOf(settings, settings, "")
	rules := d.sometimes("allow: "+d.patterns("docs/", "*/", "wiki/")) + d.sometimes("deny: [\"docs/"+d.oneOf("*_a", "PUT_B", "fresh")+"\"]") + d.sometimes("read_only: true")
	return fmt.Sprintf("mcpServers: {docs: {url: %q, %s}}\ncallers: {c: {key: k, %s}}\ntoolsets: {s: {%s tools: %s}}",
		url, upstream, rules, d.sometimes("read_only: true"), d.patterns("docs/", "d*/", "*/", "wiki/"))
}

// namesIn returns the listed name of each tool, by its own name.
func namesIn(tools gjson.Result) map[string]string {
	names := map[string]string{}
	for _, tool := range tools.Array() {
		if tool.Get("name").Str != "upstream_servers" {
			names[tool.Get("title").Str] = tool.Get("name").Str
		}
	}
	return names
}

// ran returns the tool that a request has made the upstream run, or "".
func (f *fleet) ran(request func()) string {
	before := len(f.upstream.All())
	request()
	for _, received := range f.upstream.All()[before:] {
		if received.Get("method").Str == "tools/call" {
			return received.Name
		}
	}
	return ""
}

func TestToolCanBeCalledExactlyWhenItIsListedOrFindable(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	f.upstream.On("tools/list", mcptest.Result(propertyListing("")))
	f.writeDocsConfig("pin_tools: true")
	f.start().adminAction("approve")
	f.upstream.On("tools/list", mcptest.Result(propertyListing("get_b")))
	f.adminAction("refresh-tools")
	d, sizes := dice{rand.New(rand.NewPCG(16, 7))}, map[int]bool{}
	for range 60 {
		config := d.config(f.upstream.URL)
		f.writeConfig(config)
		f.reload()
		require.Equal(t, "ok", f.operator().OK("GET /health").Get("config.status").Str, config)
		onAll, inSet := f.requireListedIsCallable("/mcp", config), f.requireListedIsCallable("/mcp/sets/s", config)
		for tool, name := range inSet {
			require.Equal(t, onAll[tool], name, "a set only narrows\n%s", config)
		}
		direct := f.client.With("Authorization", "Bearer k")
		listed := namesIn(direct.Request("tools/list", "{}").Get("result.tools"))
		for _, tool := range propertyTools {
			require.Equal(t, listed[tool], f.ran(func() { direct.Call(tool) }), "/mcp/docs\n%s", config)
			displaced := strings.Contains(config, "name: "+tool)
			require.True(t, displaced || (listed[tool] != "") == (onAll[tool] != ""), "filters and rules hold on both routes, for %s\n%s", tool, config)
		}
		sizes[len(inSet)] = true
	}
	require.Greater(t, len(sizes), 4, "the configs differ")
}

// requireListedIsCallable checks that each way of calling a tool on a route reaches exactly the listed tools.
// It returns the listing as namesIn does.
func (f *fleet) requireListedIsCallable(route, config string) map[string]string {
	f.t.Helper()
	client := f.client.With("Authorization", "Bearer k").At(f.a.base+route, f.b.base+route)
	searching, batching := client.At(f.a.base+route+"?search"), client.Open("2025-03-26")
	tools := client.Request("tools/list", "{}").Result().Get("tools")
	listed, where := namesIn(tools), route+"\n"+config
	found := searching.Request("tools/call", `{"name":"find_tools","arguments":{"query":"things"}}`).Result().Get("structuredContent.tools")
	require.Equal(f.t, listed, namesIn(found), where)

	for _, name := range []string{"docs__get_a", "docs__get_b", "docs__put_a", "docs__put_b", "docs__del_a", "docs__fresh", "docs__x/y", "docs__x_y-" + shortFormSuffix} {
		// A name leads to the tool that is listed under it. Failing that, it may be the old name of a tool that is listed.
		want := tools.Get(fmt.Sprintf("#(name==%q).title", name)).Str
		if own := strings.TrimPrefix(name, "docs__"); want == "" && listed[own] != "" && !strings.Contains(config, "name: "+own) {
			want = own
		}
		wrapped := func(wrapper string) func() {
			return func() {
				searching.Request("tools/call", fmt.Sprintf(`{"name":%q,"arguments":{"name":%q}}`, wrapper, name))
			}
		}
		for way, request := range map[string]func(){
			"by name": func() { client.Call(name) }, "while searching": func() { searching.Call(name) }, "call_tool": wrapped("call_tool"),
			"in a batch": func() {
				batching.Post(fmt.Sprintf(`[{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q}}]`, name))
			},
		} {
			if got := f.ran(request); got == "" || slices.Contains(propertyTools, got) { // a name that no catalogue has may be new, and is left to the upstream
				require.Equal(f.t, want, got, "%s %s on %s", name, way, where)
			}
		}
		if !tools.Get(fmt.Sprintf("#(title==%q).annotations.readOnlyHint", want)).Bool() {
			want = ""
		}
		require.Equal(f.t, want, f.ran(wrapped("call_read_tool")), "%s by call_read_tool on %s", name, where)
	}
	return listed
}

// shortFormSuffix ends the name under which /mcp lists the tool "x/y", whose own name clients would refuse.
const shortFormSuffix = "c64c82ac"
