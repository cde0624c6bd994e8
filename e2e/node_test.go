//go:build conformance || chaos

package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/testkit"
)

var skewed = newProgram("./skewed")

// node runs a script from testdata/node, where the Makefile has installed the packages.
func node(t *testing.T, script string, args ...string) *testkit.Process {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("testdata/node", script))
	require.NoError(t, err)
	return testkit.Start(t, []string{"NO_COLOR=1"}, "node", append([]string{path}, args...)...)
}
