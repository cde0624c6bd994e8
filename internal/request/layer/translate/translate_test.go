package translate

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/upstream"
)

type fixture struct {
	*layertest.Instance
	layer *Layer
	next  *layertest.Next
}

// setUp returns the layer with the upstreams "legacy" and "modern", and with "unchecked", whose era is not known.
// Next uses each of the scripts for one call, and the last for all further calls.
func setUp(t *testing.T, scripts ...call.HandlerFunc) fixture {
	in := layertest.New(t, "legacy", "modern", "unchecked")
	in.SetCatalogue("legacy", layertest.Offer{})
	in.SetCatalogue("modern", layertest.Offer{Modern: true})
	return on(in, scripts...)
}

func on(in *layertest.Instance, scripts ...call.HandlerFunc) fixture {
	next := new(layertest.Next)
	if len(scripts) > 0 {
		next.Script = func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
			return scripts[min(len(next.Calls()), len(scripts))-1](ctx, w, c)
		}
	}
	return fixture{in, &Layer{Next: next, Subscribe: layertest.Result(`{"from":"subscribe"}`), Sessions: in.Sessions, Detached: in.Detached, Mail: in.Mail}, next}
}

// legacyClient returns a call in a session that was opened in the upstream's era.
func (f fixture) legacyClient(name string) call.Call {
	return f.Open(f.Legacy(name), upstream.Session{Version: f.Upstream(name).Version()})
}

func (f fixture) eras() (eras []call.Era) {
	for _, c := range f.next.Calls() {
		eras = append(eras, c.Upstream.Era)
	}
	return eras
}

func otherEra(context.Context, call.ResponseWriter, call.Call) error { return call.ErrOtherEra }

func TestTheFourPairsOfEras(t *testing.T) {
	const legacyResult, modernResult = `{"n":1.0}`, `{"n":1.0,"resultType":"complete"}`
	for name, row := range map[string]struct {
		client       func(fixture, string) call.Call
		upstream     string
		era          call.Era
		result, want string
	}{
		"legacy to legacy": {fixture.legacyClient, "legacy", call.Legacy, legacyResult, legacyResult},
		"legacy to modern": {fixture.legacyClient, "modern", call.Modern, modernResult, legacyResult},
		"modern to legacy": {fixture.Modern, "legacy", call.Legacy, legacyResult, modernResult},
		"modern to modern": {fixture.Modern, "modern", call.Modern, modernResult, modernResult},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, layertest.Result(row.result))
			c := layertest.Request(row.client(f, row.upstream), wire.CallTool, `{"name":"search","arguments":{"n":9007199254740993}}`)
			header := c.Header.Clone()
			reply := layertest.Serve(t, f.layer, c)
			require.Equal(t, `{"jsonrpc":"2.0","id":1,"result":`+row.want+`}`, string(reply.Message().Raw))

			got, modern := f.next.Only(t), row.era == call.Modern
			require.Equal(t, row.era, got.Upstream.Era)
			require.Equal(t, modern, got.Upstream.Session == nil)
			require.Equal(t, modern, got.Message.Get("params._meta").Exists())
			require.Equal(t, modern, got.ForwardedHeader().Get("Mcp-Name") == "search")
			require.Equal(t, `{"n":9007199254740993}`, got.Message.Get("params.arguments").Raw)
			require.Equal(t, row.era == c.Client.Era, string(got.Message.Raw) == string(c.Message.Raw), "within an era, the message passes byte for byte")
			require.Equal(t, c.Client, got.Client, "the client stays what it is")
			require.Equal(t, header, c.Header)
		})
	}
}

func TestEraIsDetected(t *testing.T) {
	refuse := layertest.Rejection(http.StatusBadRequest, 0)
	layertest.Run(t, "legacy, when a modern call is refused", func(t *testing.T) {
		f := setUp(t, refuse, layertest.Result("{}"))
		f.Server("unchecked").SpeakOnly(mcptest.Legacy)
		for range 2 {
			layertest.Serve(t, f.layer, layertest.Tool(f.Modern("unchecked"), "a")).Result()
		}
		require.Equal(t, []call.Era{call.Modern, call.Legacy, call.Legacy}, f.eras())
	})
	layertest.Run(t, "not legacy, if the upstream answers discover", func(t *testing.T) {
		f := setUp(t, refuse)
		f.Server("unchecked").SpeakOnly(mcptest.Modern)
		require.Equal(t, "HTTP 400", layertest.Serve(t, f.layer, layertest.Tool(f.Modern("unchecked"), "a")).Outcome())
		f.next.Only(t)
	})
	layertest.Run(t, "not at all, if the upstream has understood the call", func(t *testing.T) {
		f := setUp(t, layertest.Rejection(http.StatusBadRequest, wire.CodeInvalidParams))
		require.Equal(t, "HTTP 400, error -32602", layertest.Serve(t, f.layer, layertest.Tool(f.Modern("unchecked"), "a")).Outcome())
		require.Zero(t, f.Server("unchecked").Dials())
	})
	layertest.Run(t, "by the client, after a refused discover", func(t *testing.T) {
		f := setUp(t, refuse)
		require.Equal(t, "HTTP 400", layertest.Serve(t, f.layer, layertest.Request(f.Modern("unchecked"), wire.Discover, "{}")).Outcome())
		require.Zero(t, f.Server("unchecked").Dials())
	})
	layertest.Run(t, "modern, when initialize is refused", func(t *testing.T) {
		f := setUp(t, otherEra, layertest.Result(mcptest.Discovery))
		reply := layertest.Serve(t, f.layer, layertest.Request(f.Legacy("modern"), wire.Initialize, layertest.Hello))
		require.Equal(t, `["2025-11-25","scripted"]`, reply.Result().Get("[protocolVersion,serverInfo.name]").Raw)
		require.NotEmpty(t, reply.Session())
		require.Equal(t, wire.Discover, f.next.Calls()[1].Message.Method)
	})
	layertest.Run(t, "legacy again, within a session", func(t *testing.T) {
		f := setUp(t, refuse, layertest.Result("{}"))
		f.Server("modern").SpeakOnly(mcptest.Legacy)
		layertest.Serve(t, f.layer, layertest.Tool(f.legacyClient("modern"), "a")).Result()
		require.Equal(t, []call.Era{call.Modern, call.Legacy}, f.eras())
		require.Equal(t, 1, f.Server("modern").Sessions())
	})
	layertest.Run(t, "only once for a call", func(t *testing.T) {
		f := setUp(t, otherEra)
		reply := layertest.Serve(t, f.layer, layertest.Tool(f.Modern("unchecked"), "a"))
		require.ErrorContains(t, reply.Failure(), "turns down both eras")
		require.Len(t, f.next.Calls(), 2)
	})
}
