//go:build conformance

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

var definitionSeed = flag.Uint64("definitions.seed", 1, "the seed of the damaged definitions")

const soundIcons = `"icons":[{"src":"https://example.com/a.png","mimeType":"image/png","sizes":["48x48"],"theme":"dark"}]`

// listings describes each kind of entry. In its sound definitions, KEY stands for what makes each one unique.
var listings = []struct {
	method, kind, key string
	damaged           int
	sound             []string
}{
	{"tools/list", "tools", "name", 600, []string{
		`{"name":"KEY", "inputSchema": { "type": "object" }, "x-vendor":[1.0,9007199254740993,"\u00e9"]}`,
		`{"name":"KEY","title":"T","description":"d",` + soundIcons + `,"_meta":{"a":1},"execution":{"taskSupport":"optional"},` +
			`"annotations":{"title":"T","readOnlyHint":true,"destructiveHint":false,"idempotentHint":true,"openWorldHint":false},` +
			`"inputSchema":{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","required":["a"],"properties":{` +
			`"a":{"type":"string","x-mcp-header":"A"},"b":{"type":"object","properties":{"c":{"type":"integer","x-mcp-header":"C"}}},` +
			`"x-mcp-header":{"anyOf":[{"type":"string"},true]}}}}`,
		`{"name":"KEY","inputSchema":{"type":"object"},"outputSchema":{"type":"object","required":["id"],"additionalProperties":false,"properties":{` +
			`"id":{"type":"string","pattern":"^(?!x)[\\p{L}\\d_\\-]{1,8}$","format":"uuid"},"n":{"type":["number","null"],"minimum":0,"enum":[1,null]},` +
			`"l":{"type":"array","items":{"$ref":"#/$defs/a~1b"},"uniqueItems":true},"self":{"$ref":"#"},"d":{"type":"string","nullable":true,"format":"date"}},` +
			`"$defs":{"a/b":{"oneOf":[{"$ref":"#/properties/id"},{"type":"object","properties":{"next":{"$ref":"#/$defs/a~1b"}}}]}}}}`,
		`{"name":"KEY","inputSchema":{"type":"object"},"outputSchema":{"$id":"https://example.com/KEY","type":"object","patternProperties":{"^x-":true},` +
			`"properties":{"a":{"$ref":"#node"},"b":{"$ref":"https://example.com/KEY#/definitions/b"},"c":{"$id":"#/properties/c","default":{"$id":"1"}}},` +
			`"definitions":{"a":{"$anchor":"node","not":{"const":1}},"b":{"if":{"maxLength":1},"then":false}},"dependencies":{"a":["b"]}}}`,
	}},
	{"prompts/list", "prompts", "name", 100, []string{
		`{"name":"KEY","title":"T","description":"d",` + soundIcons + `,"_meta":{},"arguments":[{"name":"a","title":"A","description":"d","required":true}]}`,
	}},
	{"resources/list", "resources", "uri", 100, []string{
		`{"uri":"test://KEY","name":"n","mimeType":"text/plain","size":12,` + soundIcons +
			`,"annotations":{"audience":["user"],"priority":0.5,"lastModified":"2025-01-12T15:00:58.5+01:00"}}`,
	}},
	{"resources/templates/list", "resourceTemplates", "uriTemplate", 50, []string{
		`{"uriTemplate":"test://KEY/{id}","name":"n","description":"d","mimeType":"text/plain","annotations":{"priority":1}}`,
	}},
}

