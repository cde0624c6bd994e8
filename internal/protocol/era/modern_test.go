package era

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
)

// modernMeta returns the _meta member of a modern request. more is "", or further members after a comma.
func modernMeta(capabilities, more string) string {
	return `"_meta":{` + versionKey + `:"2026-07-28",` + capabilitiesKey + `:` + capabilities + more + `}`
}

func TestCheck(t *testing.T) {
	valid := modernMeta("{}", "")
	for name, c := range map[string]struct {
		method wire.Method
		meta   string
		want   wire.Code
	}{
		"a valid request":       {wire.CallTool, valid, 0},
		"an unknown method":     {"vendor/method", valid, 0},
		"a known log level":     {wire.CallTool, modernMeta("{}", `,`+levelKey+`:"`+LowestLevel+`"`), 0},
		"an unknown log level":  {wire.CallTool, modernMeta("{}", `,`+levelKey+`:"loud"`), wire.CodeInvalidParams},
		"no version":            {wire.CallTool, `"_meta":{` + capabilitiesKey + `:{}}`, wire.CodeInvalidParams},
		"null capabilities":     {wire.CallTool, modernMeta("null", ""), wire.CodeInvalidParams},
		"a later version":       {wire.CallTool, `"_meta":{` + versionKey + `:"2099-01-01",` + capabilitiesKey + `:{}}`, wire.CodeUnsupportedVersion},
		"initialize":            {wire.Initialize, valid, wire.CodeMethodNotFound},
		"ping":                  {wire.Ping, valid, wire.CodeMethodNotFound},
		"logging/setLevel":      {wire.SetLevel, valid, wire.CodeMethodNotFound},
		"resources/subscribe":   {wire.Subscribe, valid, wire.CodeMethodNotFound},
		"resources/unsubscribe": {wire.Unsubscribe, valid, wire.CodeMethodNotFound},
		"a task method":         {"tasks/get", valid, wire.CodeMethodNotFound},
	} {
		var code wire.Code
		if err := Check(request(t, c.method, `{`+c.meta+`}`)); err != nil {
			code = err.Code
		}
		require.Equal(t, c.want, code, name)
	}
}

func TestStatus(t *testing.T) {
	for code, want := range map[wire.Code]int{
		wire.CodeMethodNotFound: http.StatusNotFound, wire.CodeMissingCapability: http.StatusBadRequest, wire.CodeInternal: http.StatusOK,
	} {
		require.Equal(t, want, Status(code), code)
	}
}

func TestCheckHeaders(t *testing.T) {
	call := request(t, wire.CallTool, `{"name":"find","arguments":{"region":"eu"}}`)
	require.NoError(t, CheckHeaders(http.Header{"Mcp-Param-Region": {"eu"}}, call, regionTool))
	require.NoError(t, CheckHeaders(http.Header{}, call, `{"name":"find"}`))
	for _, header := range []http.Header{{}, {"Mcp-Param-Region": {"us"}}} {
		var refusal *wire.Error
		require.ErrorAs(t, CheckHeaders(header, call, regionTool), &refusal)
		require.Equal(t, wire.CodeHeaderMismatch, refusal.Code)
	}
}

func TestCapabilitiesHaveOneSpelling(t *testing.T) {
	for declared, want := range map[string]string{
		`{}`:                              NoCapabilities,
		`{"extensions":{},"roots":true}`:  NoCapabilities,
		`{"roots":{"a":1},"sampling":{}}`: `{"sampling":{},"roots":{}}`,
		`{"sampling":{"context":{},"tools":{"a":1}},"elicitation":{"url":{},"form":{}}}`: `{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{},"context":{}}}`,
	} {
		capabilities := Capabilities(request(t, wire.CallTool, `{`+modernMeta(declared, "")+`}`))
		require.Equal(t, want, capabilities)
		require.Equal(t, `{"protocolVersion":"2025-11-25","capabilities":`+want+`,"clientInfo":{"name":"breakwater","version":"1"}}`, InitializeParams(capabilities))
	}
}

func TestMayAsk(t *testing.T) {
	for _, c := range []struct {
		capabilities      string
		request, question wire.Method
		want              bool
	}{
		{`{"elicitation":{}}`, wire.CallTool, "elicitation/create", true},
		{`{"sampling":{}}`, wire.GetPrompt, "sampling/createMessage", true},
		{`{"roots":{}}`, wire.ReadResource, "roots/list", true},
		{`{"roots":{}}`, wire.CallTool, "elicitation/create", false},
		{`{"roots":{}}`, wire.ListTools, "roots/list", false},
		{`{"roots":{}}`, wire.CallTool, wire.Ping, false},
	} {
		require.Equal(t, c.want, MayAsk(c.capabilities, c.request, c.question), "%+v", c)
	}
}

func TestToLegacy(t *testing.T) {
	for name, c := range map[string]struct{ params, want string }{
		"modern fields are dropped": {
			`{` + fragile + `,"inputResponses":{},` + modernMeta("{}", `,`+clientKey+`:{},`+levelKey+`:"info"`) + `}`, `{` + fragile + `}`,
		},
		"the rest of _meta remains": {`{` + modernMeta("{}", `,`+fragile) + `}`, `{"_meta":{` + fragile + `}}`},
	} {
		legacy := ToLegacy(request(t, wire.CallTool, c.params))
		require.Equal(t, string(wire.NewRequest(legacy.ID, wire.CallTool, c.want).Raw), string(legacy.Raw), name)
	}
}

