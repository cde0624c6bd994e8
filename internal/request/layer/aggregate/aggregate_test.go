package aggregate

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/state"
)

type fixture struct {
	*layertest.Instance
	layer *Layer
	next  *layertest.Next
	// These are clients on /mcp.
	legacy, modern call.Call
}

func setUp(t *testing.T) fixture {
	in, next := layertest.New(t, "docs", "wiki"), new(layertest.Next)
	in.SetCatalogue("docs", layertest.Offer{Tools: []string{"search"}, Resources: []string{"file:///both", "docs://index"}})
	in.SetCatalogue("wiki", layertest.Offer{Tools: []string{"edit"}, Resources: []string{"file:///both"}, Templates: []string{"wiki://pages/{name}"}})
	return fixture{in, &Layer{
		Next: next, Subscribe: layertest.Result(`{"from":"subscribe"}`), Toolset: layertest.Toolset{},
		Registry: in.Registry, Sessions: in.Sessions, Feed: in.Feed, Monitor: &health.Monitor{Roster: in.Registry, Now: time.Now},
	}, next, in.Unopened(layertest.All), in.Modern(layertest.All)}
}

// serve first finds the upstream that the message names, as the resolve layer does.
func (f fixture) serve(t *testing.T, c call.Call) *layertest.Reply {
	return layertest.Serve(t, f.layer, c.To(f.Registry.Find(f.layer.UpstreamOf(t.Context(), c))))
}

func TestLocalAnswers(t *testing.T) {
	const noMethod, invalid, notFound = "error -32601", "error -32602", "HTTP 404, error -32601"
	for _, row := range []struct {
		method         wire.Method
		params         string
		legacy, modern string
	}{
		{wire.Initialize, layertest.Hello, "result", notFound},
		{wire.Discover, `{}`, noMethod, "result"},
		{wire.Ping, `{}`, "result", notFound},
		{wire.SetLevel, `{"level":"info"}`, "result", notFound},
		{wire.Listen, `{}`, noMethod, "result"},
		{wire.ListTools, `{}`, "result", "result"},
		{wire.CallTool, `{"name":"upstream_servers"}`, "result", "result"},
		{wire.CallTool, `{"name":"search"}`, invalid, invalid},
		{wire.GetPrompt, `{"name":"none__hello"}`, invalid, invalid},
		{wire.ReadResource, `{"uri":"other://x"}`, "error -32002", invalid},
		{"vendor/extension", `{}`, noMethod, notFound},
	} {
		layertest.Run(t, string(row.method), func(t *testing.T) {
			f := setUp(t)
			require.Equal(t, row.legacy, f.serve(t, layertest.Request(f.legacy, row.method, row.params)).Outcome())
			require.Equal(t, row.modern, f.serve(t, layertest.Request(f.modern, row.method, row.params)).Outcome())
			require.Empty(t, f.next.Calls())
			require.Zero(t, f.Server("docs").Dials())
		})
	}
}

func TestHandshakeChecksTheUpstreamsInTheURL(t *testing.T) {
	for only, outcome := range map[string]string{"docs": "result", "wiki": "HTTP 403", "none": "HTTP 403", "dcos": `there is no upstream called "dcos"`} {
		layertest.Run(t, only, func(t *testing.T) {
			f := setUp(t)
			c := layertest.Request(f.Legacy(layertest.All), wire.Initialize, layertest.Hello)
			c.Client.Caller, c.Client.Route.Only = f.Caller("alice", "d*/*"), []string{only}
			reply := f.serve(t, c)
			require.Equal(t, outcome, reply.Outcome())
			require.Equal(t, outcome == "result", reply.Session() != "")
		})
	}
}

func TestListingsMergeTheCatalogues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		list := func(method wire.Method, path string) []string {
			return layertest.Strings(f.serve(t, layertest.Request(f.modern, method, "{}")).Result().Get(path))
		}
		require.Equal(t, []string{"upstream_servers", "search", "edit"}, list(wire.ListTools, "tools.#.name"))
		require.Equal(t, []string{"file:///both", "docs://index"}, list("resources/list", "resources.#.uri"))

		f.Another().SetAdmin("docs", state.Disabled)
		require.Equal(t, []string{"upstream_servers", "edit"}, list(wire.ListTools, "tools.#.name"), "another instance's change shows at once")
	})
}

