package notify

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/capacity/descriptors"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/state"
)

const (
	updated        = `{"jsonrpc":"2.0","method":"notifications/resources/updated","params":{"uri":"a:b"}}`
	toolsChanged   = "notifications/tools/list_changed"
	promptsChanged = "notifications/prompts/list_changed"
)

type fixture struct {
	*layertest.Instance
	streams *Streams
	docs    *layertest.Server
}

// setUp returns an instance with the upstreams "docs" and "wiki". Unless it is scripted otherwise, "docs" sends one event on each GET stream.
func setUp(t *testing.T, keys string) fixture {
	in := layertest.New(t, "docs {"+keys+"}", "wiki")
	in.SetCatalogue("docs", layertest.Offer{Capabilities: `{"resources":{"subscribe":true}}`, Tools: []string{"a"}, Resources: []string{"a:b"}})
	in.Server("docs").On(mcptest.Get, sending(updated))
	return fixture{in, &Streams{Registry: in.Registry, Sessions: in.Sessions, Answers: in.Listeners.Answers, Feed: in.Feed, Toolset: layertest.Toolset{}, Drain: in.Drain}, in.Server("docs")}
}

// sending returns a script that sends the messages, each as the event "e1", and keeps the stream open.
func sending(messages ...string) func(*mcptest.Exchange) {
	return func(x *mcptest.Exchange) {
		for _, message := range messages {
			x.Event("e1", message)
		}
		x.Hang()
	}
}

// get opens a session's GET stream.
func (f fixture) get(t *testing.T, c call.Call) *layertest.Reply {
	return layertest.Start(t, call.ByRoute(call.HandlerFunc(f.streams.Aggregate), call.HandlerFunc(f.streams.Passthrough)), c)
}

func (f fixture) subscribe(t *testing.T, route, filter string) *layertest.Reply {
	return layertest.Start(t, call.HandlerFunc(f.streams.Subscribe), layertest.Request(f.Modern(route), wire.Listen, `{"notifications":`+filter+`}`))
}

func TestStreamOverItsShareOfDescriptorsIsRefusedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, counted := setUp(t, ""), ""
		f.streams.Descriptors = descriptors.NewPool(2)
		f.streams.Refused = func(upstream string, limit call.Limit) { counted += upstream + " " + string(limit) }
		require.ErrorContains(t, f.get(t, f.Connected("docs")).Wait().Err, "file descriptors")
		require.Equal(t, "docs descriptors", counted)
	})
}

func TestDroppedStreamIsReopenedWithBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, opened := setUp(t, ""), make(chan time.Time, 100)
		f.docs.On(mcptest.Get, func(x *mcptest.Exchange) {
			opened <- time.Now()
			x.Event("e1", updated)
			if f.docs.Count(mcptest.Get) == 9 {
				time.Sleep(5 * time.Second)
			}
		})
		reply, last := f.get(t, f.Connected("docs")), <-opened
		for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
			next := <-opened
			require.InEpsilon(t, seconds*time.Second, next.Sub(last), 0.2)
			last = next
		}
		require.InEpsilon(t, time.Second, (<-opened).Sub(last)-5*time.Second, 0.2, "a stream that has lasted starts the backoff again")
		require.True(t, reply.Running())
		require.Equal(t, "e1", f.docs.Requests(mcptest.Get)[1].Header.Get("Last-Event-ID"))
		require.Zero(t, f.Status("docs").Circuit.Failures)
	})
}

