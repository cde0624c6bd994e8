package liveness_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/liveness"
)

const timeout = 10 * time.Second

// setUp returns a server, and the probe that follows a failed call in a session with it.
func setUp(t *testing.T) (*layertest.Server, liveness.Probe) {
	in := layertest.New(t, "docs")
	client := in.Legacy("docs").Upstream.Client()
	handshake, err := client.Initialize(t.Context(), layertest.Hello)
	require.NoError(t, err)
	return in.Server("docs"), liveness.Probe{Client: client, Session: handshake.Session, Version: handshake.Version, Timeout: timeout}
}

func TestWhatAProbeFinds(t *testing.T) {
	hang, succeed := (*mcptest.Exchange).Hang, (*mcptest.Exchange).Succeed
	noSuchMethod := func(x *mcptest.Exchange) { x.Respond(200, x.ErrorMessage(-32601, "no such method")) }
	for name, c := range map[string]struct {
		ping   func(*mcptest.Exchange)
		adjust func(*liveness.Probe)
		want   liveness.Result
		sent   []string
	}{
		"an answer":               {succeed, nil, liveness.Alive, []string{"ping"}},
		"an error is an answer":   {noSuchMethod, nil, liveness.Alive, []string{"ping"}},
		"500 in every session":    {mcptest.Status(500), nil, liveness.Down, []string{"ping", "initialize", "notifications/initialized", "ping", "DELETE"}},
		"only one session hangs":  {layertest.InTurn(hang, succeed), nil, liveness.Alive, []string{"ping", "initialize", "notifications/initialized", "ping", "DELETE"}},
		"a server without ping":   {hang, func(p *liveness.Probe) { p.NoPing = true }, liveness.Alive, []string{"tools/list"}},
		"a server of one session": {mcptest.Status(500), func(p *liveness.Probe) { p.OneSession = true }, liveness.Down, []string{"ping"}},
		"a modern server":         {hang, func(p *liveness.Probe) { p.Session = upstream.Session{Version: wire.LatestModern} }, liveness.Alive, []string{"server/discover"}},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			server, probe := setUp(t)
			server.On("ping", c.ping)
			if c.adjust != nil {
				c.adjust(&probe)
			}
			before := len(server.Names())
			require.Equal(t, c.want, new(liveness.Prober).Since(t.Context(), time.Now(), time.Now, probe))
			require.Equal(t, c.sent, server.Names()[before:])
		})
	}
}

func TestProbesAreShared(t *testing.T) {
	layertest.Run(t, "by calls that fail together, but not by a later one", func(t *testing.T) {
		server, probe := setUp(t)
		var prober liveness.Prober
		ask := func() liveness.Result { return prober.Since(t.Context(), time.Now(), time.Now, probe) }
		require.NotContains(t, testkit.Concurrently(100, ask), liveness.Down)
		require.Equal(t, 1, server.Count("ping"))
		server.Stop()
		layertest.Advance(time.Millisecond)
		require.Equal(t, liveness.Down, ask())
	})
	layertest.Run(t, "by all calls that fail while a server hangs", func(t *testing.T) {
		server, probe := setUp(t)
		server.On("ping", (*mcptest.Exchange).Hang)
		var prober liveness.Prober
		ask := func() liveness.Result { return prober.Since(t.Context(), time.Now(), time.Now, probe) }
		began, first := time.Now(), testkit.Go(ask)
		layertest.Advance(timeout / 2)
		require.Equal(t, liveness.Down, ask())
		require.Equal(t, liveness.Down, <-first)
		require.Equal(t, timeout, time.Since(began))
	})
}
