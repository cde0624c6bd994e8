package acceptance

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

const askDocsParams = `{"name":"docs__ask",` + elicitationMeta + `}`

func TestDetachedCallThatCannotContinueMayHaveRun(t *testing.T) {
	t.Parallel()
	for reason, obstruct := range map[string]func(f aggregateFleet){
		"disabled": func(f aggregateFleet) { f.adminAction("disable") },
		"unapproved": func(f aggregateFleet) {
			f.writeConfig("defaults: {pin_tools: true}\n" + *f.configText.Load())
			f.reload()
		},
		"upstream_error": func(f aggregateFleet) {
			f.upstream.On(mcptest.Answer, func(x *mcptest.Exchange) {
				x.Respond(http.StatusBadRequest, `{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"no"}}`)
			})
		},
	} {
		t.Run(reason, func(t *testing.T) {
			f := newAggregateFleet(t, "")
			askTwice(f.upstream)
			asked := f.client.Request("tools/call", askDocsParams)
			obstruct(f)
			f.advance(propagationTime)
			f.client.Request("tools/call", answerParams("docs__ask", asked)).Failed(reason, "unknown")
			f.awaitRequests("notifications/cancelled", 1)
			require.Empty(t, f.redis.Keys(t, "*mailbox*"))
		})
	}
}

func TestManyDetachedCallsWaitForTheirClients(t *testing.T) {
	f := prepareAggregateFleet(t, "defaults: {call_timeout: "+callTimeoutToOutlast.String()+"}")
	f.settings.DrainTimeout = 0
	f = f.start()
	f.upstream.On("ask", func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","id":`+x.Get("id").Raw+`,"method":"elicitation/create","params":{}}`)
		x.Hang()
	})
	f.upstream.On("slow", hang)
	first := f.client.Request("tools/call", askDocsParams)
	for range 140 {
		f.client.Request("tools/call", askDocsParams).Result()
	}
	f.client.Call("docs__slow").Failed("timeout", "unknown")
	require.Equal(t, 1, f.upstream.Count("notifications/cancelled"), "only the call without a question has timed out")

	answered := testkit.Go(func() *mcptest.Reply { return f.client.Request("tools/call", answerParams("docs__ask", first)) })
	f.awaitRequests(mcptest.Answer, 1)
	f.advance(callTimeoutToOutlast + time.Second)
	testkit.Receive(t, answered).Failed("timeout", "unknown")
}

func TestDeclinedURLElicitationDoesNotRunTheToolAgain(t *testing.T) {
	f := newAggregateFleet(t, "")
	f.client.Request("tools/call", `{"name":"docs__write","inputResponses":{"0":{"action":"accept"},"1":{"action":"decline"}}}`).Refused(http.StatusOK, "declined")
	require.Zero(t, f.upstream.Count("write"))
	f.client.Request("tools/call", `{"name":"docs__write","inputResponses":{"0":{"action":"accept"}}}`).Result()
}

func TestDetachedCallKeepsItsResultWhenRedisStalls(t *testing.T) {
	for name, message := range map[string]string{"a notification": mcptest.Progress, "the result": ""} {
		t.Run("during "+name, func(t *testing.T) {
			f := prepareAggregateFleet(t, "")
			f.useKeys(secret.NewKey())
			f = f.start()
			stalled := make(chan struct{})
			f.upstream.On("ask", func(x *mcptest.Exchange) {
				x.Event("", question)
				x.Await(stalled)
				if message != "" {
					x.Event("", message)
				}
				x.Succeed()
			})
			client := f.client.At(f.a.base + "/mcp")
			asked := client.Request("tools/call", askDocsParams)
			answered := testkit.Go(func() *mcptest.Reply { return client.Request("tools/call", answerParams("docs__ask", asked)) })
			f.awaitRequests(mcptest.Answer, 1)

			const stall = 1300 * time.Millisecond // longer than a round trip may take, so a write times out after Redis has applied it
			f.redisProxy.Delay(stall)
			time.AfterFunc(stall, func() { f.redisProxy.Delay(0) })
			close(stalled)
			require.Equal(t, "done", testkit.Receive(t, answered).Result().Get("content.0.text").Str)
		})
	}
}
