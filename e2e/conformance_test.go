//go:build conformance

package e2e

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/lambdatest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
)

// runSuite returns the scenarios that count for a revision, and whether each passed.
func runSuite(t *testing.T, args ...string) map[string]bool {
	t.Helper()
	suite := node(t, "node_modules/.bin/conformance", args...)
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

// scoredScenarios is how many scenarios count for each revision.
var scoredScenarios = map[string]int{mcptest.Legacy: 30, mcptest.Modern: 37}

// requireSuite runs the suite, and checks that exactly the scenarios in excepted fail. excepted gives the reason for each.
func requireSuite(t *testing.T, url, version string, excepted map[string]string) {
	t.Helper()
	results := runSuite(t, "server", "--url", url, "--requirements", version)
	var failed []string
	for scenario, passed := range results {
		if !passed {
			failed = append(failed, scenario)
			t.Logf("%s fails: %s", scenario, cmp.Or(excepted[scenario], "and should not"))
		}
	}
	t.Logf("%d of %d scenarios pass", len(results)-len(failed), len(results))
	require.ElementsMatch(t, slices.Collect(maps.Keys(excepted)), failed)
	require.Len(t, results, scoredScenarios[version])
}

func TestConformanceSuite(t *testing.T) {
	for version := range scoredScenarios {
		t.Run(version, func(t *testing.T) { requireSuite(t, referenceFleet(t, version).base+"/mcp/docs", version, nil) })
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

func TestConformanceOnLambda(t *testing.T) {
	for _, frontEnd := range []lambdatest.FrontEnd{lambdatest.REST, lambdatest.BufferedURL} {
		for version := range scoredScenarios {
			t.Run(frontEnd.Name+"/"+version, func(t *testing.T) {
				address := nettest.Reserve(t)
				startReference(t, address, version == mcptest.Modern)
				frontEndAddress := nettest.Reserve(t)
				d := deploy(t, frontEnd, docsAt("http://"+address), "BREAKWATER_PUBLIC_URL=http://"+frontEndAddress)
				base := frontEnd.OpenAt(t, frontEndAddress, bootstrap.asFunction(t, d.env...), bootstrap.asFunction(t, d.env...))
				requireSuite(t, base+"/mcp/docs", version, ruledOutByLambda(frontEnd, version))
			})
		}
	}
}

// ruledOutByLambda returns the scenarios that Lambda's limits rule out, with the reason for each.
func ruledOutByLambda(frontEnd lambdatest.FrontEnd, version string) map[string]string {
	if frontEnd.Streams || version == mcptest.Modern {
		return nil
	}
	const why = "a legacy server's question would reach the client only once the call that waits for its answer had ended"
	return map[string]string{"tools-call-sampling": why, "tools-call-elicitation": why, "elicitation-sep1034-defaults": why, "elicitation-sep1330-enums": why}
}

func TestConformanceAsAnOAuthClient(t *testing.T) {
	adapter := newProgram("./authclient").path(t)
	gateway := serve(t, redistest.Start(t), "mcpServers:\n", noScheduler, "BREAKWATER_SECRET_KEY="+secret.NewKey())
	suite := node(t, "node_modules/.bin/conformance", "client", "--command", adapter+" "+gateway.base, "--requirements", mcptest.Modern)
	suite.Wait()
	_, summary, _ := strings.Cut(suite.Output.String(), "=== SUITE SUMMARY ===")
	_, unscored, _ := strings.Cut(summary, "Not scored")
	scenarios := 0
	for _, line := range regexp.MustCompile(`(?m)^[✓✗] (auth/\S+): .*$`).FindAllStringSubmatch(summary, -1) {
		if !strings.Contains(unscored, " "+line[1]+" (") {
			require.Regexp(t, `^✓ \S+ [1-9]\d* passed, 0 failed$`, line[0], "it may have no warnings either")
			scenarios++
		}
	}
	require.Equal(t, 25, scenarios)
	require.Contains(t, summary, "✓ auth/client-credentials-basic")
}

func TestConformanceOfAClientThatResumesFinishedCalls(t *testing.T) {
	address := nettest.Reserve(t)
	_, port, _ := strings.Cut(address, ":")
	script := node(t, "resumable.js", port)
	nettest.Await(t, address)
	f := newFleet(t, docsAt("http://"+address+"/mcp"))
	require.NoError(t, mcptest.NewClient(t, "http://"+address+"/run").Post(f.base+"/mcp/docs").Err)
	script.Await("(all worked)")
}
