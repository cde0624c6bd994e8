package passthrough

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

type fixture struct {
	*layertest.Instance
	layer *Layer
	next  *layertest.Next
}

// uncatalogued returns the layer with one upstream, "docs", which no check has listed yet.
func uncatalogued(t *testing.T, keys string, script call.HandlerFunc) fixture {
	in, next := layertest.New(t, "docs {"+keys+"}"), &layertest.Next{Script: script}
	subscribe := layertest.Result(`{"from":"subscribe"}`)
	return fixture{in, &Layer{Next: next, Subscribe: subscribe, Toolset: layertest.Toolset{}, Registry: in.Registry, Sessions: in.Sessions}, next}
}

func setUp(t *testing.T, keys string, script call.HandlerFunc) fixture {
	f := uncatalogued(t, keys, script)
	f.SetCatalogue("docs", layertest.Offer{Tools: []string{"catalogued"}, KeepsSessions: true})
	return f
}

func (f fixture) request(t *testing.T, method wire.Method, params string) *layertest.Reply {
	return layertest.Serve(t, f.layer, layertest.Request(f.Modern("docs"), method, params))
}

var down = layertest.Fail(call.NotSent, &upstream.Error{Fault: upstream.Unreachable})

func TestCatalogueStandsInDuringAnOutage(t *testing.T) {
	for name, row := range map[string]struct {
		script  call.HandlerFunc
		outcome string
	}{
		"no connection":               {down, "result"},
		"a timeout":                   {layertest.Fail(call.MaybeSent, upstream.TimedOut("hung")), "result"},
		"an open circuit":             {layertest.Fail(call.NotSent, &breaker.Refusal{}), "result"},
		"auto-disabled":               {layertest.Fail(call.NotSent, registry.BlockedError(reason.AutoDisabled)), "result"},
		"not if disabled":             {layertest.Fail(call.NotSent, registry.BlockedError(reason.Disabled)), "disabled, executed: no"},
		"not after a 403":             {layertest.Fail(call.NotSent, &upstream.Error{Fault: upstream.Forbidden}), "denied, executed: no"},
		"not after a rejection":       {layertest.Rejection(http.StatusBadRequest, 0), "HTTP 400"},
		"not after a JSON-RPC error":  {layertest.RPCError(wire.CodeInternal), "error -32603"},
		"not after a cancellation":    {layertest.Fail(call.MaybeSent, session.ErrCancelled), "upstream_error, executed: unknown"},
		"not after a relayed message": {layertest.Fail(call.Relayed, upstream.TimedOut("hung")), "timeout, executed: unknown"},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			reply := setUp(t, "", row.script).request(t, wire.ListTools, "{}")
			require.Equal(t, row.outcome, reply.Outcome())
			require.Equal(t, row.outcome == "result", reply.Message().Get("result.tools.0.name").Str == "catalogued")
		})
	}
}

func TestWhatTheCatalogueCanAnswer(t *testing.T) {
	const failed = "unreachable, executed: no"
	layertest.Run(t, "initialize, which opens a session", func(t *testing.T) {
		f := setUp(t, "", down)
		reply := layertest.Serve(t, f.layer, layertest.Request(f.Legacy("docs"), wire.Initialize, layertest.Hello))
		require.Equal(t, "catalogued", reply.Result().Get("serverInfo.name").Str)
		require.NotEmpty(t, reply.Session())
	})
	layertest.Run(t, "discover, as the upstream would", func(t *testing.T) {
		require.Equal(t, "HTTP 400", setUp(t, "", down).request(t, wire.Discover, "{}").Outcome())
		require.Equal(t, "result", setUp(t, "bridge: always", down).request(t, wire.Discover, "{}").Outcome())
	})
	layertest.Run(t, "neither a later page nor a call", func(t *testing.T) {
		f := setUp(t, "", down)
		require.Equal(t, failed, f.request(t, wire.ListTools, `{"cursor":"2"}`).Outcome())
		require.Equal(t, failed, f.request(t, wire.CallTool, `{"name":"catalogued"}`).Outcome())
	})
	layertest.Run(t, "nothing before the first check", func(t *testing.T) {
		require.Equal(t, failed, uncatalogued(t, "", down).request(t, wire.ListTools, "{}").Outcome())
	})
}

