package mend

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
)

const anyInput = `"inputSchema":{"type":"object"}`

func tool(members string) string { return `{"name":"t",` + members + `}` }

func withOutput(keywords string) string {
	return tool(anyInput + `,"outputSchema":{"type":"object",` + keywords + `}`)
}

func TestSoundToolsKeepEveryByte(t *testing.T) {
	for _, definition := range []string{
		`{ "inputSchema" : {"type":"obj\u0065ct", "properties":{"a":{"$ref":"#/gone","maximum":9007199254740993.0}}}, "name":"t", "x":[1E+2,"1e999"] }`,
		tool(`"inputSchema":{"type":"object","properties":{"x-mcp-header":{"type":"string","x-mcp-header":"A"}},"required":[]},"icons":[]`),
		withOutput(`"properties":{"id":{"$ref":"#"},"$id":{"default":{"$id":"1"}},"a":{"$ref":"#/$defs/a%20b"}},"$defs":{"a b":true}`),
		withOutput(`"$id":"urn:example:a","not":{"$ref":"urn:example:a#n"},"$defs":{"a":{"$anchor":"n","nullable":true,"type":"string"}}`),
	} {
		require.Equal(t, Result{Text: definition}, New(wire.LatestLegacy).Tool(definition))
	}
}

func TestToolsThatAreMended(t *testing.T) {
	for members, want := range map[string]string{
		`"title":"T"`:                     `"title":"T",` + anyInput,
		`"inputSchema":{}`:                anyInput,
		`"inputSchema":null`:              anyInput,
		`"inputSchema":[]`:                anyInput,
		`"inputSchema":{"anyOf":[{}]}`:    `"inputSchema":{"anyOf":[{}],"type":"object"}`,
		`"input_schema":{"required":"a"}`: `"input_schema":{"required":"a"},"inputSchema":{"required":["a"],"type":"object"}`,
		`"inputSchema":{"type":["object","null"],"required":null,"properties":[]}`: anyInput,
		`"inputSchema":{"properties":{"a":true,"b":false,"c":"string"}}`:           `"inputSchema":{"properties":{"a":{},"b":{"not":{}},"c":{"type":"string"}},"type":"object"}`,
		`"inputSchema":{"type":"object","minimum":-1e999}`:                         `"inputSchema":{"type":"object","minimum":-1.7976931348623157e+308}`,
		`"description":null,"_meta":[],"icons":[{}],` + anyInput:                   `"icons":[],` + anyInput,
		`"description":["a","b"],` + anyInput:                                      `"description":"a\nb",` + anyInput,
		`"title":1,"title":"T",` + anyInput:                                        `"title":"T",` + anyInput,
		`"annotations":{"readOnlyHint":"True","title":null},` + anyInput:           `"annotations":{"readOnlyHint":true},` + anyInput,
		`"outputSchema":{"properties":{"a":true}},` + anyInput:                     `"outputSchema":{"properties":{"a":{}},"type":"object"},` + anyInput,
		`"outputSchema":{"type":"array"},` + anyInput:                              anyInput,
	} {
		got := New(wire.LatestLegacy).Tool(tool(members))
		require.Equal(t, tool(want), got.Text)
		require.Equal(t, Mended, got.Outcome, members)
	}
}

func TestOutputSchemaThatWouldNotCompileIsRemoved(t *testing.T) {
	var chain []string
	for i := range maxRecursion {
		chain = append(chain, fmt.Sprintf(`"%d":{"not":{"$ref":"#/$defs/%d"}}`, i, (i+1)%maxRecursion))
	}
	for keywords, problem := range map[string]string{
		`"not":{"$ref":"#/$defs/gone"}`:              "outputSchema.not.$ref points to nothing",
		`"not":{"$ref":"https://example.com/s"}`:     "points to nothing",
		`"$defs":{"a":{"$ref":"#/$defs/a"}}`:         "leads only to other references",
		`"$defs":{` + strings.Join(chain, ",") + `}`: "too long a chain",
		`"not":{"$ref":"#/x"},"x":{"enum":[]}`:       "enum has a value",
		`"not":{"exclusiveMinimum":true}`:            "exclusiveMinimum has a value",
		`"not":{"type":"int"}`:                       "type has a value",
		`"not":{"nullable":true}`:                    "nullable has a value",
		`"id":"a"`:                                   "id has a value",
		`"not":{"pattern":"^\\w\\-$"}`:               "pattern has a value",
		`"patternProperties":{"(?i)a":{}}`:           "has a pattern",
		`"anyOf":[null]`:                             "is not a schema",
		`"x-vendor":{"$id":"https://example.com/s"}`: "$id is repeated, or is not a plain name",
	} {
		got := New(wire.LatestLegacy).Tool(withOutput(keywords))
		require.Equal(t, tool(anyInput), got.Text, keywords)
		require.Contains(t, got.Problem, problem)
	}
}

