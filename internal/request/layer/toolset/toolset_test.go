package toolset

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/state"
)

type fixture struct {
	*layertest.Instance
	layer *Layer
	next  *layertest.Next
}

// setUp returns the layer with one upstream, "docs". Since its tools were approved, "write" has changed and "new" has been added.
func setUp(t *testing.T, keys string) fixture {
	in := layertest.New(t, "docs {"+keys+"}")
	in.SetCatalogue("docs", layertest.Offer{Tools: []string{"read", "a/b", "write"}})
	in.Approve("docs")
	in.SetCatalogue("docs", layertest.Offer{Tools: []string{"read", "a/b", `{"name":"write","description":"changed"}`, "new"}, Prompts: []string{"a/b"}})
	return on(in)
}

func on(in *layertest.Instance) fixture {
	next := new(layertest.Next)
	return fixture{in, &Layer{Next: next, Registry: in.Registry, Detached: in.Detached}, next}
}

// client returns a modern call that has been routed to "docs".
func (f fixture) client(route string, rules ...string) call.Call {
	c := f.Modern(route).To(f.Upstream("docs"))
	c.Client.Caller = f.Caller("alice", rules...)
	return c
}

func TestToolCanBeCalledExactlyIfItIsListed(t *testing.T) {
	all := []string{"read", "a/b", "write", "new"}
	qualified := map[string]string{"read": "docs__read", "a/b": "docs__a_b-bc7618d4", "write": "docs__write", "new": "docs__new"}
	for _, row := range []struct {
		rules   string
		pinned  bool
		visible []string
	}{
		{"*/*", false, all},
		{"*/*", true, []string{"read", "a/b"}},
		{"docs/read docs/write", false, []string{"read", "write"}},
		{"docs/read docs/write", true, []string{"read"}},
		{"*/* !docs/READ", false, []string{"a/b", "write", "new"}},
		{"*/* !docs/READ", true, []string{"a/b"}},
		{"docs/docs__read", false, nil}, // rules use the upstream's own names
		{"wiki/*", true, nil},
	} {
		for _, route := range []string{"docs", layertest.All} {
			layertest.Run(t, fmt.Sprintf("%s, pinned %v, route %q", row.rules, row.pinned, route), func(t *testing.T) {
				f := setUp(t, fmt.Sprint("pin_tools: ", row.pinned))
				c := f.client(route, strings.Fields(row.rules)...)
				approved, err := c.Upstream.ApprovedCatalogue(t.Context())
				require.NoError(t, err)
				var listed, called []string
				for _, entry := range f.layer.List(c.Client, listing.Source{Upstream: c.Upstream.Upstream, Catalogue: approved}, catalogue.Tools) {
					listed = append(listed, gjson.Get(entry.Raw, "name").Str)
				}
				for _, name := range all {
					if route == layertest.All {
						name = qualified[name]
					}
					reply := layertest.Serve(t, f.layer, layertest.Tool(c, name))
					require.Equal(t, slices.Contains(listed, name), reply.Err == nil, "%s: %v", name, reply.Err)
				}
				for _, got := range f.next.Calls() {
					called = append(called, got.Message.Edit().Get("params.name").Str)
				}
				require.Equal(t, row.visible, called)
				require.Len(t, listed, len(row.visible))
			})
		}
	}
}

func TestWhyACallIsRefused(t *testing.T) {
	for name, row := range map[string]struct {
		rules, tool string
		method      wire.Method
		admin       state.AdminState
		reason      string
	}{
		"the rules":                            {"docs/read", "a/b", wire.CallTool, state.Active, "denied"},
		"the pins":                             {"*/*", "new", wire.CallTool, state.Active, "unapproved"},
		"the rules before the pins":            {"docs/read", "new", wire.CallTool, state.Active, "denied"},
		"the admin state before the pins":      {"*/*", "new", wire.CallTool, state.Quarantined, "quarantined"},
		"a prompt for a caller of tools":       {"docs/read", "read", wire.GetPrompt, state.Active, "denied"},
		"another spelling, to avoid the rules": {"*/* !docs/read", "read", "Tools/Call", state.Active, "denied"},
		"another spelling, to avoid the pins":  {"*/*", "new", "Tools/Call", state.Active, "unapproved"},
		"another spelling, to list unpinned":   {"*/*", "", "tools/list ", state.Active, "unapproved"},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, "pin_tools: true")
			f.SetAdmin("docs", row.admin)
			c := layertest.Request(f.client("docs", strings.Fields(row.rules)...), row.method, wire.Object("name", row.tool))
			require.Equal(t, row.reason+", executed: no", layertest.Serve(t, f.layer, c).Outcome())
			require.Empty(t, f.next.Calls())
		})
	}
}