// A call that has healed a session waits for the client's GET stream to follow. The stream is on another instance,
// which is somewhere in its backoff, has cached the old session, and still believes that the upstream is down.
func TestWokenStreamFollowsAHealedSessionAtOnce(t *testing.T) {
	for _, route := range []string{"docs", layertest.All} {
		for down := 2 * time.Second; down < 6*time.Second; down += 35 * time.Millisecond {
			synctest.Test(t, func(t *testing.T) {
				f := setUp(t, "")
				c := f.Sessions.Attach(t.Context(), f.Unopened(route).To(f.Upstream("docs")))
				f.docs.On(mcptest.Get, mcptest.Status(http.StatusServiceUnavailable))
				f.get(t, c)
				f.SetCircuit("docs", breaker.Circuit{State: breaker.Open, Generation: 1, RetryAt: time.Now().Add(time.Minute)})
				layertest.Advance(down)

				other := f.Another()
				c = other.Sessions.Attach(t.Context(), other.Adopt(c))
				lost, before := c.Upstream.Session.Record().Upstream, f.docs.Count(mcptest.Get)
				_, err := other.Sessions.Heal(t.Context(), c, c.Upstream.Pool.EndpointFor(lost.Session), lost, nil)
				require.NoError(t, err)
				other.Sessions.WakeStream(t.Context(), c)
				layertest.Advance(fleet.CacheTTL)
				require.Equal(t, before+1, f.docs.Count(mcptest.Get), "on /mcp/%s after %v", route, down)
			})
		}
	}
}

func TestClientsStreamStaysUp(t *testing.T) {
	layertest.Run(t, "while its session is healed", func(t *testing.T) {
		f := setUp(t, "")
		c := f.Connected("docs")
		f.docs.ForgetSessions(http.StatusNotFound)
		require.Equal(t, []wire.Method{wire.Updated}, f.get(t, c).Methods())
		require.Equal(t, 2, f.docs.Count("initialize"))
	})
	layertest.Run(t, "and follows a session that another instance has healed", func(t *testing.T) {
		f := setUp(t, "")
		c, other := f.Connected("docs"), f.Another()
		f.get(t, c)
		c = other.Sessions.Attach(t.Context(), other.Adopt(c))
		healed, err := f.Sessions.Heal(t.Context(), c, c.Upstream.Pool.Endpoints()[0], c.Upstream.Session.Record().Upstream, nil)
		require.NoError(t, err)
		other.Sessions.WakeStream(t.Context(), c)
		layertest.Advance(fleet.CacheTTL)
		reopened := f.docs.Requests(mcptest.Get)[1]
		require.Equal(t, string(healed.ID), reopened.Session)
		require.Empty(t, reopened.Header.Get("Last-Event-ID"), "the old session's ids mean nothing in the new one")
	})
	layertest.Run(t, "while the upstream is disabled", func(t *testing.T) {
		f := setUp(t, "")
		reply := f.get(t, f.Connected("docs"))
		f.SetAdmin("docs", state.Disabled)
		layertest.Advance(time.Minute)
		require.Equal(t, 1, f.docs.Count(mcptest.Get))
		f.SetAdmin("docs", state.Active)
		layertest.Advance(2 * time.Second)
		require.Equal(t, 2, f.docs.Count(mcptest.Get))
		require.True(t, reply.Running())
	})
	layertest.Run(t, "and keeps its session alive", func(t *testing.T) {
		f := setUp(t, "session_ttl: 3s")
		c := f.Connected("docs")
		f.get(t, c)
		layertest.Advance(time.Minute)
		require.NoError(t, f.Another().Adopt(c).Client.Session.Check(t.Context()))
	})
}

func TestUpstreamWithoutAStream(t *testing.T) {
	for keys, running := range map[string]bool{"pin_tools: false": false, "pin_tools: true": true} { // pinned tools need list_changed
		layertest.Run(t, keys, func(t *testing.T) {
			f := setUp(t, keys)
			f.docs.On(mcptest.Get, nil)
			reply := f.get(t, f.Connected("docs"))
			layertest.Advance(time.Minute)
			require.Equal(t, running, reply.Running())
			require.Equal(t, running, reply.Begun())
			require.Equal(t, 1, f.docs.Count(mcptest.Get))
			if !running {
				require.Equal(t, "HTTP 405", reply.Outcome())
			}
		})
	}
}