func TestClientsOfOneSessionShareNoIDOrProgressToken(t *testing.T) {
	modern := request(t, wire.CallTool, `{`+modernMeta("{}", `,"progressToken":1`)+`}`)
	first, second := ToLegacy(modern), ToLegacy(modern)
	require.NotEqual(t, first.ID, second.ID)
	require.Equal(t, `{"_meta":{"progressToken":`+string(first.ID)+`}}`, first.Params)
}

func TestNotificationForModern(t *testing.T) {
	const warnings = `,` + levelKey + `:"warning"`
	log := func(level string) string { return `{"level":"` + level + `",` + fragile + `}` }
	progress := func(token string) string { return `{"progressToken":` + token + `,` + fragile + `}` }
	for name, c := range map[string]struct {
		meta   string
		method wire.Method
		params string
		want   string // "" if the notification is dropped
	}{
		"progress gets the client's token": {`,"progressToken":9007199254740993`, wire.Progress, progress(`"ours"`), progress("9007199254740993")},
		"progress that was not asked for":  {"", wire.Progress, progress(`"ours"`), ""},
		"a log at the level":               {warnings, wire.Log, log("warning"), log("warning")},
		"a log above the level":            {warnings, wire.Log, log("error"), log("error")},
		"a log below the level":            {warnings, wire.Log, log("info"), ""},
		"a log that was not asked for":     {"", wire.Log, log("emergency"), ""},
		"any other notification":           {warnings, wire.Updated, `{}`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			call := request(t, wire.CallTool, `{`+modernMeta("{}", c.meta)+`}`)
			require.Equal(t, c.meta == warnings, WantsLogs(call))
			m, relayed := NotificationForModern(wire.NewNotification(c.method, c.params), call)
			require.Equal(t, c.want != "", relayed)
			if relayed {
				require.Equal(t, string(wire.NewNotification(c.method, c.want).Raw), string(m.Raw))
			}
		})
	}
}

func TestForModern(t *testing.T) {
	const result, complete = `"result":{` + fragile + `}`, `"result":{` + fragile + `,"resultType":"complete"`
	const elicitations = `"data":{"elicitations":[{"elicitationId":"e",` + fragile + `},{"mode":"url"}]}`
	const needsURL, internal = `"error":{"code":-32042,` + elicitations + `}`, `"error":{"code":-32603,` + elicitations + `}`
	const opensURLs = `{"elicitation":{"url":{}}}`
	for name, c := range map[string]struct {
		method       wire.Method
		capabilities string
		caching      Caching
		answer, want string
	}{
		"a call is never cached": {wire.CallTool, "{}", Caching{time.Second, true}, result + `,` + fragile, complete + `},` + fragile},
		"a private result":       {wire.ReadResource, "{}", Caching{}, result, complete + `,"ttlMs":0,"cacheScope":"private"}`},
		"a public listing":       {wire.ListTools, "{}", Caching{time.Second, true}, result, complete + `,"ttlMs":1000,"cacheScope":"public"}`},
		"an unknown resource":    {wire.ReadResource, "{}", Caching{}, `"error":{"code":-32002,` + fragile + `}`, `"error":{"code":-32602,` + fragile + `}`},
		"any other error":        {wire.ListTools, "{}", Caching{}, `"error":{"code":7,` + fragile + `}`, `"error":{"code":7,` + fragile + `}`},
		"URLs become questions": {
			wire.CallTool, opensURLs, Caching{}, needsURL,
			`"result":{"resultType":"input_required","inputRequests":{"0":{"method":"elicitation/create","params":{` + fragile + `}},` +
				`"1":{"method":"elicitation/create","params":{"mode":"url"}}}}`,
		},
		"URLs for a client that opens none":  {wire.CallTool, `{"elicitation":{"form":{}}}`, Caching{}, needsURL, internal},
		"URLs for a method without retries":  {wire.ListTools, opensURLs, Caching{}, needsURL, internal},
		"a URL error that does not have any": {wire.CallTool, opensURLs, Caching{}, `"error":{"code":-32042}`, `"error":{"code":-32603}`},
	} {
		t.Run(name, func(t *testing.T) {
			modern := ForModern(upstreamAnswer(c.answer), request(t, c.method, `{`+modernMeta(c.capabilities, "")+`}`), c.caching)
			require.Equal(t, response(requestID, c.want), string(modern.Raw))
		})
	}
}

func TestInputRequired(t *testing.T) {
	for params, want := range map[string]string{"": `{}`, `{"elicitationId":"e",` + fragile + `}`: `{` + fragile + `}`} {
		answer := InputRequired(requestID, wire.NewRequest("7", "elicitation/create", params), "state")
		result := `{"resultType":"input_required","inputRequests":{"input":{"method":"elicitation/create","params":` + want + `}},"requestState":"state"}`
		require.Equal(t, response(requestID, `"result":`+result), string(answer.Raw))
	}
}

func TestInputResponsesOfARetry(t *testing.T) {
	for _, c := range []struct {
		responses, input string
		declines         bool
	}{
		{`{}`, "", false},
		{`{"input":"yes"}`, "", false},
		{`{"input":{` + fragile + `}}`, `{` + fragile + `}`, false},
		{`{"0":{"action":"accept"}}`, "", false},
		{`{"0":{"action":"decline"},"1":{"action":"accept"}}`, "", true},
		{`{"0":{"action":"accept"},"1":{"action":"cancel"}}`, "", true},
	} {
		retry := request(t, wire.CallTool, `{"inputResponses":`+c.responses+`}`)
		require.Equal(t, c.input, Input(retry), c.responses)
		require.Equal(t, c.declines, Declines(retry), c.responses)
	}
}
