package upstreamsession_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/state"
)

// attach returns a legacy call with its session at the named upstream.
func attach(t *testing.T, in *layertest.Instance, c call.Call, name string) call.Call {
	return in.Sessions.Attach(t.Context(), in.Adopt(c).To(in.Upstream(name)))
}

// use attaches a session, and also opens it at the upstream.
func use(t *testing.T, in *layertest.Instance, c call.Call, name string) call.Call {
	c = attach(t, in, c, name)
	_, err := heal(t, in, c)
	require.NoError(t, err)
	return c
}

func TestAttach(t *testing.T) {
	layertest.Run(t, "the client's own session on an upstream's route", func(t *testing.T) {
		in := layertest.New(t, "docs")
		c := in.Unopened("docs")
		require.Same(t, c.Client.Session, attach(t, in, c, "docs").Upstream.Session)
	})
	layertest.Run(t, "a derived session for each client and upstream on /mcp", func(t *testing.T) {
		in := layertest.New(t, "docs", "wiki")
		c := in.Unopened(layertest.All)
		docs := attach(t, in, c, "docs").Upstream.Session
		require.Equal(t, docs.ID(), attach(t, in.Another(), c, "docs").Upstream.Session.ID())
		require.NotEqual(t, docs.ID(), attach(t, in, c, "wiki").Upstream.Session.ID())
		require.NotEqual(t, docs.ID(), attach(t, in, in.Unopened(layertest.All), "docs").Upstream.Session.ID())
		require.Equal(t, layertest.Hello, docs.Record().Params)
		require.Equal(t, []string{"docs", "wiki"}, c.Client.Session.Record().Notes.Upstreams())
		require.Zero(t, in.Server("docs").Dials(), "the upstream hears of it only with the first message")
	})
	layertest.Run(t, "with the client's log level, which is sent once", func(t *testing.T) {
		in := layertest.New(t, "docs")
		c := use(t, in, in.Unopened(layertest.All), "docs")
		c.Client.Session.Note(t.Context(), session.AtLevel("error"))
		attach(t, in, c, "docs")
		attach(t, in, c, "docs")
		require.Equal(t, 1, in.Server("docs").Count("logging/setLevel"))
	})
	for keys, want := range map[string]bool{"heal_sessions: true": false, "heal_sessions: false": true, "on_session_reset: note": true} {
		layertest.Run(t, "after the derived session has expired, with "+keys, func(t *testing.T) {
			in := layertest.New(t, "docs {session_ttl: 1m, "+keys+"}")
			c := use(t, in, in.Unopened(layertest.All), "docs")
			layertest.Advance(time.Minute)
			derived := attach(t, in, c, "docs").Upstream.Session
			require.NoError(t, derived.Check(t.Context()))
			require.Equal(t, want, derived.Record().Notes.ResetIsPending())
		})
	}
}

func TestFunctionOffersNoQuestionsToALegacyUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := layertest.Request(layertest.New(t, "docs").Modern("docs"), wire.CallTool, `{"name":"a",`+layertest.CanAnswer+`}`)
		require.Equal(t, `{"elicitation":{}}`, upstreamsession.Capabilities(c))
		c.Client.Platform.Function = true
		require.Equal(t, `{}`, upstreamsession.Capabilities(c))
	})
}

func TestEnd(t *testing.T) {
	layertest.Run(t, "reaches every upstream that was used, through any instance", func(t *testing.T) {
		in := layertest.New(t, "docs", "wiki", "unopened")
		c := in.Unopened(layertest.All)
		use(t, in, c, "docs")
		use(t, in, c, "wiki")
		attach(t, in, c, "unopened")
		other := in.Another()
		require.NoError(t, other.Sessions.End(t.Context(), other.Adopt(c)))
		require.Zero(t, in.Store.Sessions())
		require.Zero(t, in.Server("docs").Sessions()+in.Server("wiki").Sessions())
		require.Zero(t, in.Server("unopened").Dials())
	})
	layertest.Run(t, "for an operator too", func(t *testing.T) {
		in := layertest.New(t, "docs")
		ref := session.Ref{ID: in.Connected("docs").Client.Session.ID(), Caller: "alice", Upstream: "docs"}
		require.NoError(t, in.Sessions.EndForOperator(t.Context(), ref))
		require.Zero(t, in.Store.Sessions()+in.Server("docs").Sessions())
	})
	layertest.Run(t, "does not contact a disabled upstream", func(t *testing.T) {
		in := layertest.New(t, "docs")
		c := in.Connected("docs")
		in.SetAdmin("docs", state.Disabled)
		require.NoError(t, in.Sessions.End(t.Context(), c))
		require.Zero(t, in.Store.Sessions()+in.Server("docs").Count(mcptest.Delete))
	})
	layertest.Run(t, "waits half a second for a silent upstream", func(t *testing.T) {
		in := layertest.New(t, "docs")
		in.Server("docs").On(mcptest.Delete, (*mcptest.Exchange).Hang)
		began := time.Now()
		require.NoError(t, in.Sessions.End(t.Context(), in.Connected("docs")))
		require.Equal(t, 500*time.Millisecond, time.Since(began))
	})
	layertest.Run(t, "leaves the upstream's session without the store", func(t *testing.T) {
		in := layertest.New(t, "docs")
		c := in.Connected("docs")
		in.Store.Stop()
		require.ErrorIs(t, in.Sessions.End(t.Context(), c), fleet.ErrStoreUnavailable)
		require.Equal(t, 1, in.Server("docs").Sessions())
	})
}

func TestBroadcastReachesOnlyOpenSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "docs", "wiki")
		c := in.Unopened(layertest.All)
		use(t, in, c, "docs")
		attach(t, in, c, "wiki")
		in.Sessions.Broadcast(t.Context(), layertest.Notification(c, wire.RootsChanged, ""))
		require.Equal(t, 1, in.Server("docs").Count(string(wire.RootsChanged)))
		require.Zero(t, in.Server("wiki").Dials())
	})
}

func frame(id, data string) upstream.Frame {
	return upstream.Frame{Event: sse.Event{ID: id, Data: []byte(data)}, Message: wire.Inspect([]byte(data))}
}

func TestEventIDsSayWhereToResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "docs")
		position := func(c call.Call) upstreamsession.Position {
			event := in.Sessions.ForClient(t.Context(), c, "G", frame("e.1", mcptest.Progress))
			return upstreamsession.PositionOf(layertest.WithHeader(c, "Last-Event-ID", event.ID))
		}
		own, all := attach(t, in, in.Unopened("docs"), "docs"), attach(t, in, in.Unopened(layertest.All), "docs")
		want := upstreamsession.Position{Tag: upstreamsession.Tag{Generation: "G"}, LastHeard: time.Now().Unix(), Event: "e.1"}
		require.Equal(t, want, position(own))
		want.Request = "1"
		require.Equal(t, want, position(layertest.Tool(own, "a")))
		want.Upstream = "docs"
		require.Equal(t, want, position(layertest.Tool(all, "a")))

		own.Client.Batched = true
		require.Zero(t, position(layertest.Tool(own, "a")), "a batch cannot be resumed")
		require.Zero(t, position(all), "nor can the merged GET stream of /mcp")
		require.Zero(t, position(layertest.Tool(in.Sessions.AttachShared(t.Context(), in.Modern("docs"), "{}"), "a")), "nor a modern request")
	})
}

func TestQuestionIsOpenUntilTheUpstreamWithdrawsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "docs")
		c := layertest.Tool(attach(t, in, in.Unopened(layertest.All), "docs"), "a")
		open := func() bool { return c.Upstream.Session.Record().Notes.AwaitsAnswer("G", "1", time.Now()) }

		question := wire.Inspect(in.Sessions.ForClient(t.Context(), c, "G", frame("", layertest.Question)).Data)
		require.Equal(t, upstreamsession.Tag{Upstream: "docs", Generation: "G"}.QuestionID("7"), question.ID)
		require.True(t, open())

		withdrawal := wire.Inspect(in.Sessions.ForClient(t.Context(), c, "G", frame("", string(wire.NewCancellation("7", "").Raw))).Data)
		require.Equal(t, question.ID, withdrawal.CancelledID())
		require.False(t, open())
	})
}

func TestFirstCallWaitsASecondForTheClientsStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "docs")
		c := layertest.Tool(in.Connected("docs"), "a")
		current := c.Upstream.Session.Record().Upstream
		require.False(t, upstreamsession.AwaitsStream(c, current), "the client has never had a stream")

		upstreamsession.NoteStream(t.Context(), c.Client.Session, session.Listening())
		require.True(t, upstreamsession.AwaitsStream(c, current))
		require.False(t, upstreamsession.AwaitsStream(layertest.Request(c, wire.ListTools, ""), current), "a listing asks no questions")
		began := time.Now()
		in.Sessions.AwaitStream(t.Context(), c, current)
		require.Equal(t, time.Second, time.Since(began))
		require.False(t, upstreamsession.AwaitsStream(c, current), "the next call does not wait")
	})
}

func TestQuestionsOnASharedSessionsStreamAreDeclined(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "docs")
		c, docs, closed := in.Connected("docs"), in.Server("docs"), make(chan time.Time, 1)
		docs.On(mcptest.Get, layertest.InTurn(func(x *mcptest.Exchange) {
			x.Event("", layertest.Question)
			<-x.R.Context().Done()
			closed <- time.Now()
		}, mcptest.Status(http.StatusMethodNotAllowed)))
		decline := func() (release func()) {
			ready, release := in.Listeners.Listen(c, c.Upstream.Pool.Endpoints()[0], c.Upstream.Session.Record().Upstream.Generation)
			<-ready
			return release
		}
		first, second := decline(), decline()
		first()
		layertest.Advance(time.Minute)
		require.Equal(t, 1, docs.Count(mcptest.Get), "the calls share one stream")
		require.Equal(t, `[7,-32603]`, docs.Requests(mcptest.Answer)[0].Get("[id,error.code]").Raw)

		released := time.Now()
		second()
		require.Equal(t, 4*time.Second, (<-closed).Sub(released))
	})
}
