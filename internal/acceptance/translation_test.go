package acceptance

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

const (
	// elicitationMeta declares that a modern client can answer questions.
	elicitationMeta = `"_meta":{"progressToken":"mine","io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}`
	acceptingAnswer = `{"action":"accept","content":{"n":9007199254740993}}`
)

func TestLegacyClientAnswersAModernUpstream(t *testing.T) {
	onBothRoutes(t, "wiki", "", func(t *testing.T, f aggregateFleet, prefix string) {
		var effects atomic.Int64
		f.wiki.On("ask", func(x *mcptest.Exchange) {
			if x.Get("params.requestState").Str != "s" {
				x.Result(`{"resultType":"input_required","requestState":"s",` +
					`"inputRequests":{"a.b":{"method":"elicitation/create","params":{"message":"?"}},"r":{"method":"roots/list"}}}`)
				return
			}
			effects.Add(1)
			x.Event("", mcptest.Progress)
			x.Result(`{"resultType":"complete","got":` + x.Get("params.inputResponses").Raw + `}`)
		})
		client := f.openSession()
		client.Request("logging/setLevel", `{"level":"error"}`).Result()
		f.advance(propagationTime)
		path := "/mcp"
		if prefix == "" {
			path = "/mcp/wiki"
		}
		call, other := client.At(f.a.base+path).StartCall(prefix+"ask"), client.At(f.b.base+path)
		first, second := call.Next(), call.Next()
		require.Equal(t, `["elicitation/create","?"]`, first.Get("[method,params.message]").Raw)
		answer := `{"jsonrpc":"2.0","id":` + first.Get("id").Raw + `,"result":` + acceptingAnswer + `}`
		stranger := f.openSession()
		stranger.Call(prefix + "write").Result()
		stranger.Post(answer).Refused(http.StatusBadRequest, "answers no request")
		require.Equal(t, http.StatusAccepted, other.Post(answer).Status)
		other.Post(`{"jsonrpc":"2.0","id":` + second.Get("id").Raw + `,"result":{"roots":[]}}`)

		require.Equal(t, mcptest.Progress, call.Next().Data)
		require.Equal(t, `{"got":{"a.b":`+acceptingAnswer+`,"r":{"roots":[]}}}`, call.Finish().Result().Raw)
		require.Equal(t, int64(1), effects.Load())
		rounds := f.wiki.Requests("ask")
		require.NotEqual(t, rounds[0].Get("id").Raw, rounds[1].Get("id").Raw)
		require.Equal(t, `["2026-07-28",{"elicitation":{}},{"name":"raw","version":"1"},"error"]`, rounds[1].Get("params._meta.@values").Raw)
		require.Equal(t, "ask", rounds[1].Header.Get("Mcp-Name"))

		client.With("Accept", "application/json").Call(prefix+"ask").Failed("upstream_error", "unknown")
		testkit.Until(t, "no mailbox is left", func() bool { return len(f.redis.Keys(t, "*mailbox*")) == 0 })
	})
}

func TestModernErrorsAndHeadersAreMappedForALegacyClient(t *testing.T) {
	onBothRoutes(t, "wiki", "", func(t *testing.T, f aggregateFleet, prefix string) {
		client := f.openSession()
		f.wiki.On("gone", rpcError(http.StatusNotFound, -32601, "no"))
		client.Call(prefix+"gone").Refused(http.StatusOK, "-32601")

		f.wiki.On("tools/list", mcptest.Result(`{"tools":[{"name":"new","outputSchema":{"type":"array"},`+
			`"inputSchema":{"properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}]}`))
		f.wiki.On("new", func(x *mcptest.Exchange) {
			if x.Header.Get("Mcp-Param-Region") != "eu" {
				x.Respond(http.StatusBadRequest, x.ErrorMessage(-32020, "mismatch"))
				return
			}
			x.Result(`{"content":[],"structuredContent":[1]}`)
		})
		call := func() {
			require.Equal(t, `{"content":[]}`, client.Request("tools/call", `{"name":"`+prefix+`new","arguments":{"region":"eu"}}`).Result().Raw)
		}
		call()
		f.tick(time.Second)
		f.advance(propagationTime)
		call()
		require.Equal(t, 3, f.wiki.Count("new"), "once the catalogue has the tool, the first try has the header")
		require.NotContains(t, client.Request("tools/list", `{}`).Body, "outputSchema")
	})
}

// askTwice scripts the legacy tool "ask", which asks two questions and then has its side effect. It returns the count of side effects.
func askTwice(server *mcptest.Server) *atomic.Int64 {
	effects, answered := new(atomic.Int64), make(chan struct{}, 10)
	server.On(mcptest.Answer, func(x *mcptest.Exchange) {
		answered <- struct{}{}
		x.Succeed()
	})
	server.On("ask", func(x *mcptest.Exchange) {
		for id := range 2 {
			x.Event("", fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"elicitation/create","params":{"message":"%[1]d"}}`, id))
			x.Await(answered)
			x.Event("", `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":`+x.Get("params._meta.progressToken").Raw+`}}`)
		}
		effects.Add(1)
		x.Succeed()
	})
	return effects
}

