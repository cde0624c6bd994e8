package era

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
)

// regionTool has an argument that is also sent as the header Mcp-Param-Region.
const regionTool = `{"name":"find","inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}`

func TestToModern(t *testing.T) {
	const version = versionKey + `:"2026-07-28",`
	const leastMeta = `"_meta":{` + version + capabilitiesKey + `:{}}`
	for name, c := range map[string]struct{ params, initialize, level, want string }{
		"no parameters":         {params: "", want: `{` + leastMeta + `}`},
		"null parameters":       {params: "null", want: `{` + leastMeta + `}`},
		"unknown fields remain": {params: `{` + fragile + `}`, want: `{` + fragile + `,` + leastMeta + `}`},
		"a task is dropped":     {params: `{"task":{}}`, want: `{` + leastMeta + `}`},
		"the session's settings are added to _meta": {
			params:     `{"_meta":{"progressToken":1.0}}`,
			initialize: `{"capabilities":{"tasks":{},"roots":{"listChanged":true},"experimental":{}},"clientInfo":{` + fragile + `}}`,
			level:      "info",
			want: `{"_meta":{"progressToken":1.0,` + version + capabilitiesKey + `:{"roots":{"listChanged":true},"experimental":{}},` +
				clientKey + `:{` + fragile + `},` + levelKey + `:"info"}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			modern := ToModern(request(t, wire.CallTool, c.params), c.initialize, c.level)
			require.Equal(t, string(wire.NewRequest(requestID, wire.CallTool, c.want).Raw), string(modern.Raw))
			require.Nil(t, Check(request(t, wire.CallTool, modern.Params)), "a modern server accepts the request")
		})
	}
}

func TestHeadersReplaceThoseOfTheLegacyEra(t *testing.T) {
	legacy := http.Header{"Mcp-Session-Id": {"s"}, "Mcp-Param-Forged": {"x"}, "Mcp-Protocol-Version": {"2025-11-25"}, "Traceparent": {"t"}}
	original := legacy.Clone()
	call := request(t, wire.CallTool, `{"name":"find","arguments":{"region":"eu"}}`)

	want := http.Header{"Traceparent": {"t"}, "Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"find"}}
	require.Equal(t, want, Headers(legacy, call, ""))
	want.Set("Mcp-Param-Region", "eu")
	require.Equal(t, want, Headers(legacy, call, regionTool))
	require.Equal(t, original, legacy)
}

func TestQuestions(t *testing.T) {
	for name, c := range map[string]struct {
		answer string
		want   []Question
		retry  bool
	}{
		"a complete result": {answer: `"result":{"resultType":"complete","inputRequests":{"a":{}}}`},
		"an error":          {answer: `"error":{"code":1}`},
		"only a state":      {answer: `"result":{"resultType":"input_required","requestState":"s"}`, retry: true},
		"two questions": {
			answer: `"result":{"resultType":"input_required","inputRequests":{` +
				`"z":{"method":"sampling/createMessage","params":{` + fragile + `}},"a":{"method":"roots/list"}}}`,
			want:  []Question{{"z", "sampling/createMessage", `{` + fragile + `}`}, {"a", "roots/list", ""}},
			retry: true,
		},
	} {
		questions, retry := Questions(upstreamAnswer(c.answer))
		require.Equal(t, c.want, questions, name)
		require.Equal(t, c.retry, retry, name)
	}
}

func TestEachURLElicitationGetsAnID(t *testing.T) {
	const elicitation = `{"method":"elicitation/create","params":{"mode":"url"}}`
	questions, _ := Questions(upstreamAnswer(`"result":{"resultType":"input_required","inputRequests":{"a":` + elicitation + `,"b":` + elicitation + `}}`))
	require.Len(t, questions, 2)
	require.NotEmpty(t, gjson.Get(questions[0].Params, "elicitationId").Str)
	require.NotEqual(t, questions[0].Params, questions[1].Params)
}

func TestRetry(t *testing.T) {
	previous := request(t, wire.CallTool, `{`+fragile+`,"requestState":"old","inputResponses":{"old":{}}}`)
	for name, c := range map[string]struct {
		result, added string
		questions     []Question
		results       []string
	}{
		"the previous round is dropped": {result: `{}`},
		"the state keeps its spelling":  {result: `{"requestState":"\u0073"}`, added: `,"requestState":"\u0073"`},
		"each result has its question's key": {
			result: `{}`, questions: []Question{{Key: `a."b"`}, {Key: "0"}}, results: []string{`{` + fragile + `}`, ""},
			added: `,"inputResponses":{"a.\"b\"":{` + fragile + `},"0":{}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			retry := Retry(previous, upstreamAnswer(`"result":`+c.result), c.questions, c.results)
			require.NotEqual(t, previous.ID, retry.ID)
			require.Equal(t, string(wire.NewRequest(retry.ID, wire.CallTool, `{`+fragile+c.added+`}`).Raw), string(retry.Raw))
			require.True(t, retry.Continues)
		})
	}
}

func TestForLegacy(t *testing.T) {
	const invalidParams = `"error":{"code":-32602,` + fragile + `}`
	const objectTool = `{"name":"a","outputSchema":{"type":"object"},` + fragile + `}`
	const tools = `"result":{"tools":[` + objectTool + `,{"name":"b","outputSchema":{"type":"array"}},{"outputSchema":true,"name":"c"}]}`
	for name, c := range map[string]struct {
		method       wire.Method
		params       string
		answer, want string
	}{
		"modern fields are dropped": {
			method: wire.ListTools,
			answer: `"result":{"resultType":"complete",` + fragile + `,"ttlMs":5,"cacheScope":"public","_meta":{` + serverKey + `:{}}}`,
			want:   `"result":{` + fragile + `}`,
		},
		"the rest of _meta remains": {
			method: wire.CallTool,
			answer: `"result":{"_meta":{` + serverKey + `:{},` + fragile + `}},` + fragile,
			want:   `"result":{"_meta":{` + fragile + `}},` + fragile,
		},
		"structured content that is an object": {
			method: wire.CallTool, answer: `"result":{"structuredContent":{` + fragile + `}}`, want: `"result":{"structuredContent":{` + fragile + `}}`,
		},
		"structured content that is no object": {
			method: wire.CallTool, answer: `"result":{"content":[],"structuredContent":[1]}`, want: `"result":{"content":[]}`,
		},
		"output schemas in a listing": {
			method: wire.ListTools, answer: tools, want: `"result":{"tools":[` + objectTool + `,{"name":"b"},{"name":"c"}]}`,
		},
		"output schemas in another result": {method: wire.CallTool, answer: tools, want: tools},
		"an unknown resource": {
			method: wire.ReadResource, params: `{"uri":"a:b"}`, answer: invalidParams, want: `"error":{"code":-32002,` + fragile + `}`,
		},
		"a read without a URI":         {method: wire.ReadResource, params: `{}`, answer: invalidParams, want: invalidParams},
		"invalid parameters of a tool": {method: wire.CallTool, params: `{"name":"a"}`, answer: invalidParams, want: invalidParams},
	} {
		t.Run(name, func(t *testing.T) {
			legacy := ForLegacy(upstreamAnswer(c.answer), request(t, c.method, c.params))
			require.Equal(t, response(requestID, c.want), string(legacy.Raw))
		})
	}
}