func TestToolsThatAreLeftOut(t *testing.T) {
	for definition, problem := range map[string]string{
		`{` + anyInput + `}`:                                               "name is missing, or is not a string",
		tool(anyInput + `,"name":"other__tool"`):                           "name is given twice",
		tool(`"inputSchema":{"type":"string"}`):                            `inputSchema.type is not "object"`,
		tool(`"inputSchema":"a query"`):                                    "inputSchema is not an object",
		tool(`"inputSchema":{"properties":{"a":1}}`):                       "inputSchema.properties.a is not an object",
		tool(`"inputSchema":{"required":[{"a":1}]}`):                       "inputSchema.required[] is not a string",
		tool(`"inputSchema":{"maximum":NaN}`):                              "it is not valid JSON",
		tool(`"x":` + strings.Repeat("[", 128) + strings.Repeat("]", 128)): "it is nested more than 128 levels deep",
	} {
		require.Equal(t, Result{Outcome: LeftOut, Problem: problem}, New(wire.LatestLegacy).Tool(definition))
	}
	got := New(wire.LatestLegacy).Tool(tool(anyInput + `,"execution":{"taskSupport":"required"}`))
	require.Equal(t, Result{Outcome: NeedsTask, Problem: "it runs only as a task"}, got)
}

func TestTheErasAskDifferentThingsOfSchemas(t *testing.T) {
	for _, properties := range []string{
		`"a":{"type":"number","x-mcp-header":"A"}`,
		`"a":{"type":"string","x-mcp-header":"a b"}`,
		`"a":{"items":{"type":"string","x-mcp-header":"A"}}`,
		`"b":{"type":"string","x-mcp-header":"a"},"a":{"type":"string","x-mcp-header":"A"}`,
	} {
		definition := tool(`"inputSchema":{"type":"object","properties":{` + properties + `}}`)
		require.Equal(t, LeftOut, New(wire.LatestModern).Tool(definition).Outcome, properties)
		argument := gjson.Get(New(wire.LatestLegacy).Tool(definition).Text, "inputSchema.properties.a")
		require.True(t, argument.IsObject())
		require.NotContains(t, argument.Raw, headerKeyword)
	}
	returnsArray := tool(anyInput + `,"outputSchema":{"type":"array"}`)
	require.Equal(t, Result{Text: returnsArray}, New(wire.LatestModern).Tool(returnsArray))
}

func TestOneIDStandsForOneSchema(t *testing.T) {
	first, second := withOutput(`"$id":"result","required":["a"]`), withOutput(`"$id":"result#","required":["b"]`)
	mender := New(wire.LatestLegacy)
	require.Equal(t, []string{first, first, withOutput(`"required":["b"]`)}, []string{mender.Tool(first).Text, mender.Tool(first).Text, mender.Tool(second).Text})
	ids := SchemaIDs{}
	require.Equal(t, []string{first, first, tool(anyInput)}, []string{ids.Merge(first), ids.Merge(first), ids.Merge(second)})
}

func TestPromptsResourcesAndTemplates(t *testing.T) {
	m := New(wire.LatestLegacy)
	require.Equal(t, `{"name":"p","arguments":[{"name":"a"},{"name":"b"}]}`, m.Prompt(`{"name":"p","arguments":["a",{"name":"b","required":null}]}`).Text)
	require.Equal(t, LeftOut, m.Prompt(`{"name":"p","arguments":{"a":{"required":true}}}`).Outcome)
	require.Equal(t, `{"uri":"a:b","annotations":{},"name":"a:b"}`,
		m.Resource(`{"uri":"a:b","size":1.5,"annotations":{"priority":2,"lastModified":"2025-01-12T15:00:58"}}`).Text)
	require.Equal(t, LeftOut, m.Template(`{"uri":"a:{b}","name":"n"}`).Outcome)
}

func TestPatternsAreReadAsJavaScriptsUnicodeModeDoes(t *testing.T) {
	for pattern := range strings.FieldsSeq(`^(?!\.)(?<=a)b+?$ [\w\-.+] [^] [a-] (?<n>a)\k<n>\1 \p{L}\P{sc=Greek} \u{1F600}{2,} [\uD83D\uDE00-\uD83D\uDE4F] \/\0\cA`) {
		require.True(t, isPattern(pattern), pattern)
	}
	for pattern := range strings.FieldsSeq(`\- \_ \A (?i)a (?P<n>a) [\w-.] [z-a] a{ a{2,1} a** ] ( ) (?=a)* \1 \k<n> \01 \p{Greek} \u{110000} [[:alpha:]] \`) {
		require.False(t, isPattern(pattern), pattern)
	}
}

func FuzzMendedToolIsSound(f *testing.F) {
	f.Add(tool(`"inputSchema":{"properties":{"a":true,"b":{"x-mcp-header":1}},"required":"a"},"icons":{"src":"a"},"x":1e999`))
	f.Add(withOutput(`"$id":"a","not":{"$ref":"a#/$defs/b"},"$defs":{"b":{"pattern":"(?<n>[a-z])\\k<n>"}}`))
	f.Fuzz(func(t *testing.T, definition string) {
		if mended := New(wire.LatestLegacy).Tool(definition).Text; mended != "" {
			require.True(t, json.Valid([]byte(mended)), mended)
			require.Equal(t, Result{Text: mended}, New(wire.LatestLegacy).Tool(mended))
		}
	})
}
