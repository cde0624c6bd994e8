package local

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
)

// answering makes a handler of a function that needs no context.
func answering(f func(call.ResponseWriter, call.Call) error) call.HandlerFunc {
	return func(_ context.Context, w call.ResponseWriter, c call.Call) error { return f(w, c) }
}

func TestErrorsAreInTheClientsEra(t *testing.T) {
	withCode := func(code wire.Code) call.Handler {
		return answering(func(w call.ResponseWriter, c call.Call) error { return Error(w, c, code, "no") })
	}
	for name, row := range map[string]struct {
		handler        call.Handler
		legacy, modern string
	}{
		"invalid parameters": {withCode(wire.CodeInvalidParams), "error -32602", "error -32602"},
		"no such method":     {withCode(wire.CodeMethodNotFound), "error -32601", "HTTP 404, error -32601"},
		"no such resource": {
			answering(func(w call.ResponseWriter, c call.Call) error { return ResourceNotFound(w, c, "a:b") }), "error -32002", "error -32602",
		},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			in := layertest.New(t, "docs")
			require.Equal(t, row.legacy, layertest.Serve(t, row.handler, layertest.Tool(in.Legacy("docs"), "a")).Outcome())
			require.Equal(t, row.modern, layertest.Serve(t, row.handler, layertest.Tool(in.Modern("docs"), "a")).Outcome())
		})
	}
}

func TestListHasOnePageInTheClientsEra(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tool = `{"name":"a","outputSchema":{"type":"array"}}`
		in := layertest.New(t, "docs")
		list := func(c call.Call, params string) *layertest.Reply {
			return layertest.Serve(t, answering(func(w call.ResponseWriter, c call.Call) error {
				return List(w, c, catalogue.Tools, []catalogue.Entry{{Raw: tool}})
			}), layertest.Request(c, wire.ListTools, params))
		}
		require.Equal(t, `{"tools":[{"name":"a"}]}`, list(in.Legacy("docs"), "{}").Result().Raw)
		require.Equal(t, "error -32602", list(in.Legacy("docs"), `{"cursor":"2"}`).Outcome())

		modern := in.Modern("docs")
		require.Equal(t, `{"tools":[`+tool+`],"resultType":"complete","ttlMs":10000,"cacheScope":"public"}`, list(modern, "{}").Result().Raw)
		modern.Client.Caller.Private = true
		require.Equal(t, "private", list(modern, "{}").Result().Get("cacheScope").Str)
	})
}

func TestCheckRefusesWhatAModernServerWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "docs")
		check := func(c call.Call) string {
			return layertest.Serve(t, answering(func(_ call.ResponseWriter, c call.Call) error { return Check(c) }), c).Outcome()
		}
		require.Equal(t, "no answer", check(layertest.Request(in.Legacy("docs"), wire.Ping, "{}")))
		require.Equal(t, "no answer", check(layertest.Tool(in.Modern("docs"), "a")))
		require.Equal(t, "HTTP 404, error -32601", check(layertest.Request(in.Modern("docs"), wire.Ping, "{}")))
		require.Equal(t, "HTTP 400, error -32602", check(in.Modern("docs").With(wire.NewRequest("1", wire.ListTools, "{}"))), "without _meta")
	})
}

func TestHandshakeOpensASessionOnlyForInitialize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "docs")
		handshake := call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
			return Handshake(ctx, w, c, in.Sessions, mcptest.Discovery, upstream.Session{})
		})
		require.True(t, layertest.Serve(t, handshake, layertest.Request(in.Modern("docs"), wire.Discover, "{}")).Result().Get("supportedVersions").Exists())
		require.Equal(t, "error -32602", layertest.Serve(t, handshake, layertest.Request(in.Legacy("docs"), wire.Initialize, "")).Outcome())
		require.Zero(t, in.Store.Sessions())

		initialize := layertest.Request(in.Legacy("docs"), wire.Initialize, `{"protocolVersion":"2025-06-18"}`)
		reply := layertest.Serve(t, handshake, initialize)
		require.Equal(t, "2025-06-18", reply.Result().Get("protocolVersion").Str)
		require.Equal(t, wire.Version("2025-06-18"), in.Sessions.Find(initialize, reply.Session(), in.Registry.Reads()).Record().Version)

		in.Store.Stop()
		require.ErrorIs(t, layertest.Serve(t, handshake, initialize).Err, fleet.ErrStoreUnavailable)
	})
}

func TestCapabilitiesThatWouldNotWorkAreLeftOut(t *testing.T) {
	const (
		offered = `{"tools":{"listChanged":false},"resources":{"subscribe":true},"logging":{}}`
		tools   = `{"tools":{"listChanged":false}}`
	)
	for name, row := range map[string]struct {
		client       func(*layertest.Instance, string) call.Call
		route, rules string
		function     bool
		want         string
	}{
		"nothing":                     {(*layertest.Instance).Legacy, "docs", "*/*", false, offered},
		"for a caller of tools":       {(*layertest.Instance).Legacy, "docs", "docs/a pinned/*", false, tools},
		"who may use more on /mcp":    {(*layertest.Instance).Legacy, layertest.All, "docs/a pinned/*", false, offered},
		"and who could not subscribe": {(*layertest.Instance).Modern, "docs", "docs/a", false, `{"tools":{}}`},
		"on a function":               {(*layertest.Instance).Legacy, "docs", "*/*", true, `{"tools":{},"resources":{},"logging":{}}`},
		"but pinned tools can change": {(*layertest.Instance).Legacy, "pinned", "pinned/a", false, `{"tools":{"listChanged":true}}`},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			in := layertest.New(t, "docs", "pinned {pin_tools: true}")
			c := row.client(in, row.route)
			c.Client.Caller, c.Client.Platform.Function = in.Caller("alice", strings.Fields(row.rules)...), row.function
			require.Equal(t, row.want, LimitCapabilities(c, wire.NewResult("1", `{"capabilities":`+offered+`}`)).Get("result.capabilities").Raw)
		})
	}
}

func TestLevelHoldsEverywhereOnceItIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "docs")
		c, other := in.Unopened(layertest.All), in.Another()
		setLevel := call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
			return SetLevel(ctx, w, c, in.Sessions)
		})
		require.Equal(t, "error -32602", layertest.Serve(t, setLevel, layertest.Request(c, wire.SetLevel, `{"level":"loud"}`)).Outcome())
		require.Empty(t, other.Adopt(c).Client.Session.Record().Notes.Level())

		layertest.Serve(t, setLevel, layertest.Request(c, wire.SetLevel, `{"level":"error"}`)).Result()
		require.Equal(t, "error", other.Adopt(c).Client.Session.Record().Notes.Level(), "though that instance had cached the session")
	})
}
