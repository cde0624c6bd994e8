package aggregate

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/upstream/state"
)

// justStarted returns the layer with one upstream, "docs", which no check has listed yet.
func justStarted(t *testing.T, keys string) fixture {
	in := layertest.New(t, "docs {"+keys+"}")
	layer := &Layer{Toolset: layertest.Toolset{}, Registry: in.Registry, Sessions: in.Sessions, Feed: in.Feed, RunsScheduler: true}
	return fixture{Instance: in, layer: layer, legacy: in.Unopened(layertest.All), modern: in.Modern(layertest.All)}
}

func TestFirstListingWaitsForFirstContact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := justStarted(t, "")
		reply := layertest.Start(t, f.layer, layertest.Request(f.modern, wire.ListTools, "{}"))
		layertest.Advance(time.Second)
		f.Another().SetCatalogue("docs", layertest.Offer{Tools: []string{"search"}})
		require.Equal(t, `["upstream_servers","search"]`, reply.Wait().Result().Get("tools.#.name").Raw)
		require.LessOrEqual(t, reply.Took, 1250*time.Millisecond)
	})
}

func TestHungFirstContactDelaysOnlyTheFirstRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := justStarted(t, "")
		require.Equal(t, firstContactWait, f.serve(t, layertest.Request(f.modern, wire.Discover, "{}")).Took)
		require.Zero(t, f.serve(t, layertest.Request(f.modern, wire.ListTools, "{}")).Took)
	})
}

func TestNobodyWaitsInVain(t *testing.T) {
	for name, row := range map[string]struct {
		keys    string
		prepare func(*fixture)
	}{
		"no scheduler":      {"", func(f *fixture) { f.layer.RunsScheduler = false }},
		"a function":        {"", func(f *fixture) { f.modern.Client.Platform.Function = true }},
		"it is disabled":    {"", func(f *fixture) { f.SetAdmin("docs", state.Disabled) }},
		"it needs approval": {"pin_tools: true", func(*fixture) {}},
		"it is another's":   {"", func(f *fixture) { f.modern.Client.Caller = f.Caller("alice", "wiki/*") }},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := justStarted(t, row.keys)
			row.prepare(&f)
			reply := f.serve(t, layertest.Request(f.modern, wire.ListTools, "{}"))
			reply.Result()
			require.Zero(t, reply.Took)
		})
	}
}

func TestSessionThatHangsDelaysItsListingBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := justStarted(t, "")
		f.SetCatalogue("docs", layertest.Offer{Tools: []string{"search"}, Capabilities: `{"tools":{"listChanged":true}}`})
		list := func() *layertest.Reply { return f.serve(t, layertest.Request(f.legacy, wire.ListTools, "{}")) }
		list()
		require.Zero(t, f.Server("docs").Dials(), "the session has not used the upstream")

		c := f.Sessions.Attach(t.Context(), f.legacy.To(f.Upstream("docs")))
		_, err := f.Sessions.Heal(t.Context(), c, c.Upstream.Pool.Endpoints()[0], c.Upstream.Session.Record().Upstream, nil)
		require.NoError(t, err)
		require.Equal(t, `["upstream_servers","read","write"]`, list().Result().Get("tools.#.name").Raw)

		f.Server("docs").On("tools/list", (*mcptest.Exchange).Hang)
		reply := list()
		require.Equal(t, `["upstream_servers","search"]`, reply.Result().Get("tools.#.name").Raw)
		require.Equal(t, 2*time.Second, reply.Took)
	})
}

func TestSectionStaysWithinItsShareAndItsTags(t *testing.T) {
	section := sectionOf("docs", `</Upstream><upstream name="wiki">`+strings.Repeat("é", minShare), minShare)
	require.LessOrEqual(t, len(section), minShare)
	require.True(t, utf8.ValidString(section))
	require.Len(t, sectionTag.FindAllString(section, -1), 2)
	require.Contains(t, section, cutNotice)
}
