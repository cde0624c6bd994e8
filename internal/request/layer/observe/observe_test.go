package observe

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/upstream"
)

// fixture is the layer, and also its Observer.
type fixture struct {
	*layertest.Instance
	layer   *Layer
	next    *layertest.Next
	reports []call.Report
}

func setUp(t *testing.T, script call.HandlerFunc) *fixture {
	f := &fixture{Instance: layertest.New(t, "docs"), next: &layertest.Next{Script: script}}
	f.layer = &Layer{Next: f.next, Observer: f, Registry: f.Registry, Log: f.Log.Logger()}
	return f
}

func (f *fixture) Begin(_ context.Context, c call.Call) (call.Call, func(call.Report)) {
	c.Header = http.Header{"Traceparent": {"the gateway's span"}}
	return c, func(r call.Report) { f.reports = append(f.reports, r) }
}

func returns(err error) call.HandlerFunc {
	return func(context.Context, call.ResponseWriter, call.Call) error { return err }
}

func TestOutcomes(t *testing.T) {
	for _, row := range []struct {
		outcome call.Outcome
		cause   string
		script  call.HandlerFunc
	}{
		{"ok", "", layertest.Result(`{}`)},
		{"tool_error", "", layertest.Result(`{"isError":true}`)},
		{"rpc_error", "error -32602", layertest.RPCError(wire.CodeInvalidParams)},
		{"rpc_error", "HTTP 404", layertest.Rejection(http.StatusNotFound, wire.CodeMethodNotFound)},
		{"interrupted", "", returns(nil)},
		{"timeout", "hung", layertest.Fail(call.MaybeSent, upstream.TimedOut("hung"))},
		{"abandoned", "", layertest.Fail(call.MaybeSent, session.ErrCancelled)},
		{"throttled", "", returns(&caller.Throttled{})},
		{"store_away", "", returns(fleet.ErrStoreUnavailable)},
		{"refused", "unknown session", returns(session.ErrUnknown)},
	} {
		layertest.Run(t, string(row.outcome), func(t *testing.T) {
			f := setUp(t, row.script)
			c := layertest.Tool(f.Modern("docs"), "search")
			require.Equal(t, layertest.Serve(t, row.script, c).Outcome(), layertest.Serve(t, f.layer, c).Outcome(), "the layer changes nothing")
			require.Len(t, f.reports, 1)
			got := f.reports[0]
			require.Equal(t, row.cause, got.Cause)
			got.Cause, got.Error, got.Executed, got.Code = "", "", "", 0
			require.Equal(t, call.Report{Caller: "alice", Upstream: "docs", Tool: "search", Method: wire.CallTool, Params: c.Message.Params, Outcome: row.outcome}, got)
		})
	}
}

func TestOnlyAClientThatLeavesAbandonsItsCall(t *testing.T) {
	for outcome, cause := range map[call.Outcome]error{"abandoned": context.Canceled, "timeout": platform.ErrShutdown} {
		layertest.Run(t, string(outcome), func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			cancel(cause)
			f := setUp(t, layertest.Fail(call.MaybeSent, upstream.Interrupted(ctx, true)))
			require.Error(t, f.layer.Serve(ctx, call.MessageWriter{}, layertest.Tool(f.Modern("docs"), "search")))
			require.Equal(t, outcome, f.reports[0].Outcome)
		})
	}
}

func TestEachRequestHasOneLogLine(t *testing.T) {
	refused := &upstream.Error{Fault: upstream.Unreachable, Description: "is down", Err: errors.New("sent " + layertest.Token)}
	for name, row := range map[string]struct {
		method wire.Method
		script call.HandlerFunc
		line   string
	}{
		"without arguments": {wire.CallTool, layertest.Result("{}"),
			"INFO msg=call caller=alice upstream=docs method=tools/call tool=search outcome=ok duration_us=2000"},
		"without a URI": {wire.ReadResource, layertest.Result("{}"),
			`INFO msg=call caller=alice upstream=docs method=resources/read tool="" outcome=ok duration_us=2000`},
		"with the cause of a failure": {wire.CallTool, layertest.Fail(call.NotSent, refused),
			`WARN msg=call caller=alice upstream=docs method=tools/call tool=search outcome=unreachable duration_us=2000 executed=no error="upstream is down: sent `},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
				time.Sleep(2 * time.Millisecond)
				return row.script(ctx, w, c)
			})
			layertest.Serve(t, f.layer, layertest.Request(f.Modern("docs"), row.method, `{"name":"search","uri":"file:///secret","arguments":{"q":"secret"}}`))
			require.Contains(t, f.Log.String(), row.line)
			require.NotContains(t, f.Log.String(), "secret")
			require.Equal(t, 1, strings.Count(f.Log.String(), "\n"))
		})
	}
}

func TestClientCannotChooseALabel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, nil)
		layertest.Serve(t, f.layer, layertest.Tool(f.Modern("made-up"), strings.Repeat("x", 1000)))
		require.Empty(t, f.reports[0].Upstream)
		require.Equal(t, strings.Repeat("x", 200)+"…", f.reports[0].Tool)
		require.Contains(t, f.Log.String(), "upstream=made-up", "the log does say what was asked for")
	})
}

func TestLaterLayersCompleteTheReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, func(_ context.Context, _ call.ResponseWriter, c call.Call) error {
			c.Report.Upstream, c.Report.Tool = "docs", "search"
			return nil
		})
		layertest.Serve(t, f.layer, layertest.Tool(f.Modern(layertest.All), "docs__search"))
		require.Equal(t, "docs", f.reports[0].Upstream)
		require.Equal(t, "search", f.reports[0].Tool)
		require.Equal(t, "the gateway's span", f.next.Only(t).Header.Get("Traceparent"))
	})
}

func TestOnlyRequestsAreObserved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, nil)
		layertest.Serve(t, f.layer, layertest.Cancellation(f.Unopened("docs")))
		require.Nil(t, f.next.Only(t).Report)
		require.Empty(t, f.reports)
		require.Empty(t, f.Log.String())
	})
}
