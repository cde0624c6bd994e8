package acceptance

import (
	"html"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

// shownVerdict is a verdict as one place shows it.
type shownVerdict struct{ level, summary, action string }

func verdictFromJSON(verdict gjson.Result) shownVerdict {
	return shownVerdict{verdict.Get("level").Str, verdict.Get("summary").Str, verdict.Get("action").Str}
}

// requireMatch returns the groups of a pattern's first match in text.
func (f *fleet) requireMatch(pattern, text string) []string {
	f.t.Helper()
	groups := regexp.MustCompile(pattern).FindStringSubmatch(text)
	require.NotNil(f.t, groups, text)
	return groups
}

var (
	levelOfMark  = map[string]string{"✓": "healthy", "-": "healthy", "–": "healthy", "!": "degraded", "✗": "unhealthy"}
	actionOfVerb = strings.NewReplacer("logs", "view_logs", "status", "configure", "tools", "approve")
)

func (f *fleet) verdictInTerminal() shownVerdict {
	line := f.requireMatch(`(?m)^(\S) docs  (.*?)(?:  → breakwater (\w+) docs)?$`, f.runCommand(0, "status"))
	return shownVerdict{levelOfMark[line[1]], line[2], actionOfVerb.Replace(line[3])}
}

func (f *fleet) verdictInTray() shownVerdict {
	item := f.requireMatch(`(?m)^(\S) docs: (.*?) \| color=#.*\n(?:--[^|]*\| emojize.*\n)?(?:--→ .* param1=(\w+) param2=docs )?`, f.runCommand(0, "status", "--format", "xbar"))
	return shownVerdict{levelOfMark[item[1]], item[2], actionOfVerb.Replace(item[3])}
}

func (f *fleet) verdictOnPage(browser []string) shownVerdict {
	page := testkit.Start(f.t, nil, browser[0], append(browser[1:], "--dump-dom", "--virtual-time-budget=1000", f.b.base+"/ui")...)
	require.Zero(f.t, page.Wait())
	row := f.requireMatch(`<tr [^>]*data-upstream="docs">.*?data-level="(\w+)".*?"summary">(.*?)<.*?"Next step"><div>(?:<[^>]*data-action="(\w+)")?`, page.Output.String())
	return shownVerdict{row[1], html.UnescapeString(row[2]), row[3]}
}

func TestOneVerdictEverywhere(t *testing.T) {
	browser, f := testkit.Browser(t), newFleet(t, failFast, "auto_disable_after: 1m", "failure_threshold: 2")
	requireShownEverywhere := func(want shownVerdict, exitCode int) {
		t.Helper()
		f.advance(propagationTime)
		tool := f.clientAt("/mcp").Call("upstream_servers").Result().Get("structuredContent.upstreams.0.health")
		for place, got := range map[string]shownVerdict{
			"HTTP":         verdictFromJSON(f.healthEntry("docs").Get("health")),
			"the tool":     verdictFromJSON(tool),
			"the terminal": f.verdictInTerminal(),
			"the tray":     f.verdictInTray(),
			"the page":     f.verdictOnPage(browser),
			"--json":       verdictFromJSON(gjson.Get(f.runCommand(exitCode, "status", "docs", "--json", "--check"), "health")),
		} {
			require.Equal(t, want, got, place)
		}
	}
	f.tick(0)
	requireShownEverywhere(shownVerdict{"healthy", "Connected (2 tools)", ""}, 0)
	f.breakUpstream()
	f.tick(30 * time.Second)
	requireShownEverywhere(shownVerdict{"degraded", "Unstable (1 failed check)", "view_logs"}, 1)
	f.client.Call("write")
	f.client.Call("write")
	requireShownEverywhere(shownVerdict{"unhealthy", "Calls are failing (circuit open)", "restart"}, 2)
	for range 7 {
		f.tick(10 * time.Second)
	}
	requireShownEverywhere(shownVerdict{"unhealthy", "Auto-disabled after a lasting outage", "enable"}, 2)
	f.runCommand(0, "enable", "docs")
	f.runCommand(0, "quarantine", "docs")
	requireShownEverywhere(shownVerdict{"healthy", "Quarantined", "approve"}, 0)
	f.upstream.On(mcptest.Everything, mcptest.Status(http.StatusUnauthorized))
	f.runCommand(0, "approve", "docs")
	f.tick(0)
	requireShownEverywhere(shownVerdict{"unhealthy", "Needs sign-in", "login"}, 2)
}