// The keys that damage adds, and the values that it sets.
var (
	oddKeys = strings.Fields(`type required properties items enum pattern format $ref $ref $id $id $anchor $dynamicAnchor $schema $async id nullable anyOf allOf not
		additionalProperties patternProperties dependencies $defs exclusiveMinimum maxLength uniqueItems formatMaximum x-mcp-header x-vendor
		name title description inputSchema outputSchema annotations execution icons _meta size`)
	oddValues = append(strings.Fields(`null true false 0 -1 1.5 1e999 99999999999999999999 [] {} [null] [1] ["a"] [[]] [{}] ["object","null"] {"a":null} {"a":true}
		"" "x" "A" "object" "string" "number" "true" "required" "(?i)a" "\\_" "[" "2025-01-12T15:00:58" "2025-02-30T00:00:00Z" "a\u0020b" "%"
		"#" "#/" "#node" "#/$defs/gone" "#/required" "#/required/0" "#/properties" "#/properties/self" "#/definitions/a" "#/x-vendor" "#/%" "node" "other.json"
		"https://example.com/shared" "https://example.com/shared#node" "http://[" "urn:x" "urn:uuid:1" "urn:example:a" "schema://a/b" "." "//a" "ws://a"
		{"$ref":"#/$defs/gone"} {"$ref":"#"} {"$id":"https://example.com/shared"} {"$anchor":"node"} {"a":{"$ref":"#/$defs/a"}} {"type":"array"} {"anyOf":[{}]}`),
		strings.Repeat(`{"not":`, 100)+"{}"+strings.Repeat("}", 100), strings.Repeat("[", 1100)+strings.Repeat("]", 1100))
	patternParts = strings.Fields(`a z 0 9 é 😀 - - , . ^ $ | * + ? ( ) ) [ [ ] ] [^ { } {1} {2,1} {1,} (?: (?= (?<! (?<n> (?i) (?P<n> \ \d \w \b \- \_ \/ \. \A \0 \1 \k<n>
		\cA \x41 \x4 \u0041 \u{1F600} \u{110000} \uD83D\uDE00 \p{L} \p{Letter} \p{Greek} \p{sc=Greek} \pL [a-z] [[:alpha:]]`)
)

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// pathsIn returns the path of every value below one, and of a new member for each object.
func pathsIn(random *rand.Rand, value gjson.Result, prefix string) (paths []string) {
	if value.Type != gjson.JSON || strings.Count(prefix, ".") > 8 {
		return nil
	}
	for key, member := range value.ForEach {
		path := prefix + gjson.Escape(key.String())
		paths = slices.Concat(paths, []string{path}, pathsIn(random, member, path+"."))
	}
	if value.IsObject() {
		paths = append(paths, prefix+gjson.Escape(pick(random, oddKeys)), prefix+gjson.Escape(pick(random, oddKeys)))
	}
	return paths
}

// damage changes, adds, removes or repeats a few fields of a definition.
func damage(t *testing.T, random *rand.Rand, definition string) string {
	t.Helper()
	for range 1 + random.IntN(3) {
		var err error
		path := pick(random, pathsIn(random, gjson.Parse(definition), ""))
		if random.IntN(6) == 0 {
			definition, err = sjson.Delete(definition, path)
		} else {
			definition, err = sjson.SetRaw(definition, path, pick(random, oddValues))
		}
		require.NoError(t, err)
	}
	if random.IntN(6) == 0 && definition != "{}" {
		return `{"` + pick(random, oddKeys) + `":` + pick(random, oddValues) + "," + definition[1:]
	}
	return definition
}

// toolWithPattern returns a tool whose output schema has a random pattern. The pattern is in _meta too, for when the schema is removed.
func toolWithPattern(random *rand.Rand, n int) string {
	var pattern strings.Builder
	for range 1 + random.IntN(5) {
		pattern.WriteString(pick(random, patternParts))
	}
	return fmt.Sprintf(`{"name":"pattern%d","_meta":%[2]s,"inputSchema":{"type":"object"},"outputSchema":{"type":"object","properties":{"a":%[2]s}}}`,
		n, wire.Object("pattern", pattern.String()))
}