func TestSilentUpstreamGetsProbeTimeout(t *testing.T) {
	answerAfterTenSeconds := func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		if clock.Sleep(ctx, 10*time.Second) != nil {
			return c.ExplainAfter(call.Attempt{Progress: call.MaybeSent}, upstream.Interrupted(ctx, true))
		}
		return layertest.Result(`{"tools":[{"name":"live"}]}`)(ctx, w, c)
	}
	expect := func(t *testing.T, f fixture, tool string, took time.Duration) {
		reply := f.request(t, wire.ListTools, "{}")
		require.Equal(t, tool, reply.Result().Get("tools.0.name").Str)
		require.Equal(t, took, reply.Took)
	}
	layertest.Run(t, "which is 5 s", func(t *testing.T) {
		expect(t, setUp(t, "", answerAfterTenSeconds), "catalogued", 5*time.Second)
	})
	layertest.Run(t, "unless it has sent something", func(t *testing.T) {
		f := setUp(t, "", func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
			_ = call.Send(w, wire.NewNotification(wire.Progress, "{}"))
			return answerAfterTenSeconds(ctx, w, c)
		})
		expect(t, f, "live", 10*time.Second)
	})
	layertest.Run(t, "or no time, if the last check got no answer", func(t *testing.T) {
		f := setUp(t, "", answerAfterTenSeconds)
		f.SetCircuit("docs", breaker.Circuit{State: breaker.Closed, Doubted: true})
		expect(t, f, "catalogued", 0)
		require.Empty(t, f.next.Calls())
	})
}

func TestPinnedToolsNeverComeFromTheUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "pin_tools: true", nil)
		listed := func() []string {
			return layertest.Strings(f.request(t, wire.ListTools, "{}").Result().Get("tools.#.name"))
		}
		require.Empty(t, listed())

		f.Another().Approve("docs")
		require.Equal(t, []string{"catalogued"}, listed())
		f.SetCatalogue("docs", layertest.Offer{Tools: []string{"catalogued", "new"}})
		f.SetAdmin("docs", state.AutoDisabled)
		require.Equal(t, []string{"catalogued"}, listed())
		require.Equal(t, "subscribe", f.request(t, wire.Listen, "{}").Result().Get("from").Str)

		f.SetAdmin("docs", state.Quarantined)
		require.Equal(t, "quarantined, executed: no", f.request(t, wire.ListTools, "{}").Outcome())
		require.Empty(t, f.next.Calls())
	})
}

func TestUpstreamsHandshakeOffersOnlyWhatTheCallerMayUse(t *testing.T) {
	for name, offer := range map[string]func(*testing.T, string, call.HandlerFunc) fixture{"with a catalogue": setUp, "without one": uncatalogued} {
		layertest.Run(t, name, func(t *testing.T) {
			f := offer(t, "", layertest.Result(`{"capabilities":{"tools":{},"prompts":{}}}`))
			c := layertest.Request(f.Legacy("docs"), wire.Initialize, layertest.Hello)
			require.Equal(t, `{"capabilities":{"tools":{},"prompts":{}}}`, layertest.Serve(t, f.layer, c).Result().Raw)
			c.Client.Caller = f.Caller("bob", "docs/search")
			require.Equal(t, `{"capabilities":{"tools":{}}}`, layertest.Serve(t, f.layer, c).Result().Raw)
		})
	}
}

func TestUnopenedSessionWaitsForACallThatNeedsTheUpstream(t *testing.T) {
	for method, row := range map[wire.Method]struct {
		build    func(call.Call, wire.Method, string) call.Call
		passedOn int
	}{
		wire.Initialized: {layertest.Notification, 0},
		wire.Ping:        {layertest.Request, 0},
		wire.SetLevel:    {layertest.Request, 0},
		wire.Cancelled:   {layertest.Notification, 1},
		wire.CallTool:    {layertest.Request, 1},
	} {
		layertest.Run(t, string(method), func(t *testing.T) {
			f := setUp(t, "", nil)
			require.NoError(t, layertest.Serve(t, f.layer, row.build(f.Unopened("docs"), method, `{"level":"info","name":"a"}`)).Err)
			require.Len(t, f.next.Calls(), row.passedOn)
			require.NoError(t, layertest.Serve(t, f.layer, row.build(f.Connected("docs"), method, `{"level":"info","name":"a"}`)).Err)
			require.Len(t, f.next.Calls(), row.passedOn+1, "an open session passes on everything")
		})
	}
}

func TestFunctionHasNoSubscriptions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "", nil)
		c := layertest.Request(f.Modern("docs"), wire.Listen, "{}")
		require.Equal(t, "next", layertest.Serve(t, f.layer, c).Result().Get("from").Str)
		c.Client.Platform.Function = true
		require.Equal(t, "HTTP 404, error -32601", layertest.Serve(t, f.layer, c).Outcome())
	})
}
