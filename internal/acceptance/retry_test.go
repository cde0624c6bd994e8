package acceptance

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
)

// ambiguousFailures are the failures after which nobody can know whether the request ran.
var ambiguousFailures = map[string]script{
	"dropped":      drop,
	"bad_gateway":  mcptest.Status(http.StatusBadGateway),
	"unavailable":  mcptest.Status(http.StatusServiceUnavailable),
	"empty_stream": func(x *mcptest.Exchange) { x.Stream(": hello\n\n") },
	"cut_json": func(x *mcptest.Exchange) {
		x.Respond(http.StatusOK, `{"jsonrpc":"2.0","id":1,"result":{"content":[`)
		x.Flush()
		x.Drop()
	},
}

func TestWriteIsNeverSentTwice(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		for tool, fail := range ambiguousFailures {
			// On a pooled connection, which is where net/http would try again by itself.
			client.Call("warm").Result()
			client.Call("warm").Result()
			f.upstream.On(tool, failOnce(fail))

			reply := client.With("Idempotency-Key", "k", "X-Idempotency-Key", "k").Call(tool)
			require.Equal(t, "docs", reply.Failed("upstream_error", "unknown").Get("upstream").Str)
			require.Contains(t, reply.Get("error.message").Str, `tool "`+tool+`" may or may not have run`)
			require.Equal(t, 1, f.upstream.Count(tool), tool)
		}
	})
}

func TestReadIsSentAgain(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		for method, params := range map[string]string{
			"tools/list": `{}`, "resources/templates/list": `{}`, "ping": `{}`, "resources/read": `{"uri":"a:b"}`, "prompts/get": `{"name":"p"}`,
		} {
			for _, fail := range ambiguousFailures {
				f.upstream.On(method, failOnce(fail))
				reply := client.Request(method, params)
				reply.Result()
				id := reply.Get("id").Raw
				tries := slices.DeleteFunc(f.upstream.Requests(method), func(r mcptest.Received) bool { return r.Get("id").Raw != id })
				require.Len(t, tries, 2, method)
			}
		}
	})
}

func TestReadIsTriedThreeTimesAndCountsOnce(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		f.upstream.On("tools/list", drop)
		client.Request("tools/list", `{}`).Failed("upstream_error", "unknown")
		require.Equal(t, 3, f.upstream.Count("tools/list"))
		f.advance(propagationTime)
		client.Call("write").Result()
	}, "failure_threshold: 2")
}

func TestReadThatContinuesEarlierWorkIsNotSentAgain(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("prompts/get", failOnce(drop))
	f.client.Request("prompts/get", `{"name":"p","requestState":"step-2"}`).Failed("upstream_error", "unknown")
	require.Equal(t, 1, f.upstream.Count("prompts/get"))
}

func TestReadThatHasReachedTheClientIsNotSentAgain(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		f.upstream.On("resources/read", failOnce(func(x *mcptest.Exchange) {
			x.Event("", mcptest.Progress)
			x.Drop()
		}))
		reply := client.Request("resources/read", `{"uri":"a:b"}`)
		reply.Failed("upstream_error", "unknown")
		require.Len(t, reply.Events, 2)
		require.Equal(t, 1, f.upstream.Count("resources/read"))
	})
}

func TestUndeliveredWriteDidNotRun(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		f.upstream.Stop()
		f.reconfigure(failFast, "headers: {X-Fresh: connections}")
		reply := client.Call("write")
		reply.Failed("unreachable", "no")
		require.Equal(t, `Upstream "docs" refused the connection, so tool "write" did not run. `+
			`Try again in a moment; if it keeps failing, its operator should check that it is running.`, reply.Get("error.message").Str)
	})
}

func TestReadMayHaveRunEvenIfItsLastTryWasNotDelivered(t *testing.T) {
	f := newFleet(t, failFast)
	f.upstream.On("tools/list", func(*mcptest.Exchange) { f.upstream.Stop() })
	f.client.Request("tools/list", `{}`).Failed("unreachable", "unknown")
}
