//go:build conformance

package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/testkit"
)

// node runs a script from testdata/node, where `make conformance` has installed the packages.
func node(t *testing.T, script string, args ...string) *testkit.Process {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("testdata/node", script))
	require.NoError(t, err)
	return testkit.Start(t, []string{"NO_COLOR=1"}, "node", append([]string{path}, args...)...)
}

// runSuite returns the scenarios that count for a revision, and whether each passed.
func runSuite(t *testing.T, url, version string) map[string]bool {
	t.Helper()
	suite := node(t, "node_modules/.bin/conformance", "server", "--url", url, "--requirements", version)
	suite.Wait()
	_, summary, _ := strings.Cut(suite.Output.String(), "=== SUMMARY ===")
	passed := map[string]bool{}
	for _, line := range regexp.MustCompile(`(?m)^([✓✗]) (\S+): \d+ passed`).FindAllStringSubmatch(summary, -1) {
		passed[line[2]] = line[1] == "✓"
	}
	_, unscored, _ := strings.Cut(summary, "Not scored")
	for _, line := range regexp.MustCompile(`(?m)^ +[✓✗] (\S+) \(`).FindAllStringSubmatch(unscored, -1) {
		delete(passed, line[1])
	}
	return passed
}

func referenceFleet(t *testing.T, version string) *fleet {
	t.Helper()
	address := nettest.Reserve(t)
	startReference(t, address, version == mcptest.Modern)
	return newFleet(t, docsAt("http://"+address))
}

func TestConformanceSuite(t *testing.T) {
	for version, scored := range map[string]int{mcptest.Legacy: 30, mcptest.Modern: 37} {
		t.Run(version, func(t *testing.T) {
			results := runSuite(t, referenceFleet(t, version).base+"/mcp/docs", version)
			var failed []string
			for scenario, passed := range results {
				if !passed {
					failed = append(failed, scenario)
				}
			}
			t.Logf("%d of %d scenarios pass", len(results)-len(failed), len(results))
			require.Empty(t, failed)
			require.Len(t, results, scored)
		})
	}
}

func TestConformanceOfTypeScriptClients(t *testing.T) {
	for _, c := range []struct{ sdk, version string }{{"v1", mcptest.Legacy}, {"v2", mcptest.Legacy}, {"v2", mcptest.Modern}} {
		t.Run(c.sdk+"/"+c.version, func(t *testing.T) {
			client := node(t, "client.js", c.sdk, referenceFleet(t, c.version).base+"/mcp/docs", c.version)
			require.Zero(t, client.Wait())
			require.Contains(t, client.Output.String(), "all worked")
		})
	}
}
