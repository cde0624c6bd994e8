package registry

import (
	"encoding/json"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/upstream/state"
)

// newRegistry returns a registry that has neither a store nor a network.
func newRegistry() *Registry { return New(Options{Now: time.Now, Log: slog.New(slog.DiscardHandler)}) }

// applyDocs gives the file one upstream, "docs", and returns it.
func applyDocs(t *testing.T, r *Registry, keys string) *Upstream {
	t.Helper()
	cfg, err := config.Source("mcpServers: {docs: {" + keys + "}}").Load()
	require.NoError(t, err)
	r.Apply(cfg)
	return r.Find("docs")
}

// addDocs acts as if the store had returned this definition of "docs".
func addDocs(t *testing.T, r *Registry, definition string) *Upstream {
	t.Helper()
	require.True(t, json.Valid([]byte(definition)))
	r.added = map[string]*Added{"docs": r.Decode("docs", definition)}
	r.rebuild(r.Snapshot().byName)
	return r.Find("docs")
}

const docsURL = "url: 'https://docs.test'"

func TestBlockedAndReachableNeverGuess(t *testing.T) {
	for _, mode := range []string{"active", "lazy_loading", "quarantined"} {
		u := applyDocs(t, newRegistry(), docsURL+", startup_mode: "+mode)
		require.ErrorIs(t, u.Blocked(), fleet.ErrStoreUnavailable, mode)
		require.False(t, u.Reachable(), mode)
	}
	u := applyDocs(t, newRegistry(), docsURL+", startup_mode: disabled")
	require.Equal(t, BlockedError(reason.Disabled), u.Blocked(), "nothing in the store can enable it")
}

func TestBlockedAndReachableFollowTheStatus(t *testing.T) {
	r := newRegistry()
	u := applyDocs(t, r, docsURL)
	u.Tracker.Learn(state.Status{Admin: state.Admin{State: state.Quarantined}}, time.Now())
	require.Equal(t, BlockedError(reason.Quarantined), u.Blocked())
	require.False(t, u.Reachable())

	u.Tracker.Learn(state.Status{}, time.Now())
	require.True(t, u.Reachable())
	u.Pool.Endpoints()[0].Breaker.Learn(breaker.Circuit{State: breaker.Open, RetryAt: time.Now().Add(time.Hour)}, time.Now())
	require.NoError(t, u.Blocked())
	require.False(t, u.Reachable())

	require.Equal(t, BlockedError(reason.Misconfigured), applyDocs(t, r, docsURL+", ca: missing.pem").Blocked())
}

// kept names what two versions of an upstream share.
func kept(before, after *Upstream) (names []string) {
	for name, same := range map[string]bool{
		"upstream":   before == after,
		"status":     before.Tracker == after.Tracker,
		"catalogue":  before.Catalogue == after.Catalogue,
		"circuit":    before.Pool.Endpoints()[0].Breaker == after.Pool.Endpoints()[0].Breaker,
		"transport":  before.Pool.Endpoints()[0].Transport == after.Pool.Endpoints()[0].Transport,
		"credential": before.Credentials == after.Credentials,
	} {
		if same {
			names = append(names, name)
		}
	}
	return names
}

func TestWhatAChangeOfTheFileKeeps(t *testing.T) {
	for keys, want := range map[string][]string{
		docsURL:                                  {"upstream", "status", "catalogue", "circuit", "transport", "credential"},
		docsURL + ", call_timeout: 1s":           {"status", "catalogue", "circuit", "transport", "credential"},
		docsURL + ", headers: {A: b}":            {"status", "catalogue", "circuit"},
		docsURL + ", proxy: 'http://proxy.test'": {"status", "catalogue", "circuit"},
		"url: 'https://docs.test/other'":         nil,
	} {
		r := newRegistry()
		require.ElementsMatch(t, want, kept(applyDocs(t, r, docsURL), applyDocs(t, r, keys)), keys)
	}
}

func TestWhatAChangeOfADefinitionKeeps(t *testing.T) {
	const url = `{"url":"https://docs.test"`
	for member, want := range map[string][]string{
		`"call_timeout":"1s"`:         {"status", "catalogue", "circuit", "transport", "credential"},
		`"headers":{"A":"b"}`:         {"status", "catalogue", "circuit"},
		`"proxy":"http://proxy.test"`: nil,
		`"headers":{"Host":"b.test"}`: nil,
	} {
		r := newRegistry()
		require.ElementsMatch(t, want, kept(addDocs(t, r, url+"}"), addDocs(t, r, url+","+member+"}")), member)
	}
}

func TestFileShadowsAnAddedUpstreamUntilItDropsTheName(t *testing.T) {
	r := newRegistry()
	addDocs(t, r, `{"url":"https://added.test"}`)
	require.Equal(t, "https://docs.test", applyDocs(t, r, docsURL).URL)
	require.True(t, r.Shadowed("docs"))
	require.True(t, r.Apply(config.Config{}))
	require.Equal(t, "https://added.test", r.Find("docs").URL)
	require.False(t, r.Apply(config.Config{}))
}
