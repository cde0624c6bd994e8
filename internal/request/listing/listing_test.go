package listing_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/state"
)

func names(sources []listing.Source, err error) string {
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, source := range sources {
		all = append(all, source.Upstream.Name)
	}
	return strings.Join(all, " ")
}

func TestWhichUpstreamsAreListed(t *testing.T) {
	for name, row := range map[string]struct {
		route            call.Route
		rules            string
		kind             catalogue.Kind
		listed, unlisted string
	}{
		"on /mcp":                    {call.Route{}, "*/*", catalogue.Tools, "active down lazy", "disabled quarantined"},
		"narrowed by the URL":        {call.Route{Only: []string{"lazy", "disabled"}}, "*/*", catalogue.Tools, "lazy", "disabled"},
		"narrowed by the rules":      {call.Route{}, "active/a down/*", catalogue.Tools, "active down", ""},
		"prompts need every tool":    {call.Route{}, "active/a down/*", catalogue.Prompts, "down", ""},
		"on an upstream's own route": {call.Route{Upstream: "lazy"}, "*/*", catalogue.Tools, "lazy", ""},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			in := layertest.New(t, "lazy {startup_mode: lazy_loading}", "active", "down", "disabled {startup_mode: disabled}", "quarantined {startup_mode: quarantined}")
			in.SetAdmin("down", state.AutoDisabled)
			client := call.Client{Caller: in.Caller("alice", strings.Fields(row.rules)...), Route: row.route}
			require.Equal(t, row.listed, names(listing.Sources(t.Context(), in.Registry, client, row.kind)))
			require.Equal(t, row.unlisted, names(listing.Unlisted(t.Context(), in.Registry, client, row.kind)))
		})
	}
}

func TestEachCatalogueIsLoadedOnceAndNeverGuessed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upstreams := strings.Fields("a b c d e f g h i")
		in := layertest.New(t, upstreams...)
		for _, name := range upstreams {
			in.SetCatalogue(name, layertest.Offer{Tools: []string{"of-" + name}})
		}
		client, cold := in.Modern(layertest.All).Client, in.Another()
		load := func() {
			sources, err := listing.Sources(t.Context(), in.Registry, client, catalogue.Tools)
			require.NoError(t, err)
			for i, name := range upstreams {
				require.NotEmpty(t, sources[i].Catalogue.Find(catalogue.Tools, "of-"+name))
			}
		}
		require.Equal(t, len(upstreams), in.Store.RoundTrips(load))
		in.Store.Stop()
		require.Zero(t, in.Store.RoundTrips(load))

		for lacks, other := range map[string]*layertest.Instance{"the catalogues": cold, "the statuses": in.Another()} {
			_, err := listing.Sources(t.Context(), other.Registry, client, catalogue.Tools)
			require.ErrorIs(t, err, fleet.ErrStoreUnavailable, "an instance that lacks %s", lacks)
		}
	})
}

func TestOwnerOfAURI(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "first", "second")
		in.SetCatalogue("first", layertest.Offer{Resources: []string{"file:///both"}, Templates: []string{"db://{table}", "log://all/{+path}"}})
		in.SetCatalogue("second", layertest.Offer{
			Resources: []string{"file:///both", "db://users", "https://second.test/a"}, Templates: []string{"db://{table}", "log://all/errors/{day}"},
		})
		sources, err := listing.Sources(t.Context(), in.Registry, in.Modern(layertest.All).Client, catalogue.Resources)
		require.NoError(t, err)
		for uri, want := range map[string]string{
			"file:///both":          "first",  // both list it
			"db://users":            "second", // a listing beats a template
			"db://orders":           "first",  // both have the template
			"log://all/errors/1":    "second", // the closer template
			"https://second.test/b": "second", // the only one with that host
			"file:///other":         "",       // equally good guesses
			"other:":                "",
		} {
			owner, _ := listing.Owner(sources, uri)
			assert.Same(t, in.Registry.Find(want), owner.Upstream, uri)
		}
	})
}

func TestEntryOf(t *testing.T) {
	for _, row := range []struct {
		method       wire.Method
		params, want string
	}{
		{wire.CallTool, `{"name":"a"}`, "tools a"},
		{wire.GetPrompt, `{"name":"a"}`, "prompts a"},
		{wire.ReadResource, `{"uri":"a:b"}`, "resources a:b"},
		{wire.Subscribe, `{"uri":"a:b"}`, "resources a:b"},
		{wire.Unsubscribe, `{"uri":"a:b"}`, "resources a:b"},
		{wire.Complete, `{"ref":{"type":"ref/prompt","name":"a"}}`, "prompts a"},
		{wire.Complete, `{"ref":{"type":"ref/resource","uri":"a:b"}}`, "resources a:b"},
		{wire.ListTools, `{"name":"a"}`, " "},
	} {
		kind, name := listing.EntryOf(layertest.Request(call.Call{}, row.method, row.params).Message)
		assert.Equal(t, row.want, fmt.Sprintf("%s %s", kind, name), row.method)
	}
}

func TestListChangedIsKeptFromClientsThatListFromTheCatalogue(t *testing.T) {
	const tools, prompts = "notifications/tools/list_changed", "notifications/prompts/list_changed"
	for name, row := range map[string]struct {
		route, keys        string
		method             wire.Method
		intercepted, again bool
	}{
		"on /mcp":              {layertest.All, "", prompts, true, true},
		"on its own route":     {"docs", "", tools, false, true},
		"pinned tools":         {"docs", "pin_tools: true", tools, true, true},
		"prompts are unpinned": {"docs", "pin_tools: true", prompts, false, true},
		"another notification": {layertest.All, "", wire.Updated, false, false},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			in := layertest.New(t, "docs {"+row.keys+"}")
			require.Equal(t, row.intercepted, listing.InterceptChange(t.Context(), in.Modern(row.route).To(in.Upstream("docs")), wire.NewNotification(row.method, "")))
			require.Equal(t, row.again, !in.Status("docs").RelistAt.IsZero(), "the upstream is to be listed again")
		})
	}
}
