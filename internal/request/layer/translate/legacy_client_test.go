package translate

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/upstream"
)

var (
	callAgain = layertest.Result(`{"resultType":"input_required","requestState":"state"}`)
	askTwice  = layertest.Result(`{"resultType":"input_required","requestState":"state","inputRequests":` +
		`{"a":{"method":"elicitation/create","params":{}},"b":{"method":"roots/list","params":{}}}}`)
)

func TestGatewayIsTheSessionOfAModernUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		c := f.legacyClient("modern")
		request := func(method wire.Method, params string) string {
			return layertest.Serve(t, f.layer, layertest.Request(c, method, params)).Outcome()
		}
		require.Equal(t, "no answer", layertest.Serve(t, f.layer, layertest.Notification(c, wire.Initialized, "")).Outcome())
		require.Equal(t, "result", request(wire.Ping, "{}"))
		require.Equal(t, "result", request(wire.SetLevel, `{"level":"error"}`))
		require.Equal(t, "error -32601", request(wire.Listen, "{}"))
		require.Equal(t, "error -32601", request(wire.Subscribe, `{"uri":"a:b"}`), "the upstream has no subscriptions")
		f.SetCatalogue("modern", layertest.Offer{Modern: true, Capabilities: `{"resources":{"subscribe":true}}`})
		require.Equal(t, "result", request(wire.Subscribe, `{"uri":"a:b"}`))
		require.Equal(t, []string{"a:b"}, c.Client.Session.Record().Notes.Subscriptions())

		request(wire.ListTools, "")
		require.Equal(t, `["2026-07-28",{"elicitation":{}},{"name":"test","version":"1"},"error"]`, f.next.Only(t).Message.Get("params._meta.@values").Raw)
	})
}

func TestLegacyClientGetsNoStatusOfAModernUpstream(t *testing.T) {
	for outcome, script := range map[string]call.HandlerFunc{
		"error -32601":                 layertest.Rejection(http.StatusNotFound, wire.CodeMethodNotFound),
		"upstream_error, executed: no": layertest.Rejection(http.StatusNotFound, 0),
	} {
		layertest.Run(t, outcome, func(t *testing.T) {
			f := setUp(t, script)
			require.Equal(t, outcome, layertest.Serve(t, f.layer, layertest.Tool(f.legacyClient("modern"), "a")).Outcome())
		})
	}
}

func TestOutdatedDefinitionIsFetchedForItsHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, layertest.Rejection(http.StatusBadRequest, wire.CodeHeaderMismatch), layertest.Result("{}"))
		f.Server("modern").On("tools/list", mcptest.Result(
			`{"tools":[{"name":"a","inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}]}`))
		layertest.Serve(t, f.layer, layertest.Request(f.legacyClient("modern"), wire.CallTool, `{"name":"a","arguments":{"region":"north"}}`)).Result()
		require.Equal(t, "north", f.next.Calls()[1].Header.Get("Mcp-Param-Region"))
	})
}

func TestRounds(t *testing.T) {
	serve := func(t *testing.T, f fixture) *layertest.Reply {
		return layertest.Serve(t, f.layer, layertest.Tool(f.legacyClient("modern"), "a"))
	}
	layertest.Run(t, "carry the state, after a backoff", func(t *testing.T) {
		f := setUp(t, callAgain, callAgain, layertest.Result("{}"))
		reply := serve(t, f)
		require.Equal(t, `{"jsonrpc":"2.0","id":1,"result":{}}`, string(reply.Message().Raw))
		require.InEpsilon(t, 50*time.Millisecond+100*time.Millisecond, reply.Took, 0.2)
		require.Equal(t, "state", f.next.Calls()[2].Message.Param("requestState"))
		require.True(t, f.next.Calls()[2].Message.Continues, "so that the forward layer never repeats it")
	})
	layertest.Run(t, "end after 100", func(t *testing.T) {
		f := setUp(t, callAgain)
		require.Equal(t, "upstream_error, executed: unknown", serve(t, f).Outcome())
		require.Len(t, f.next.Calls(), 100)
	})
	for i, err := range []error{&upstream.Error{Fault: upstream.Unreachable}, fleet.ErrStoreUnavailable, call.ErrOtherEra} {
		layertest.Run(t, fmt.Sprint("never say that the call did not run ", i), func(t *testing.T) {
			f := setUp(t, callAgain, layertest.Fail(call.NotSent, err))
			failure := serve(t, f).Failure()
			require.Equal(t, call.ExecutedUnknown, failure.Executed)
			require.Equal(t, wire.ID("1"), failure.ID)
			require.Len(t, f.next.Calls(), 2)
		})
	}
}