func TestPinsAcrossInstances(t *testing.T) {
	layertest.Run(t, "an approval holds at once", func(t *testing.T) {
		f := setUp(t, "pin_tools: true")
		f.Another().Approve("docs")
		require.Equal(t, "result", layertest.Serve(t, f.layer, layertest.Tool(f.client("docs"), "new")).Outcome())
	})
	layertest.Run(t, "an instance that cannot load them refuses", func(t *testing.T) {
		f := on(setUp(t, "pin_tools: true").Another())
		f.Store.Stop()
		require.ErrorIs(t, layertest.Serve(t, f.layer, layertest.Tool(f.client("docs"), "read")).Err, fleet.ErrStoreUnavailable)
	})
}

func TestUpstreamGetsItsOwnNames(t *testing.T) {
	for name, row := range map[string]struct {
		method             wire.Method
		params, path, want string
		header             string
	}{
		"a tool":             {wire.CallTool, `{"name":"docs__a_b-bc7618d4"}`, "params.name", "a/b", "a/b"},
		"an unlisted tool":   {wire.CallTool, `{"name":"docs__x__y"}`, "params.name", "x__y", "x__y"},
		"a prompt":           {wire.GetPrompt, `{"name":"docs__a_b-bc7618d4"}`, "params.name", "a/b", "a/b"},
		"a completion":       {wire.Complete, `{"ref":{"type":"ref/prompt","name":"docs__a_b-bc7618d4"}}`, "params.ref.name", "a/b", ""},
		"a URI is unchanged": {wire.ReadResource, `{"uri":"docs__a"}`, "params.uri", "docs__a", "docs__a"},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, "")
			c := layertest.Request(f.client(layertest.All), row.method, row.params)
			c.Report = new(call.Report)
			header, raw := c.Header.Clone(), string(c.Message.Raw)

			layertest.Serve(t, f.layer, c).Result()
			got := f.next.Only(t)
			require.Equal(t, row.want, got.Message.Edit().Get(row.path).Str)
			require.Equal(t, row.header, got.Header.Get("Mcp-Name"))
			require.Equal(t, call.Report{Upstream: "docs", Tool: row.header}, *c.Report)

			require.Equal(t, header, c.Header, "the caller's own call is unchanged")
			require.Equal(t, raw, string(c.Message.Raw))
		})
	}
}

func TestHiddenToolsAreTakenOutOfAnyResponse(t *testing.T) {
	const everything, filtered = `{"tools":[{"name":"read"},{"name":"write"}],"n":1.0}`, `{"tools":[{"name":"read"}],"n":1.0}`
	listTwice := func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		_ = call.Send(w, wire.NewResult("9", everything))
		return layertest.Result(everything)(ctx, w, c)
	}
	for name, row := range map[string]struct {
		method     wire.Method
		rule, want string
	}{
		"a listing":                      {wire.ListTools, "docs/read", filtered},
		"a call with a reused id":        {wire.CallTool, "docs/read", filtered},
		"a resumed request":              {"", "docs/read", filtered},
		"not for an unrestricted caller": {wire.ListTools, "*/*", everything},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, "")
			f.next.Script = listTwice
			var handler call.Handler = f.layer
			if row.method == "" {
				handler = f.layer.Resume(f.next)
			}
			c := f.client("docs", row.rule).With(wire.Message{Kind: wire.Request, ID: "1", Method: row.method, Name: "read"})
			reply := layertest.Serve(t, handler, c)
			require.Equal(t, row.want, reply.Result().Raw)
			require.Equal(t, row.want == filtered, len(reply.Sent()) == 0, "only an unrestricted caller gets the answer to another request")
		})
	}
	layertest.Run(t, "a GET stream", func(t *testing.T) {
		f := setUp(t, "")
		f.next.Script = listTwice
		reply := layertest.Serve(t, f.layer.Resume(f.next), f.client("docs", "docs/read").With(wire.Message{}))
		require.Equal(t, filtered, reply.Sent()[0].Result())
	})
}

func TestLargeListingIsNotStreamedPastTheFilter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "")
		rewrites := func(c call.Call, start string) bool {
			return f.layer.Filter(t.Context(), new(layertest.Reply), c).Rewrites([]byte(start))
		}
		restricted := f.client("docs", "docs/read")
		require.True(t, rewrites(layertest.Request(restricted, wire.ListTools, "{}"), `{"result":{"padding":"`))
		require.True(t, rewrites(layertest.Tool(restricted, "read"), `{"result":{"tools":[`))
		require.False(t, rewrites(layertest.Tool(restricted, "read"), `{"result":{"content":[`))
		require.False(t, rewrites(layertest.Request(f.client("docs"), wire.ListTools, "{}"), `{"result":{"tools":[`))
	})
}

func TestResultsArePrivateIfCallersDiffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "")
		f.next.Script = layertest.Result(`{"cacheScope":"public"}`)
		c := layertest.Request(f.client("docs"), wire.ReadResource, `{"uri":"a:b"}`)
		require.Equal(t, "public", layertest.Serve(t, f.layer, c).Result().Get("cacheScope").Str)
		c.Client.Caller.Private = true
		require.Equal(t, "private", layertest.Serve(t, f.layer, c).Result().Get("cacheScope").Str)
	})
}