// answerParams returns the parameters with which a modern client repeats a call to answer its question.
func answerParams(tool string, asked *mcptest.Reply) string {
	return fmt.Sprintf(`{"name":%q,"requestState":%s,"inputResponses":{%s:%s},%s}`,
		tool, asked.Result().Get("requestState").Raw, asked.Get("result.inputRequests.@keys.0").Raw, acceptingAnswer, elicitationMeta)
}

func TestModernClientAnswersALegacyUpstream(t *testing.T) {
	onBothRoutes(t, "docs", "callers: {a: {key: a}, b: {key: b}}", func(t *testing.T, f aggregateFleet, prefix string) {
		effects, tool := askTwice(f.upstream), prefix+"ask"
		client := f.client.With("Authorization", "Bearer a")
		first := client.Request("tools/call", `{"name":"`+tool+`",`+elicitationMeta+`}`)
		require.Equal(t, `["input_required",["0"]]`, first.Result().Get("[resultType,inputRequests.@values.#.params.message]").Raw)

		answer, state := answerParams(tool, first), first.Get("result.requestState").Str
		for _, refused := range []*mcptest.Reply{
			client.With("Authorization", "Bearer b").Request("tools/call", answer),
			client.Request("tools/call", answerParams(prefix+"write", first)),
			client.Request("tools/call", strings.Replace(answer, state, "A"+state, 1)),
			client.Request("tools/call", strings.Replace(answer, state, state+"1", 1)),
		} {
			refused.Refused(http.StatusOK, "requestState is not valid")
		}
		require.Zero(t, f.upstream.Count(mcptest.Answer))

		second := client.Request("tools/call", answer) // at the other instance
		require.Equal(t, `"mine"`, second.Events[0].Get("params.progressToken").Raw)
		client.Request("tools/call", answer).Refused(http.StatusOK, "requestState is not valid")
		again := client.Request("tools/call", strings.Replace(answerParams(tool, second), "inputResponses", "forgotten", 1))
		require.Equal(t, second.Result().Raw, again.Result().Raw)
		require.Equal(t, `["done","complete"]`, client.Request("tools/call", answerParams(tool, second)).Result().Get("[content.0.text,resultType]").Raw)
		client.Request("tools/call", answerParams(tool, second)).Refused(http.StatusOK, "requestState is not valid")

		require.Equal(t, []int{1, 1, 2}, []int{int(effects.Load()), f.upstream.Count("ask"), f.upstream.Count(mcptest.Answer)})
		require.Equal(t, `[0,`+acceptingAnswer+`]`, f.upstream.Requests(mcptest.Answer)[0].Get("[id,result]").Raw)
		require.Empty(t, f.redis.Keys(t, "*mailbox*"))
	})
}

func TestDetachedCallEndsWithItsInstance(t *testing.T) {
	f := prepareAggregateFleet(t, "")
	f.settings.DrainTimeout = 0
	f = f.start()
	effects := askTwice(f.upstream)
	ask := func(at *instance) string {
		return answerParams("ask", f.client.At(at.url).Request("tools/call", `{"name":"ask",`+elicitationMeta+`}`))
	}
	answer := ask(f.a)
	f.a.stop()
	require.Contains(t, f.client.At(f.b.url).Request("tools/call", answer).Failed("timeout", "unknown").Raw, "docs")
	require.Equal(t, 1, f.upstream.Count("notifications/cancelled"))

	answer = ask(f.b)
	f.redisProxy.Cut() // so that the second instance sends no heartbeat
	f.settings.RedisURL = f.redis.URL
	f.advance(10 * time.Second)
	f.client.At(f.newInstance().url).Request("tools/call", answer).Failed("upstream_error", "unknown")
	require.Zero(t, effects.Load()+int64(f.upstream.Count(mcptest.Answer)))
}

