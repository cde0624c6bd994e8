//go:build compat

package compat

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// names is a set of names of one kind, such as the flags of a build.
type names map[string]bool

func (n names) add(name string) { n[name] = true }

func (n names) sorted() []string { return slices.Sorted(maps.Keys(n)) }

// without returns, in order, the names that other lacks.
func (n names) without(other names) []string {
	return slices.DeleteFunc(n.sorted(), func(name string) bool { return other[name] })
}

// requireFound guards against a search that finds little or nothing in a release, and so could never fail.
func requireFound(t *testing.T, released names, atLeast int, examples ...string) {
	t.Helper()
	t.Logf("found %d in the release", len(released))
	require.GreaterOrEqual(t, len(released), atLeast, "too few were found in the release: %q", released.sorted())
	for _, example := range examples {
		require.True(t, released[example], "%q was not found in the release, which has %q", example, released.sorted())
	}
}

// assertKept fails the test with a list of the released names that the current build lacks.
func assertKept(t *testing.T, kind string, released, current names) {
	t.Helper()
	if gone := released.without(current); len(gone) > 0 {
		t.Errorf("released %s have gone:\n  %s", kind, strings.Join(gone, "\n  "))
	}
}
