package call_test

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

func TestProgressOnlyRises(t *testing.T) {
	stages := []call.Progress{call.NotSent, call.MaybeSent, call.Relayed, call.Resumable, call.Answered}
	for i, from := range stages {
		for j, to := range stages {
			progress := from
			progress.Reach(to)
			require.Equal(t, stages[max(i, j)], progress)
		}
	}
}

func TestUpstreamGetsOnlyTheDocumentedHeaders(t *testing.T) {
	always := []string{"Traceparent", "Tracestate", "Baggage", "X-Request-Id", "Accept-Language", "User-Agent"}
	modern := []string{"Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name", "Mcp-Param-Region"}
	never := []string{"Authorization", "Cookie", "Mcp-Session-Id", "Last-Event-Id", "X-Forwarded-For"}
	c := call.Call{Header: http.Header{}, Client: call.Client{Era: call.Modern}}
	for _, name := range slices.Concat(always, modern, never) {
		c.Header.Set(name, "value")
	}
	for era, want := range map[call.Era][]string{call.Legacy: always, call.Modern: slices.Concat(always, modern)} {
		c.Upstream.Era = era
		require.ElementsMatch(t, want, slices.Collect(maps.Keys(c.ForwardedHeader())))
	}
}

func TestByRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, h := layertest.New(t, "docs"), call.ByRoute(layertest.Result(`"aggregate"`), layertest.Result(`"passthrough"`))
		require.Equal(t, "aggregate", layertest.Serve(t, h, layertest.Tool(in.Modern(layertest.All), "a")).Result().Str)
		require.Equal(t, "passthrough", layertest.Serve(t, h, layertest.Tool(in.Modern("docs"), "a")).Result().Str)
	})
}

func TestRecheckFindsWhyAStreamHasToEnd(t *testing.T) {
	for name, row := range map[string]struct {
		change    func(*layertest.Instance)
		err       error
		reconnect bool
	}{
		"the store is unavailable": {func(in *layertest.Instance) { in.Store.Stop() }, nil, false},
		"the rules have changed":   {(*layertest.Instance).ChangeRules, call.ErrCallerOutdated, true},
		"another instance has quarantined the upstream": {
			func(in *layertest.Instance) { in.Another().SetAdmin("docs", state.Quarantined) }, registry.BlockedError(reason.Quarantined), false,
		},
		"the upstream has been removed": {
			func(in *layertest.Instance) { in.Registry.Apply(config.Config{}) }, registry.BlockedError(reason.Disabled), false,
		},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			in := layertest.New(t, "docs")
			c := in.Modern("docs")
			row.change(in)
			layertest.Advance(fleet.CacheTTL)
			err := c.Recheck(t.Context(), in.Registry)
			require.Equal(t, row.err, err)
			require.Equal(t, row.reconnect, call.ShouldReconnect(err))
		})
	}
}

func TestMessageWriterPassesOnlyNotificationsAndQuestions(t *testing.T) {
	var got []wire.Method
	w := call.MessageWriter{OnMessage: func(m wire.Message) error {
		got = append(got, m.Method)
		return nil
	}}
	for _, data := range []string{mcptest.Progress, "", layertest.Question, `{"jsonrpc":"2.0","id":9,"result":{}}`} {
		require.NoError(t, w.Send(sse.Event{ID: "e1", Data: []byte(data)}))
	}
	require.Equal(t, []wire.Method{wire.Progress, "elicitation/create"}, got)
}

func TestClipCutsBetweenCharacters(t *testing.T) {
	require.Equal(t, strings.Repeat("a", 200), call.Clip(strings.Repeat("a", 200)))
	require.Equal(t, strings.Repeat("a", 199)+"…", call.Clip(strings.Repeat("a", 199)+"é"))
}