func TestModernClientsShareASessionOnlyWithinTheirCaller(t *testing.T) {
	onBothRoutes(t, "docs", "callers: {a: {key: a}, b: {key: b}}", func(t *testing.T, f aggregateFleet, prefix string) {
		const n = 6
		f.upstream.On("echo", func(x *mcptest.Exchange) {
			f.awaitRequests("echo", n)
			x.Event("", `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info"}}`)
			x.Result(`{"was":` + x.Get("params.n").Raw + `}`)
		})
		var next atomic.Int64
		testkit.Concurrently(n, func() bool {
			i := next.Add(1)
			reply := f.client.With("Authorization", "Bearer "+[]string{"a", "b"}[i%2]).
				With("Mcp-Protocol-Version", mcptest.Modern, "Mcp-Method", "tools/call", "Mcp-Name", prefix+"echo").
				Post(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"%secho","n":%d,"_meta":{"io.modelcontextprotocol/logLevel":%q,`+
					`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`, prefix, i, []string{"info", "error"}[i%2]))
			return assert.Equal(t, fmt.Sprintf("[1,%d]", i), reply.Get("[id,result.was]").Raw) && assert.Equal(t, i%2 == 0, len(reply.Events) == 2)
		})
		ids, sessions := map[string]bool{}, map[string]int64{}
		for _, got := range f.upstream.Requests("echo") {
			ids[got.Get("id").Raw], sessions[got.Session] = true, sessions[got.Session]+got.Get("params.n").Int()
			require.False(t, got.Get("params._meta").Exists())
		}
		require.Len(t, ids, n)
		require.ElementsMatch(t, []int64{1 + 3 + 5, 2 + 4 + 6}, slices.Collect(maps.Values(sessions)))
	})
}

func TestModernClientThatHangsUpCancelsItsLegacyCall(t *testing.T) {
	f := newAggregateFleet(t, "")
	f.upstream.On("slow", hang)
	for i, params := range []string{`{"name":"docs__slow"}`, `{"name":"docs__slow",` + elicitationMeta + `}`} {
		ctx, hangUp := context.WithCancel(t.Context())
		go f.client.StartContext(ctx, "tools/call", params)
		f.awaitRequests("slow", i+1)
		hangUp()
		f.awaitRequests("notifications/cancelled", i+1)
		require.Equal(t, f.upstream.Requests("slow")[i].Get("id").Raw, f.upstream.Requests("notifications/cancelled")[i].Get("params.requestId").Raw)
	}
}

func TestLegacyErrorsAreMappedForAModernClient(t *testing.T) {
	f := newAggregateFleet(t, "")
	client := f.clientAt("/mcp/docs")
	f.upstream.On("resources/read", rpcError(http.StatusOK, -32002, "no"))
	f.upstream.On("vendor/x", rpcError(http.StatusOK, -32601, "no"))
	client.Request("resources/read", `{"uri":"a://b"}`).Refused(http.StatusOK, "-32602")
	for _, method := range []string{"vendor/x", "ping", "initialize"} {
		client.Request(method, `{}`).Refused(http.StatusNotFound, "-32601")
	}
	require.Equal(t, `["complete",0,"private"]`, client.Request("tools/list", `{}`).Result().Get("[resultType,ttlMs,cacheScope]").Raw)

	f.upstream.On("visit", func(x *mcptest.Exchange) {
		x.Respond(http.StatusOK, `{"jsonrpc":"2.0","id":`+x.Get("id").Raw+`,"error":{"code":-32042,`+
			`"data":{"elicitations":[{"mode":"url","url":"u","elicitationId":"e"}]}}}`)
	})
	urlElicitation := client.Request("tools/call", `{"name":"visit","_meta":{"io.modelcontextprotocol/clientCapabilities":{"elicitation":{"url":{}}}}}`)
	require.Equal(t, `{"mode":"url","url":"u"}`, urlElicitation.Result().Get("inputRequests.0.params").Raw)
}

func TestClientOfBothErasFallsBackOnASessionOfItsOwn(t *testing.T) {
	f := prepareAggregateFleet(t, "")
	f.writeConfig(*f.configText.Load() + fmt.Sprintf("  always: {url: %q, bridge: always}", f.upstream.URL))
	f.fleet.start()
	for range 2 { // before any check, and after
		refusal := f.clientAt("/mcp/docs").Request("server/discover", `{}`)
		require.Equal(t, http.StatusBadRequest, refusal.Status)
		require.False(t, refusal.Get("error").Exists())
		require.Equal(t, `[["2026-07-28"],{"tools":{}}]`, f.clientAt("/mcp/always").Request("server/discover", `{}`).Result().Get("[supportedVersions,capabilities]").Raw)
		f.clientAt("/mcp/docs").Call("write").Result()
		f.clientAt("/mcp/wiki").Open("2025-06-18").Call("write").Result()
		f.tick(0)
		f.advance(propagationTime)
	}
}

func TestClientsGoOnWhenTheirUpstreamChangesEra(t *testing.T) {
	onBothRoutes(t, "docs", "", func(t *testing.T, f aggregateFleet, prefix string) {
		clients := f.bothClients()
		for round, version := range []string{mcptest.Legacy, mcptest.Modern, mcptest.Legacy} {
			f.upstream.SpeakOnly(version)
			f.upstream.ForgetSessions(http.StatusNotFound)
			for _, client := range clients {
				client.Call(prefix + "write").Result()
				client.Call(prefix + "write").Result()
			}
			require.Equal(t, 4*(round+1), f.upstream.Count("write"))
		}
	})
}
