package acceptance

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

// fragileJSON would change if it were decoded and encoded again.
const fragileJSON = `{"big":9007199254740993,"price":1.10,"exp":1E+2,"minus":-0,"text":"\u00e9<&>\ud83d\ude00\/", "z":1,"a":[ ],"x-unknown":{"deep":null}}`

func TestMessagesArriveAsTheyWereSent(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		meta := ""
		if client.Session == "" {
			meta = `,"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","progressToken":9007199254740993}`
			client = client.With("Mcp-Protocol-Version", mcptest.Modern, "Mcp-Method", "vendor/extension")
		}
		request := `{ "id":9007199254740993,"jsonrpc":"2.0","x-top":1.10,"method":"vendor/extension","params":{"arguments":` + fragileJSON + meta + `}}`
		answer := `{"x-top":1.10, "result":` + fragileJSON + `,"id":9007199254740993,"jsonrpc":"2.0"}`
		notice := `{"jsonrpc":"2.0","method":"vendor/notice","params":` + fragileJSON + `}`

		f.upstream.On("vendor/extension", func(x *mcptest.Exchange) { x.Respond(http.StatusOK, answer) })
		require.Equal(t, answer, client.Post(request).Body)

		f.upstream.On("vendor/extension", func(x *mcptest.Exchange) {
			x.Event("", notice)
			x.Event("", answer)
		})
		require.Equal(t, []mcptest.Event{{Data: notice}, {Data: answer}}, client.Post(request).Events)

		require.Equal(t, 2, f.upstream.Count("vendor/extension"))
		for _, got := range f.upstream.Requests("vendor/extension") {
			require.Equal(t, request, got.Body)
		}
	})
}

func TestQuestionAndAnswerChangeOnlyTheirID(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	question := `{"jsonrpc":"2.0","id":9007199254740993,"method":"sampling/createMessage","params":` + fragileJSON + `}`
	answered := make(chan struct{})
	f.upstream.On(mcptest.Answer, func(x *mcptest.Exchange) {
		close(answered)
		x.Succeed()
	})
	f.upstream.On("ask", func(x *mcptest.Exchange) {
		x.Event("", question)
		x.Await(answered)
		x.Succeed()
	})

	call := client.At(f.a.url).StartCall("ask")
	asked := call.Next()
	id := asked.Get("id").Raw
	require.Equal(t, strings.Replace(question, "9007199254740993", id, 1), asked.Data)
	require.Equal(t, http.StatusAccepted, client.At(f.b.url).Post(`{"jsonrpc":"2.0","id":`+id+`,"result":`+fragileJSON+`}`).Status)
	call.Finish().Result()
	require.Equal(t, `{"jsonrpc":"2.0","id":9007199254740993,"result":`+fragileJSON+`}`, f.upstream.Requests(mcptest.Answer)[0].Body)
}

func TestProgressArrivesBeforeTheCallEnds(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		seen := make(chan struct{})
		f.upstream.On("slow", reportProgressAndSucceedAfter(seen))
		call := client.StartCall("slow")
		require.Equal(t, mcptest.Progress, call.Next().Data)
		close(seen)
		call.Finish().Result()
	})
}

func TestLargeAnswerIsStreamed(t *testing.T) {
	f := newSerialFleet(t, "failure_threshold: 0")
	result := `{"text":"` + strings.Repeat("0123456789", 220_000) + `"}`
	f.upstream.On("json", func(x *mcptest.Exchange) { x.Result(result) })
	f.upstream.On("event", func(x *mcptest.Exchange) { x.Event("", x.ResultMessage(result)) })
	f.upstream.On("cut_json", func(x *mcptest.Exchange) {
		x.Respond(http.StatusOK, x.ResultMessage(result)[:2<<20])
		x.Drop()
	})
	f.upstream.On("cut_event", func(x *mcptest.Exchange) { x.Stream("data: " + x.ResultMessage(result)[:2<<20]) })

	for _, client := range []*mcptest.Client{f.openSession(), f.client.With("Accept", "application/json"), f.client.With("Accept", "text/event-stream")} {
		for _, tool := range []string{"json", "event"} {
			require.True(t, client.Call(tool).Result().Raw == result, "%s differs", tool) //nolint:testifylint // a diff would be megabytes
			require.Error(t, client.Call("cut_"+tool).Err, "a cut answer must not look whole")
		}
	}
}

func TestOnlyListedHeadersArePassedOn(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		f.upstream.On("write", func(x *mcptest.Exchange) {
			x.W.Header().Set("Set-Cookie", "upstream=1")
			x.Succeed()
		})
		reply := client.With(
			"Authorization", "Bearer caller", "Cookie", "c=1", "X-Api-Key", "caller", "Idempotency-Key", "k", "X-Forwarded-For", "10.0.0.1",
			"Traceparent", "00-1-2-01", "Tracestate", "a=b", "Mcp-Param-Region", "north",
		).Call("write")
		reply.Result()
		require.Empty(t, reply.Header.Get("Set-Cookie"))

		got := f.upstream.Requests("write")[0].Header
		for _, name := range []string{"Cookie", "X-Api-Key", "Idempotency-Key", "X-Forwarded-For"} {
			require.Empty(t, got.Get(name), name)
		}
		require.Equal(t, []string{"Bearer gateway"}, got["Authorization"])
		require.Equal(t, "00-1-2-01", got.Get("Traceparent"))
		require.Equal(t, "a=b", got.Get("Tracestate"))
		require.Equal(t, client.Session == "", got.Get("Mcp-Param-Region") == "north", "only the modern era checks these")
	}, "headers: {authorization: Bearer gateway}")
}

