package upstreamsession_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream"
)

func heal(t *testing.T, in *layertest.Instance, c call.Call) (session.UpstreamSession, error) {
	return in.Sessions.Heal(t.Context(), c, c.Upstream.Pool.Endpoints()[0], c.Upstream.Session.Record().Upstream, nil)
}

// lost returns a call whose session has a log level and a subscription, and which the upstream "docs" has forgotten.
func lost(t *testing.T, keys string) (*layertest.Instance, call.Call) {
	in := layertest.New(t, "docs {"+keys+"}")
	c := in.Sessions.Attach(t.Context(), in.Open(in.Legacy("docs"), upstream.Session{ID: "forgotten", Version: mcptest.Legacy}))
	c.Upstream.Session.Note(t.Context(), session.AtLevel("error"))
	c.Upstream.Session.Note(t.Context(), session.Subscribed([]string{"a:b"}))
	return in, c
}

func TestHealRepeatsTheHandshakeAndTheSettings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, c := lost(t, "")
		before, other := c.Upstream.Session.Record().Upstream, in.Another()
		elsewhere := attach(t, other, c, "docs")
		healed, err := heal(t, in, c)
		require.NoError(t, err)
		require.NotEqual(t, before.Generation, healed.Generation)

		docs := in.Server("docs")
		require.Equal(t, []string{"initialize", "notifications/initialized", "logging/setLevel", "resources/subscribe"}, docs.Names())
		require.Equal(t, layertest.Hello, docs.All()[0].Get("params").Raw)
		require.Equal(t, `{"level":"error"}`, docs.All()[2].Get("params").Raw)
		require.Equal(t, `{"uri":"a:b"}`, docs.All()[3].Get("params").Raw)
		require.Equal(t, string(healed.ID), docs.All()[3].Session)

		current, same, err := upstreamsession.Current(t.Context(), elsewhere, healed.Generation)
		require.NoError(t, err)
		require.True(t, same, "an instance that had cached the lost session reads it again")
		require.Equal(t, healed, current)
	})
}

func TestOneInstanceHealsWhileTheOthersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, c := lost(t, "")
		in.Server("docs").On("initialize", func(x *mcptest.Exchange) {
			time.Sleep(20 * time.Second) // longer than an unrenewed lease
			x.Succeed()
		})
		var results []<-chan session.UpstreamSession
		for _, c := range []call.Call{c, c, attach(t, in.Another(), c, "docs")} {
			results = append(results, testkit.Go(func() session.UpstreamSession {
				healed, _ := heal(t, in, c)
				return healed
			}))
		}
		for _, result := range results {
			healed := <-result
			require.Equal(t, in.Server("docs").Requests("notifications/initialized")[0].Session, string(healed.ID))
		}
		require.Equal(t, 1, in.Server("docs").Count("initialize"))
	})
}

func TestHowHealingEnds(t *testing.T) {
	const healed, kept, ended = "healed", "kept, to be healed by a later call", "ended"
	type script = func(*mcptest.Exchange)
	refuse := func(x *mcptest.Exchange) { x.Respond(http.StatusOK, x.ErrorMessage(-32602, "no")) }
	broken := mcptest.Status(http.StatusInternalServerError)
	for name, row := range map[string]struct {
		keys    string
		scripts map[string]script
		want    string
	}{
		"a subscription is refused":    {"", map[string]script{"resources/subscribe": refuse}, healed},
		"a subscription keeps failing": {"", map[string]script{"resources/subscribe": broken}, healed},
		"the new session is broken":    {"", map[string]script{"resources/subscribe": broken, "ping": broken, "tools/list": broken}, kept},
		"only ping is broken":          {"", map[string]script{"resources/subscribe": broken, "ping": broken}, healed},
		"the handshake fails":          {"", map[string]script{"initialize": broken}, kept},
		"the handshake hangs":          {"", map[string]script{"initialize": (*mcptest.Exchange).Hang}, kept},
		"the handshake is refused":     {"", map[string]script{"initialize": refuse}, ended},
		"healing is off":               {"heal_sessions: false", nil, ended},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			in, c := lost(t, row.keys)
			for method, script := range row.scripts {
				in.Server("docs").On(method, script)
			}
			current, err := heal(t, in, c)
			require.Equal(t, row.want == healed, current.ID != "forgotten")
			require.Equal(t, row.want == healed, in.Server("docs").Sessions() == 1, "no half-open session is left at the upstream")
			require.Equal(t, row.want == ended, in.Store.Sessions() == 0)
			switch row.want {
			case healed:
				require.NoError(t, err)
				require.Contains(t, in.Log.String(), "lacks a setting")
			case kept:
				require.False(t, upstream.AsError(err).MayHaveRun(), "the client's own message was never sent")
			case ended:
				require.ErrorIs(t, err, session.ErrUnknown)
			}
		})
	}
}

func TestHealAlsoWorks(t *testing.T) {
	layertest.Run(t, "without the store", func(t *testing.T) {
		in, c := lost(t, "")
		in.Store.Stop()
		healed, err := heal(t, in, c)
		require.NoError(t, err)
		in.Store.Start()
		require.NoError(t, c.Upstream.Session.Reload(t.Context()))
		require.Equal(t, healed, in.Another().Adopt(c).Client.Session.Record().Upstream, "the instances agree again afterwards")
	})
	layertest.Run(t, "on an upstream that has become modern", func(t *testing.T) {
		in, c := lost(t, "")
		in.Server("docs").SpeakOnly(mcptest.Modern)
		healed, err := heal(t, in, c)
		require.NoError(t, err)
		require.Equal(t, upstream.Session{Version: mcptest.Modern}, healed.Session)
	})
	layertest.Run(t, "to open a first session while healing is off", func(t *testing.T) {
		in := layertest.New(t, "docs {heal_sessions: false}")
		use(t, in, in.Unopened("docs"), "docs")
		require.Equal(t, 1, in.Server("docs").Sessions())
	})
}
