package resolve

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
)

type fixture struct {
	*layertest.Instance
	layer *Layer
	next  *layertest.Next
}

func setUp(t *testing.T) fixture {
	return on(layertest.New(t, "docs", "wiki", "fixed {protocol: '2026-07-28'}"))
}

func on(in *layertest.Instance) fixture {
	upstreamOf := func(_ context.Context, c call.Call) string { return in.Registry.UpstreamOf(c.Message.Name) }
	return fixture{in, &Layer{Registry: in.Registry, Sessions: in.Sessions, UpstreamOf: upstreamOf, Now: time.Now}, new(layertest.Next)}
}

// unresolved returns a call as it comes from the HTTP handler.
func unresolved(c call.Call) call.Call {
	c.Client.Era, c.Client.Session, c.Upstream = call.Legacy, nil, call.Upstream{}
	return c
}

func (f fixture) post(t *testing.T, c call.Call) *layertest.Reply {
	return layertest.Serve(t, f.layer.Post(f.next), unresolved(c))
}

func TestCallIsCompleted(t *testing.T) {
	for name, row := range map[string]struct {
		build    func(fixture) call.Call
		era      call.Era
		upstream string
		session  bool
	}{
		"initialize":        {func(f fixture) call.Call { return layertest.Request(f.Legacy("docs"), wire.Initialize, "{}") }, call.Legacy, "docs", false},
		"initialize again":  {func(f fixture) call.Call { return layertest.Request(f.Unopened("docs"), wire.Initialize, "{}") }, call.Legacy, "docs", false},
		"in a session":      {func(f fixture) call.Call { return layertest.Tool(f.Unopened("docs"), "a") }, call.Legacy, "docs", true},
		"modern":            {func(f fixture) call.Call { return layertest.Tool(f.Modern("docs"), "a") }, call.Modern, "docs", false},
		"a tool on /mcp":    {func(f fixture) call.Call { return layertest.Tool(f.Unopened(layertest.All), "wiki__a") }, call.Legacy, "wiki", true},
		"no tool on /mcp":   {func(f fixture) call.Call { return layertest.Tool(f.Unopened(layertest.All), "none__a") }, call.Legacy, "", true},
		"a listing on /mcp": {func(f fixture) call.Call { return layertest.Request(f.Modern(layertest.All), wire.ListTools, "{}") }, call.Modern, "", false},
		"modern by its header alone": {func(f fixture) call.Call {
			return layertest.WithHeader(layertest.Cancellation(f.Unopened("docs")), "Mcp-Protocol-Version", mcptest.Modern)
		}, call.Modern, "docs", false},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t)
			require.NoError(t, f.post(t, row.build(f)).Err)
			got := f.next.Only(t)
			require.Equal(t, row.era, got.Client.Era)
			require.Same(t, f.Registry.Find(row.upstream), got.Upstream.Upstream)
			require.Equal(t, row.session, got.Client.Session != nil)
		})
	}
}

func TestEverythingIsReadInOneRoundTrip(t *testing.T) {
	for name, build := range map[string]func(fixture) call.Call{
		"a session on /mcp/docs": func(f fixture) call.Call { return layertest.Tool(f.Unopened("docs"), "a") },
		"a session on /mcp":      func(f fixture) call.Call { return layertest.Tool(f.Unopened(layertest.All), "docs__a") },
		"a modern client":        func(f fixture) call.Call { return layertest.Tool(f.Modern("docs"), "a") },
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t)
			f.SetCatalogue("docs", layertest.Offer{})
			f.next.Script = func(ctx context.Context, _ call.ResponseWriter, c call.Call) error { // as the translate layer does
				if c.Client.Era == call.Modern {
					return f.Sessions.AttachShared(ctx, c, upstreamsession.Capabilities(c)).Upstream.Session.Check(ctx)
				}
				return f.Sessions.Attach(ctx, c).Upstream.Session.Check(ctx)
			}
			c := build(f)
			post := func() { require.NoError(t, f.post(t, c).Err) }
			post()
			require.Zero(t, f.Store.RoundTrips(post), "while what was read is fresh")

			layertest.Advance(fleet.CacheTTL)
			c.Client.Caller.Rate = config.Rate{Calls: 10, Per: time.Minute}
			require.Equal(t, 1, f.Store.RoundTrips(post), "for the upstream, the sessions and the rate limit")
		})
	}
}