// damagedUpstream returns a server with sound and damaged entries of each kind, and the sound ones as /mcp has to list them.
func damagedUpstream(t *testing.T, random *rand.Rand, name, version string) (server *mcptest.Server, want map[string][]string) {
	t.Helper()
	const capabilities = `"capabilities":{"tools":{},"prompts":{},"resources":{}}`
	server, want = mcptest.NewServer(t), map[string][]string{}
	server.SpeakOnly(version)
	server.On("server/discover", mcptest.Result(`{"supportedVersions":["`+version+`"],`+capabilities+`}`))
	server.On("initialize", mcptest.Result(`{"protocolVersion":"`+version+`",`+capabilities+`}`))
	for _, l := range listings {
		var entries []string
		for i, sound := range l.sound {
			key := fmt.Sprint(name, "-sound", i)
			entries = append(entries, strings.ReplaceAll(sound, "KEY", key))
			if l.key == "name" {
				sound = strings.Replace(sound, "KEY", name+"__KEY", 1)
			}
			want[l.method] = append(want[l.method], strings.ReplaceAll(sound, "KEY", key))
		}
		for i := range l.damaged {
			entries = append(entries, damage(t, random, strings.ReplaceAll(pick(random, l.sound), "KEY", fmt.Sprint(name, i))))
			if l.kind == "tools" {
				entries = append(entries, toolWithPattern(random, i))
			}
		}
		server.On(l.method, mcptest.Result(fmt.Sprintf(`{%q:[%s]}`, l.kind, strings.Join(entries, ","))))
	}
	return server, want
}

// goSDKCounts returns how many entries of each kind the Go SDK accepts.
func goSDKCounts(t *testing.T, url, version string) []int {
	t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: url}, &mcp.ClientSessionOptions{ProtocolVersion: version})
	require.NoError(t, err)
	defer session.Close()
	require.Equal(t, version, session.InitializeResult().ProtocolVersion)
	tools, err := session.ListTools(t.Context(), nil)
	require.NoError(t, err)
	prompts, err := session.ListPrompts(t.Context(), nil)
	require.NoError(t, err)
	resources, err := session.ListResources(t.Context(), nil)
	require.NoError(t, err)
	templates, err := session.ListResourceTemplates(t.Context(), nil)
	require.NoError(t, err)
	return []int{len(tools.Tools), len(prompts.Prompts), len(resources.Resources), len(templates.ResourceTemplates)}
}

func TestConformanceOfListingsWithDamagedDefinitions(t *testing.T) {
	random := rand.New(rand.NewPCG(*definitionSeed, 0))
	legacy, soundOfLegacy := damagedUpstream(t, random, "old", mcptest.Legacy)
	modern, soundOfModern := damagedUpstream(t, random, "new", mcptest.Modern)
	gateway := serve(t, redistest.Start(t), fmt.Sprintf("mcpServers: {old: {url: %q}, new: {url: %q}}", legacy.URL, modern.URL))
	testkit.Until(t, "both upstreams are listed", func() bool {
		return apitest.NewOperator(t, gateway.base).OK("GET /health").Get("upstreams.#(tools>0)#|#").Int() == 2
	})
	url := gateway.base + "/mcp"

	counts, client := map[string][]int{}, mcptest.NewClient(t, url)
	for version, client := range map[string]*mcptest.Client{mcptest.Modern: client, mcptest.Legacy: client.Open(mcptest.Legacy)} {
		for _, l := range listings {
			listed := map[string]bool{}
			for _, entry := range client.Request(l.method, "{}").Result().Get(l.kind).ForEach {
				listed[entry.Raw] = true
			}
			for _, sound := range slices.Concat(soundOfLegacy[l.method], soundOfModern[l.method]) {
				require.True(t, listed[sound], "this is missing or has been changed: %s", sound)
			}
			require.Greater(t, len(listed), l.damaged, "most damaged %s are mended", l.kind)
			counts[version] = append(counts[version], len(listed))
		}
	}
	for version := range counts {
		require.Equal(t, counts[version], goSDKCounts(t, url, version))
	}
	for _, c := range []struct{ sdk, mode, version string }{{"v1", "legacy", mcptest.Legacy}, {"v2", "legacy", mcptest.Legacy}, {"v2", "auto", mcptest.Modern}} {
		script := node(t, "listing.js", c.sdk, c.mode, url)
		require.Zero(t, script.Wait(), c)
		require.Contains(t, script.Output.String(), fmt.Sprintln("accepted", c.version, counts[c.version]), c)
	}
}