func TestQuestionsForALegacyClient(t *testing.T) {
	ask := func(t *testing.T) (fixture, call.Call, *layertest.Reply) {
		f := setUp(t, askTwice, layertest.Result("{}"))
		c := f.legacyClient("modern")
		reply := layertest.Start(t, f.layer, layertest.Tool(c, "a"))
		require.Equal(t, []wire.Method{"elicitation/create", "roots/list"}, reply.Methods())
		return f, c, reply
	}
	layertest.Run(t, "are answered in any order, on any instance", func(t *testing.T) {
		f, c, reply := ask(t)
		other := on(f.Another())
		require.NoError(t, layertest.Serve(t, other.layer, other.Adopt(c).With(wire.NewResult(reply.Sent()[1].ID, `{"roots":[]}`))).Err)
		require.NoError(t, layertest.Serve(t, f.layer, layertest.Answer(c, reply.Sent()[0].ID)).Err)
		reply.Result()
		require.Equal(t, `{"a":{"action":"accept"},"b":{"roots":[]}}`, f.next.Calls()[1].Message.Get("params.inputResponses").Raw)
		require.Zero(t, f.Store.Mailboxes())
	})
	layertest.Run(t, "are answered once, and only in their session", func(t *testing.T) {
		f, c, reply := ask(t)
		id := reply.Sent()[0].ID
		require.ErrorIs(t, layertest.Serve(t, f.layer, layertest.Answer(f.legacyClient("modern"), id)).Err, call.ErrUnexpectedAnswer)
		require.ErrorIs(t, layertest.Serve(t, f.layer, layertest.Answer(c, "7")).Err, call.ErrUnexpectedAnswer)
		require.NoError(t, layertest.Serve(t, f.layer, layertest.Answer(c, id)).Err)
		require.ErrorIs(t, layertest.Serve(t, f.layer, c.With(wire.NewResult(id, `{"action":"decline"}`))).Err, call.ErrUnexpectedAnswer)
	})
	layertest.Run(t, "fail the call if the answer is an error", func(t *testing.T) {
		f, c, reply := ask(t)
		layertest.Serve(t, f.layer, c.With((&wire.Error{Code: wire.CodeInternal}).Response(reply.Sent()[0].ID)))
		require.Equal(t, "upstream_error, executed: unknown", reply.Outcome())
		require.Equal(t, reply.Sent()[1].ID, reply.Sent()[2].CancelledID(), "the other question is withdrawn")
	})
	layertest.Run(t, "end with a cancellation", func(t *testing.T) {
		f, c, reply := ask(t)
		layertest.Serve(t, f.layer, layertest.Cancellation(c))
		require.ErrorIs(t, reply.Failure().Err, session.ErrCancelled)
		require.Equal(t, fleet.CacheTTL, reply.Took)
	})
	layertest.Run(t, "are open for 30 min", func(t *testing.T) {
		_, _, reply := ask(t)
		require.Equal(t, "timeout, executed: unknown", reply.Outcome())
		require.Equal(t, 30*time.Minute, reply.Took)
	})
	layertest.Run(t, "need a stream", func(t *testing.T) {
		f := setUp(t, askTwice)
		reply := layertest.Serve(t, layertest.JSONOnly(f.layer), layertest.Tool(f.legacyClient("modern"), "a"))
		require.ErrorContains(t, reply.Failure(), "cannot put to the client")
		require.Empty(t, reply.Events())
	})
}