func TestLenientWithClientsAndCorrectWithUpstreams(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		f.upstream.On("streamed", func(x *mcptest.Exchange) {
			x.Event("", mcptest.Progress)
			x.Succeed()
		})
		client = client.At(f.a.url+"/", f.b.url+"/").With("Content-Type", "application/json; charset=utf-8")
		for accept, want := range map[string]string{
			"": "application/json", "*/*": "application/json", "application/json": "application/json", "text/event-stream": "text/event-stream",
		} {
			for _, tool := range []string{"plain", "streamed"} {
				reply := client.With("Accept", accept).Call(tool)
				reply.Result()
				require.Equal(t, want, reply.Header.Get("Content-Type"), "%s with Accept: %s", tool, accept)
			}
		}
		for _, got := range f.upstream.Requests("plain") {
			require.Equal(t, "application/json, text/event-stream", got.Header.Get("Accept"))
			require.Equal(t, "application/json", got.Header.Get("Content-Type"))
		}
	})
}

func TestClientThatTakesNoStreamIsNotAsked(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("ask", func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","id":7,"method":"roots/list"}`)
		x.Succeed()
	})
	f.openSession().With("Accept", "application/json").Call("ask").Result()
	answer := f.upstream.Requests(mcptest.Answer)[0]
	require.Equal(t, int64(7), answer.Get("id").Int())
	require.Contains(t, answer.Get("error.message").Str, "cannot take a request")
}

func TestModernRequestIsKnownByItsVersionAndNotItsMethod(t *testing.T) {
	f := newFleet(t)
	reply := f.client.Request("initialize", `{"protocolVersion":"2025-11-25"}`)
	require.Equal(t, 1, f.upstream.Count("initialize"))
	require.Empty(t, reply.Header.Get("Mcp-Session-Id"))
	require.Empty(t, f.redis.Keys(t, "*:session:*"))
}

func TestBatchIsServedMemberByMember(t *testing.T) {
	f := newFleet(t)
	client := f.client.Open("2025-03-26")
	f.upstream.On("broken", drop)
	batch := `[{"jsonrpc":"2.0","id":1,"method":"ping"},{"jsonrpc":"2.0","method":"notifications/roots/list_changed"},
		{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"broken"}},{"jsonrpc":"2.0","id":3,"method":"ping"}]`

	array := client.With("Accept", "application/json").Post(batch)
	require.Equal(t, `[1,2,3]`, array.Get("#.id").Raw)
	require.Equal(t, "unknown", array.Get("1.error.data.executed").Str)
	require.Len(t, client.Post(batch).Events, 3)
	require.Equal(t, 2, f.upstream.Count("notifications/roots/list_changed"))
	require.Equal(t, http.StatusAccepted, client.Post(`[{"jsonrpc":"2.0","method":"a"},{"jsonrpc":"2.0","method":"b"}]`).Status)

	f.openSession().Post(batch).Refused(http.StatusBadRequest, "only in revision 2025-03-26")
	client.Post(`[{"jsonrpc":"2.0","id":1,"method":"ping"},{"jsonrpc":"2.0","id":2,"ID":3,"method":"ping"}]`).
		Refused(http.StatusBadRequest, "batch member 2")
	require.Equal(t, 4+2, f.upstream.Count("ping"), "the members, and a probe after each failed call")
}

func TestLargeMessagesOfManyCallsAtOnceStayApart(t *testing.T) {
	onBothRoutesWith(t, prepareSerialAggregateFleet, "docs", "", func(t *testing.T, f aggregateFleet, prefix string) {
		text := func(n int64) string { return `"` + strings.Repeat(fmt.Sprintf(`%02d\"}`, n), int(1000+n*n*400)) + `"` } // up to 1.2 MB
		f.upstream.On("large", func(x *mcptest.Exchange) {
			n := x.Get("params.n").Int()
			if n%3 == 0 {
				x.Event("", `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"message":`+text(n+1)+`}}`)
			}
			x.Result(`{"text":` + text(n) + `}`)
		})
		var next atomic.Int64
		clients := f.bothClients()
		testkit.Concurrently(24, func() bool {
			n := next.Add(1)
			reply := clients[n%2].Request("tools/call", fmt.Sprintf(`{"name":"%slarge","n":%d,"_meta":{"progressToken":1}}`, prefix, n))
			whole := reply.Get("result.text").Raw == text(n) && (n%3 != 0 || reply.Events[0].Get("params.message").Raw == text(n+1))
			return assert.True(t, whole, "call %d got %.200s", n, reply.Body)
		})

		f.upstream.On("large", func(x *mcptest.Exchange) { x.Respond(http.StatusOK, x.ResultMessage(`{"text":`+text(9)[:100_000])) })
		clients[1].Call(prefix+"large").Failed("upstream_error", "unknown")
		f.upstream.On("large", func(x *mcptest.Exchange) {
			x.Respond(http.StatusOK, `{"result":{"text":`+text(25)+`},"jsonrpc":"2.0","id":"another"}`)
		})
		clients[0].Call(prefix+"large").Failed("upstream_error", "unknown")
	})
}
