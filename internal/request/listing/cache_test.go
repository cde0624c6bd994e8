package listing_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestCache(t *testing.T) {
	always := func(int) bool { return true }
	layertest.Run(t, "builds once for each change, however many ask", func(t *testing.T) {
		var cache listing.Cache[string, int]
		var builds atomic.Int64
		for version := range 3 {
			got := testkit.Concurrently(20, func() int {
				value, err := cache.Get("key", func(v int) bool { return v == version }, func() (int, int, error) {
					builds.Add(1)
					time.Sleep(time.Second)
					return version, 1, nil
				})
				assert.NoError(t, err)
				return value
			})
			require.Subset(t, []int{version}, got)
		}
		require.EqualValues(t, 3, builds.Load())
	})
	layertest.Run(t, "keeps no failure", func(t *testing.T) {
		var cache listing.Cache[string, int]
		_, err := cache.Get("key", always, func() (int, int, error) { return 0, 0, errors.New("no store") })
		require.EqualError(t, err, "no store")
		value, err := cache.Get("key", always, func() (int, int, error) { return 7, 1, nil })
		require.NoError(t, err)
		require.Equal(t, 7, value)
	})
	layertest.Run(t, "drops what was used longest ago", func(t *testing.T) {
		var cache listing.Cache[rune, int]
		var built []rune
		for _, key := range "abacab" {
			layertest.Advance(time.Second)
			_, err := cache.Get(key, always, func() (int, int, error) {
				built = append(built, key)
				return 0, listing.MaxCachedBytes * 2 / 5, nil
			})
			require.NoError(t, err)
		}
		require.Equal(t, "abcb", string(built))
	})
}

func TestOnlyClientsWithTheSameRulesAndRouteShareAView(t *testing.T) {
	layertest.Run(t, "whatever their names", func(t *testing.T) {
		in := layertest.New(t, "docs")
		view := func(route call.Route, rules ...string) listing.View {
			return listing.ViewOf(call.Client{Route: route, Caller: in.Caller("alice", rules...)})
		}
		require.Equal(t, view(call.Route{}, "docs/*"), listing.ViewOf(call.Client{Caller: in.Caller("bob", "docs/*")}))
		distinct := map[listing.View]bool{
			view(call.Route{}, "docs/*"): true, view(call.Route{}, "!docs/*"): true, view(call.Route{}, "docs/*", "!docs/drop"): true,
			view(call.Route{Upstream: "docs"}, "docs/*"): true, view(call.Route{Only: []string{"docs"}}, "docs/*"): true, view(call.Route{Only: []string{}}, "docs/*"): true,
		}
		require.Len(t, distinct, 6)
	})
}