func TestMessageMustFitItsEraAndSession(t *testing.T) {
	const invalid, mismatch, unknown = "HTTP 400, error -32600", "HTTP 400, error -32020", "unknown session"
	inSession := func(f fixture) call.Call { return layertest.Tool(f.Unopened("docs"), "a") }
	modern := func(f fixture) call.Call { return layertest.Tool(f.Modern("docs"), "a") }
	header := func(name string, values ...string) func(*call.Call) {
		return func(c *call.Call) { c.Header[name] = values }
	}
	for name, row := range map[string]struct {
		build   func(fixture) call.Call
		change  func(*call.Call)
		outcome string
	}{
		"no session":                   {inSession, header("Mcp-Session-Id"), invalid},
		"a made-up session":            {inSession, header("Mcp-Session-Id", strings.Repeat("A", 26)), unknown},
		"another caller's session":     {inSession, func(c *call.Call) { c.Client.Caller.Name = "bob" }, unknown},
		"another route's session":      {inSession, func(c *call.Call) { c.Client.Route.Upstream = "wiki" }, unknown},
		"an unknown revision":          {inSession, header("Mcp-Protocol-Version", "1999-01-01"), invalid},
		"a batch after 2025-03-26":     {inSession, func(c *call.Call) { c.Client.Batched = true }, invalid},
		"a modern batch":               {modern, func(c *call.Call) { c.Client.Batched = true }, invalid},
		"a revision only in _meta":     {modern, header("Mcp-Protocol-Version"), mismatch},
		"another method in the header": {modern, header("Mcp-Method", "tools/list"), mismatch},
		"another name in the header":   {modern, header("Mcp-Name", "b"), mismatch},
		"a repeated header":            {modern, header("Mcp-Name", "a", "b"), mismatch},
		"another revision than the upstream's": {modern, func(c *call.Call) {
			c.Client.Route.Upstream, c.Message.Version = "fixed", "2027-01-01"
			c.Header.Set("Mcp-Protocol-Version", "2027-01-01")
		}, "HTTP 400, error -32022"},
		"large initialize parameters": {inSession, func(c *call.Call) {
			*c = layertest.Request(*c, wire.Initialize, wire.Object("a", strings.Repeat("x", 64<<10)))
		}, "HTTP 413"},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t)
			c := row.build(f)
			row.change(&c)
			require.Equal(t, row.outcome, f.post(t, c).Outcome())
			require.Empty(t, f.next.Calls())
		})
	}
}

func TestOrderOfRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		alice := f.Caller("alice", "docs/a", "gone/*")
		alice.Rate = config.Rate{Calls: 1, Per: time.Minute}
		withoutSession := func(route, tool string) string {
			c := layertest.Tool(f.Legacy(route), tool)
			c.Client.Caller = alice
			return f.post(t, c).Outcome()
		}
		require.Equal(t, "HTTP 400, error -32600", withoutSession("docs", "a"), "last, the session")
		require.Contains(t, withoutSession("docs", "a"), "over its rate limit", "before that, the rate limit")
		require.Equal(t, `there is no upstream called "gone"`, withoutSession("gone", "a"), "before that, the upstream")

		require.Zero(t, f.Store.RoundTrips(func() {
			for route, tool := range map[string]string{"docs": "b", "wiki": "a", "none": "a", layertest.All: "none__a"} {
				require.Equal(t, "denied, executed: no", withoutSession(route, tool), "first the rules, whether or not %q exists", route)
			}
		}))
	})
}

func TestWhatCountsTowardTheRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		c := f.Unopened("docs")
		c.Client.Caller.Rate = config.Rate{Calls: 1, Per: time.Minute}
		f.post(t, layertest.Tool(c, "a")).Result()
		require.NoError(t, f.post(t, layertest.Cancellation(c)).Err)
		require.NoError(t, f.post(t, layertest.Answer(c, "7")).Err)
		require.ErrorAs(t, f.post(t, c.With(wire.NewNotification(wire.CallTool, "{}"))).Err, new(*caller.Throttled), "some servers run a request without an id")
		layertest.Advance(time.Minute)
		f.post(t, layertest.Tool(c, "a")).Result()
	})
}

func TestWithoutTheStoreOnlyKnownSessionsAreServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		c, other := layertest.Tool(f.Unopened("docs"), "a"), on(f.Another())
		f.Store.Stop()
		layertest.Advance(time.Minute)
		f.post(t, c).Result()
		require.ErrorIs(t, other.post(t, c).Err, fleet.ErrStoreUnavailable)
		other.post(t, layertest.Tool(other.Modern("docs"), "a")).Result()
	})
}

func TestBufferedClientIsNotAskedQuestions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		c := layertest.Request(f.Legacy("docs"), wire.Initialize, `{"capabilities":{"sampling":{},"elicitation":{},"roots":{},"other":{}}}`)
		c.Client.Platform.Buffered = true
		f.post(t, c)
		require.Equal(t, `{"capabilities":{"other":{}}}`, f.next.Only(t).Message.Params)
	})
}

func TestGetOpensOrResumesAStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		get := func(c call.Call) *layertest.Reply {
			return layertest.Serve(t, f.layer.Get(layertest.RPCError(1), layertest.RPCError(2)), unresolved(c))
		}
		const streamed, resumed = "error 1", "error 2"
		c := f.Unopened("docs")
		at := upstreamsession.Position{Tag: upstreamsession.Tag{Generation: "G"}, Request: "5"}
		resumption := layertest.WithHeader(c, "Last-Event-ID", at.String())

		require.Equal(t, streamed, get(c).Outcome())
		require.Equal(t, resumed, get(resumption).Outcome())
		require.Equal(t, wire.ID("5"), get(resumption).Message().ID)
		require.Equal(t, "HTTP 405", get(f.Legacy("docs")).Outcome())
		require.Equal(t, "HTTP 405", get(layertest.WithHeader(c, "Mcp-Protocol-Version", mcptest.Modern)).Outcome())

		c.Client.Platform.Function, resumption.Client.Platform.Function = true, true
		require.Equal(t, "HTTP 405", get(c).Outcome(), "a function keeps no idle stream")
		require.Equal(t, resumed, get(resumption).Outcome())
	})
}

func TestDeleteEndsTheSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		c := unresolved(f.Connected("docs"))
		require.NoError(t, layertest.Serve(t, f.layer.Delete(), c).Err)
		require.Zero(t, f.Server("docs").Sessions())
		require.ErrorIs(t, layertest.Serve(t, f.layer.Delete(), c).Err, session.ErrUnknown)
	})
}