func TestRouting(t *testing.T) {
	for name, row := range map[string]struct {
		method           wire.Method
		params, upstream string
	}{
		"a tool by its prefix":         {wire.CallTool, `{"name":"wiki__edit"}`, "wiki"},
		"a tool that is not listed":    {wire.CallTool, `{"name":"wiki__new"}`, "wiki"},
		"a prompt by its prefix":       {wire.GetPrompt, `{"name":"docs__hello"}`, "docs"},
		"a completion by its prompt":   {wire.Complete, `{"ref":{"type":"ref/prompt","name":"wiki__hello"}}`, "wiki"},
		"a completion by its template": {wire.Complete, `{"ref":{"type":"ref/resource","uri":"wiki://pages/{name}"}}`, "wiki"},
		"a URI that both list":         {wire.ReadResource, `{"uri":"file:///both"}`, "docs"},
		"a URI that fits a template":   {wire.Subscribe, `{"uri":"wiki://pages/home"}`, "wiki"},
		"a URI by its scheme":          {wire.ReadResource, `{"uri":"docs://other"}`, "docs"},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t)
			c := layertest.Request(f.legacy, row.method, row.params)
			f.serve(t, c).Result()
			require.Equal(t, row.upstream, f.next.Only(t).Upstream.Name)
			require.Equal(t, c.Message, f.next.Only(t).Message)
		})
	}
	layertest.Run(t, "a disabled upstream's URI is not sent to another", func(t *testing.T) {
		f := setUp(t)
		f.SetCatalogue("wiki", layertest.Offer{Resources: []string{"docs://mirror"}})
		f.SetAdmin("docs", state.Disabled)
		f.serve(t, layertest.Request(f.legacy, wire.ReadResource, `{"uri":"docs://index"}`))
		require.Equal(t, "docs", f.next.Only(t).Upstream.Name)
	})
	layertest.Run(t, "nothing goes to an upstream that the URL leaves out", func(t *testing.T) {
		f := setUp(t)
		f.legacy.Client.Route.Only = []string{"docs"}
		require.Equal(t, "error -32602", f.serve(t, layertest.Tool(f.legacy, "wiki__edit")).Outcome())
	})
	layertest.Run(t, "an answer by the id of its question", func(t *testing.T) {
		f := setUp(t)
		id := upstreamsession.Tag{Upstream: "wiki", Generation: "G"}.QuestionID("7")
		require.ErrorIs(t, f.serve(t, layertest.Answer(f.legacy, "7")).Err, call.ErrUnexpectedAnswer)
		require.ErrorIs(t, f.serve(t, layertest.Answer(f.modern, id)).Err, call.ErrUnexpectedAnswer)
		require.NoError(t, f.serve(t, layertest.Answer(f.legacy, id)).Err)
		require.Equal(t, "wiki", f.next.Only(t).Upstream.Name)
	})
	layertest.Run(t, "no call starts a task", func(t *testing.T) {
		f := setUp(t)
		f.serve(t, layertest.Request(f.legacy, wire.CallTool, `{"name":"wiki__edit","task":{}}`))
		require.Equal(t, `{"name":"wiki__edit"}`, f.next.Only(t).Message.Params)
	})
}

func TestResumedCallIsRoutedByItsEventID(t *testing.T) {
	for named, outcome := range map[string]string{"wiki": "result", "docs": "HTTP 403", "": "HTTP 400"} {
		layertest.Run(t, outcome, func(t *testing.T) {
			f := setUp(t)
			at := upstreamsession.Position{Tag: upstreamsession.Tag{Upstream: named, Generation: "G"}, Request: "1"}
			c := layertest.WithHeader(f.legacy, "Last-Event-ID", at.String()).With(wire.Message{Kind: wire.Request, ID: "1"})
			c.Client.Caller = f.Caller("alice", "wiki/*")
			require.Equal(t, outcome, layertest.Serve(t, f.layer.Resume(f.next), c).Outcome())
			for _, got := range f.next.Calls() {
				require.Equal(t, named, got.Upstream.Name)
			}
		})
	}
}

func TestOneUpstreamsStatusDoesNotEndTheSessionWithAll(t *testing.T) {
	for name, row := range map[string]struct {
		script         call.HandlerFunc
		legacy, modern string
	}{
		"404 with an error": {layertest.Rejection(http.StatusNotFound, wire.CodeMethodNotFound), "error -32601", "HTTP 404, error -32601"},
		"a plain 400":       {layertest.Rejection(http.StatusBadRequest, 0), "upstream_error, executed: no", "HTTP 400"},
		"a failure":         {layertest.Fail(call.MaybeSent, upstream.TimedOut("hung")), "timeout, executed: unknown", "timeout, executed: unknown"},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t)
			f.next.Script = row.script
			require.Equal(t, row.legacy, f.serve(t, layertest.Tool(f.legacy, "docs__search")).Outcome())
			require.Equal(t, row.modern, f.serve(t, layertest.Tool(f.modern, "docs__search")).Outcome())
			require.NoError(t, f.legacy.Client.Session.Reload(t.Context()))
		})
	}
	layertest.Run(t, "unless its session cannot be healed", func(t *testing.T) {
		f := setUp(t)
		f.next.Script = layertest.Fail(call.NotSent, session.ErrUnknown)
		require.ErrorIs(t, f.serve(t, layertest.Tool(f.legacy, "docs__search")).Err, session.ErrUnknown)
		require.Zero(t, f.Store.Sessions())
	})
}

func TestCancellationEndsTheCallOnAnotherInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		f.next.Script = func(ctx context.Context, _ call.ResponseWriter, _ call.Call) error {
			<-ctx.Done()
			return context.Cause(ctx)
		}
		reply := layertest.Start(t, f.layer, layertest.Tool(f.legacy, "docs__search").To(f.Upstream("docs")))
		require.NoError(t, f.serve(t, layertest.Cancellation(f.Another().Adopt(f.legacy))).Err)
		require.ErrorIs(t, reply.Failure().Err, session.ErrCancelled)
		require.Equal(t, fleet.CacheTTL, reply.Took)
		f.next.Only(t)
	})
}

func TestStatusToolShowsOnlyWhatTheCallerMayUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		f.SetAdmin("wiki", state.Disabled)
		f.modern.Client.Caller = f.Caller("alice", "wiki/edit")
		upstreams := f.serve(t, layertest.Tool(f.modern, "upstream_servers")).Result().Get("structuredContent.upstreams")
		require.Equal(t, `[["wiki","disabled"]]`, upstreams.Get("#.[name,state]").Raw)

		mistaken := layertest.Request(f.modern, wire.CallTool, `{"name":"upstream_servers","arguments":{"operation":"remove"}}`)
		require.True(t, f.serve(t, mistaken).Result().Get("isError").Bool())
	})
}
