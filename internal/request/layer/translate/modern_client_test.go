package translate

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/state"
)

func TestModernClientsShareASessionForEachCallerAndCapabilities(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		alice, bob := f.Modern("legacy"), f.Modern("legacy")
		bob.Client.Caller = f.Caller("bob")
		for _, c := range []call.Call{
			layertest.Tool(alice, "a"), layertest.Tool(alice, "b"), layertest.Tool(bob, "a"),
			layertest.Request(alice, wire.CallTool, `{"name":"a",`+layertest.CanAnswer+`}`),
		} {
			layertest.Serve(t, f.layer, c).Result()
		}
		first, second := f.next.Calls()[0], f.next.Calls()[1]
		require.Equal(t, 3, f.Store.Sessions())
		require.Same(t, first.Upstream.Session, second.Upstream.Session)
		require.NotEqual(t, first.Message.ID, second.Message.ID, "the ids of two clients must not clash")
	})
}

func TestModernClientGetsTheNotificationsThatItAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
			_ = call.Send(w, wire.Inspect([]byte(mcptest.Progress)))
			_ = call.Send(w, wire.NewNotification(wire.Log, `{"level":"info"}`))
			_ = call.Send(w, wire.NewNotification(wire.Log, `{"level":"error"}`))
			return layertest.Result("{}")(ctx, w, c)
		})
		require.Empty(t, layertest.Serve(t, f.layer, layertest.Tool(f.Modern("legacy"), "a")).Sent())

		const params = `{"name":"a","_meta":{"progressToken":"mine","io.modelcontextprotocol/logLevel":"warning"}}`
		sent := layertest.Serve(t, f.layer, layertest.Request(f.Modern("legacy"), wire.CallTool, params)).Sent()
		require.Len(t, sent, 2)
		require.Equal(t, "mine", sent[0].Param("progressToken"))
		require.Equal(t, "error", sent[1].Param("level"))
		require.Equal(t, "debug", f.next.Calls()[1].Upstream.Session.Record().Notes.Level())
	})
}

func TestWhatAModernClientIsTold(t *testing.T) {
	for name, row := range map[string]struct {
		method  wire.Method
		script  call.HandlerFunc
		outcome string
	}{
		"a method of the legacy era":   {wire.Ping, layertest.Result("{}"), "HTTP 404, error -32601"},
		"a method that is missing":     {"vendor/a", layertest.RPCError(wire.CodeMethodNotFound), "HTTP 404, error -32601"},
		"the same with a plain status": {"vendor/a", layertest.Rejection(http.StatusBadRequest, 0), "HTTP 404, error -32601"},
		"a plain status for a tool":    {wire.CallTool, layertest.Rejection(http.StatusBadRequest, 0), "upstream_error, executed: no"},
		"a resource that is missing":   {wire.ReadResource, layertest.Rejection(http.StatusNotFound, wire.CodeResourceNotFound), "error -32602"},
		"a shared session that ended":  {wire.CallTool, layertest.Fail(call.NotSent, session.ErrUnknown), "upstream_error, executed: no"},
		"a failure":                    {wire.CallTool, layertest.Fail(call.MaybeSent, upstream.TimedOut("hung")), "timeout, executed: unknown"},
		"a subscription":               {wire.Listen, layertest.RPCError(wire.CodeInternal), "result"},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, row.script)
			require.Equal(t, row.outcome, layertest.Serve(t, f.layer, layertest.Request(f.Modern("legacy"), row.method, `{"name":"a","uri":"a:b"}`)).Outcome())
		})
	}
}

func TestDiscoverOnALegacyUpstream(t *testing.T) {
	for name, row := range map[string]struct {
		keys    string
		offer   *layertest.Offer
		session upstream.SessionID // that the upstream opens if it is asked
		outcome string
	}{
		"from the catalogue":                {"", &layertest.Offer{}, "s", "result"},
		"refused, to get a session":         {"", &layertest.Offer{KeepsSessions: true}, "", "HTTP 400"},
		"unless the config says not to":     {"bridge: always", &layertest.Offer{KeepsSessions: true}, "", "result"},
		"from the upstream":                 {"protocol: '2025-11-25'", nil, "", "result"},
		"refused after asking the upstream": {"protocol: '2025-11-25'", nil, "s", "HTTP 400"},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := on(layertest.New(t, "docs {"+row.keys+"}"))
			if row.offer != nil {
				f.SetCatalogue("docs", *row.offer)
			}
			f.layer.Handshake = func(context.Context, call.Call) (upstream.Handshake, error) {
				return upstream.Handshake{Session: upstream.Session{ID: row.session}, Result: `{"capabilities":{"tools":{}}}`}, nil
			}
			reply := layertest.Serve(t, f.layer, layertest.Request(f.Modern("docs"), wire.Discover, "{}"))
			require.Equal(t, row.outcome, reply.Outcome())
			require.Equal(t, row.outcome == "result", reply.Message().Get("result.supportedVersions").Exists())
		})
	}
}

func TestQuestionForAModernClient(t *testing.T) {
	// ask returns a fixture whose first call has asked a question, and a function that answers it.
	ask := func(t *testing.T) (fixture, func() *layertest.Reply) {
		answered := make(chan struct{})
		f := setUp(t, func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
			_ = call.Send(w, wire.Inspect([]byte(layertest.Question)))
			select {
			case <-answered:
				return layertest.Result(`{"done":true}`)(ctx, w, c)
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}, func(context.Context, call.ResponseWriter, call.Call) error {
			close(answered)
			return nil
		})
		asked := layertest.Serve(t, f.layer, layertest.Request(f.Modern("legacy"), wire.CallTool, `{"name":"a",`+layertest.CanAnswer+`}`)).Result()
		require.Equal(t, `["input_required","Sure?"]`, asked.Get("[resultType,inputRequests.input.params.message]").Raw)
		retry := `{"name":"a","requestState":` + asked.Get("requestState").Raw + `,"inputResponses":{"input":{"action":"accept"}}}`
		return f, func() *layertest.Reply {
			return layertest.Serve(t, f.layer, layertest.Request(f.Modern("legacy"), wire.CallTool, retry))
		}
	}
	layertest.Run(t, "is answered once, in the session that asked", func(t *testing.T) {
		f, answer := ask(t)
		require.Equal(t, `{"done":true,"resultType":"complete"}`, answer().Result().Raw)
		require.Equal(t, "error -32602", answer().Outcome())
		calls := f.next.Calls()
		require.Equal(t, `{"jsonrpc":"2.0","id":7,"result":{"action":"accept"}}`, string(calls[1].Message.Raw))
		require.Same(t, calls[0].Upstream.Session, calls[1].Upstream.Session)
	})
	layertest.Run(t, "is not answered once the upstream is disabled", func(t *testing.T) {
		f, answer := ask(t)
		f.SetAdmin("legacy", state.Disabled)
		require.Equal(t, "disabled, executed: unknown", answer().Outcome())
		f.next.Only(t)
		require.Zero(t, f.Store.Mailboxes())
	})
}