func TestHowAGetStreamEnds(t *testing.T) {
	for name, row := range map[string]struct {
		end   func(fixture, call.Call)
		err   error // nil makes the client reconnect
		after time.Duration
	}{
		"a shutdown":    {func(f fixture, _ call.Call) { f.Drain.Begin() }, nil, 0},
		"changed rules": {func(f fixture, _ call.Call) { f.ChangeRules() }, nil, 5 * time.Second},
		"a DELETE on another instance": {
			func(f fixture, c call.Call) { _ = f.Another().Adopt(c).Client.Session.End(context.Background()) }, session.ErrUnknown, 5 * time.Second,
		},
	} {
		for _, route := range []string{"docs", layertest.All} {
			layertest.Run(t, name+" on /mcp/"+route, func(t *testing.T) {
				f := setUp(t, "")
				c := f.Unopened(route)
				reply := f.get(t, c)
				layertest.Advance(time.Minute)
				before := len(reply.Events())
				row.end(f, c)
				require.Equal(t, row.err, reply.Wait().Err)
				require.Equal(t, time.Minute+row.after, reply.Took)
				require.Equal(t, row.err == nil, len(reply.Events()) > before, "an event id to reconnect with")
			})
		}
	}
}

func TestChangedCatalogueIsAnnouncedOnce(t *testing.T) {
	for name, row := range map[string]struct {
		route, rule string
		want        []wire.Method
	}{
		"on /mcp":                          {layertest.All, "*/*", []wire.Method{toolsChanged, promptsChanged}},
		"on the upstream's route":          {"wiki", "*/*", []wire.Method{toolsChanged, promptsChanged}},
		"to a caller of tools":             {layertest.All, "wiki/a", []wire.Method{toolsChanged}},
		"not to another upstream's caller": {layertest.All, "docs/*", nil},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, "")
			f.SetCatalogue("wiki", layertest.Offer{Tools: []string{"a"}})
			f.Server("wiki").On(mcptest.Get, func(x *mcptest.Exchange) {
				x.Stream(": open\n\n")
				x.Hang()
			})
			c := f.Unopened(row.route)
			c.Client.Caller = f.Caller("alice", row.rule)
			reply := f.get(t, c)
			f.Another().SetCatalogue("wiki", layertest.Offer{Tools: []string{"a", "b"}, Prompts: []string{"p"}})
			layertest.Advance(fleet.CacheTTL)
			require.Equal(t, row.want, reply.Methods())
			f.SetAdmin("wiki", state.LazyLoading)
			layertest.Advance(time.Minute)
			require.Equal(t, row.want, reply.Methods())
		})
	}
}

func TestAggregateStreamCarriesTheUpstreamsThatWereUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "")
		f.docs.On(mcptest.Get, sending(string(listChanged("prompts").Raw), updated))
		c, other := f.Unopened(layertest.All), f.Another()
		reply := f.get(t, c)
		require.True(t, reply.Begun())
		require.Zero(t, f.docs.Dials())

		other.Sessions.Attach(t.Context(), other.Adopt(c).To(other.Upstream("docs")))
		layertest.Advance(fleet.CacheTTL)
		require.Equal(t, []wire.Method{wire.Updated}, reply.Methods(), "list_changed has to wait for the catalogue")
		require.False(t, f.Status("docs").RelistAt.IsZero())
		require.Zero(t, f.Server("wiki").Dials())
	})
}

func TestOneUpstreamsErrorIsLoggedOnceAndEndsNoOthersStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "heal_sessions: false")
		c := f.Unopened(layertest.All)
		require.NoError(t, f.Sessions.Attach(t.Context(), c.To(f.Upstream("docs"))).Upstream.Session.End(t.Context()))
		f.Store.Stop() // so the upstream session may not be made again
		reply := f.get(t, c)
		layertest.Advance(time.Minute)
		require.Equal(t, 1, strings.Count(f.Log.String(), "missing the upstream's notifications"))
		require.True(t, reply.Running())
	})
}

func TestLegacyStreamListensToAModernUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "")
		const withID = `{"jsonrpc":"2.0","method":"notifications/resources/updated","params":{"uri":"a:b","_meta":{"io.modelcontextprotocol/subscriptionId":0}}}`
		f.docs.On(string(wire.Listen), sending(string(wire.NewNotification(wire.Acknowledged, "{}").Raw), withID))
		c := f.Open(f.Legacy("docs"), upstream.Session{Version: wire.LatestModern})
		reply := f.get(t, c)
		require.True(t, reply.Begun())
		require.Equal(t, updated, string(reply.Sent()[0].Raw))

		c.Client.Session.Note(t.Context(), session.Subscribed([]string{"a:c"}))
		f.Sessions.WakeStream(t.Context(), c)
		synctest.Wait()
		require.Equal(t, `["a:c"]`, f.docs.Requests(string(wire.Listen))[1].Get("params.notifications.resourceSubscriptions").Raw)
	})
}

func TestSubscription(t *testing.T) {
	layertest.Run(t, "watches the URIs that an upstream can, in a session of its own", func(t *testing.T) {
		f := setUp(t, "")
		f.docs.On(mcptest.Get, sending(mcptest.Progress, layertest.Question, updated))
		reply := f.subscribe(t, layertest.All, `{"resourceSubscriptions":["a:b"]}`)
		require.Equal(t, []wire.Method{wire.Acknowledged, wire.Updated}, reply.Methods())
		require.Equal(t, `{"io.modelcontextprotocol/subscriptionId":1}`, reply.Sent()[1].Get("params._meta").Raw)
		require.Equal(t, "a:b", f.docs.Requests("resources/subscribe")[0].Get("params.uri").Str)
		require.True(t, f.docs.Requests(mcptest.Answer)[0].Get("error").Exists(), "a question is declined")

		f.Drain.Begin()
		require.Equal(t, "complete", reply.Result().Get("resultType").Str)
		require.Zero(t, f.Store.Sessions()+f.docs.Sessions())
	})
	layertest.Run(t, "carries only what was asked for and can be watched", func(t *testing.T) {
		f := setUp(t, "")
		f.SetCatalogue("wiki", layertest.Offer{Resources: []string{"other:b"}})
		reply := f.subscribe(t, layertest.All, `{"promptsListChanged":true,"resourceSubscriptions":["other:b"]}`)
		f.SetCatalogue("wiki", layertest.Offer{Tools: []string{"a"}, Prompts: []string{"p"}})
		layertest.Advance(fleet.CacheTTL)
		require.Equal(t, []wire.Method{wire.Acknowledged, promptsChanged}, reply.Methods())
		require.Equal(t, `{"promptsListChanged":true}`, reply.Sent()[0].Get("params.notifications").Raw)
	})
	layertest.Run(t, "is acknowledged after a second without its upstream", func(t *testing.T) {
		f := setUp(t, "")
		f.docs.On("initialize", (*mcptest.Exchange).Hang)
		reply := f.subscribe(t, "docs", `{"toolsListChanged":true}`)
		layertest.Advance(time.Second - time.Millisecond)
		require.Empty(t, reply.Methods())
		layertest.Advance(time.Millisecond)
		require.Equal(t, []wire.Method{wire.Acknowledged}, reply.Methods())
	})
	layertest.Run(t, "is refused", func(t *testing.T) {
		f := setUp(t, "")
		c := layertest.Request(f.Modern("docs"), wire.Listen, "{}")
		require.Equal(t, "HTTP 406", layertest.Serve(t, layertest.JSONOnly(call.HandlerFunc(f.streams.Subscribe)), c).Outcome())
		f.SetAdmin("docs", state.Disabled)
		require.Equal(t, "disabled, executed: no", f.subscribe(t, "docs", "{}").Outcome())
	})
}
