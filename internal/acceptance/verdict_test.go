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

// shown is a verdict as one place shows it.
type shown struct{ level, summary, action string }

func shownIn(verdict gjson.Result) shown {
	return shown{verdict.Get("level").Str, verdict.Get("summary").Str, verdict.Get("action").Str}
}

func (f *fleet) match(pattern, text string) []string {
	f.t.Helper()
	groups := regexp.MustCompile(pattern).FindStringSubmatch(text)
	require.NotNil(f.t, groups, text)
	return groups
}

var (
	levelOfMark  = map[string]string{"✓": "healthy", "-": "healthy", "–": "healthy", "!": "degraded", "✗": "unhealthy"}
	actionOfVerb = strings.NewReplacer("logs", "view_logs", "status", "configure", "tools", "approve")
)

func (f *fleet) inTerminal() shown {
	line := f.match(`(?m)^(\S) docs  (.*?)(?:  → breakwater (\w+) docs)?$`, f.run(0, "status"))
	return shown{levelOfMark[line[1]], line[2], actionOfVerb.Replace(line[3])}
}

func (f *fleet) inTray() shown {
	item := f.match(`(?m)^(\S) docs: (.*?) \| color=#.*\n(?:--[^|]*\| emojize.*\n)?(?:--→ .* param1=(\w+) param2=docs )?`, f.run(0, "status", "--format", "xbar"))
	return shown{levelOfMark[item[1]], item[2], actionOfVerb.Replace(item[3])}
}

func (f *fleet) onPage(browser []string) shown {
	page := testkit.Start(f.t, nil, browser[0], append(browser[1:], "--dump-dom", "--virtual-time-budget=1000", f.b.base+"/ui")...)
	require.Zero(f.t, page.Wait())
	row := f.match(`<li class="upstream" data-upstream="docs">.*?data-level="(\w+)".*?"summary">(.*?)<.*?</dl>(?:<button [^>]*data-action="(\w+)")?`, page.Output.String())
	return shown{row[1], html.UnescapeString(row[2]), row[3]}
}

func TestOneVerdictEverywhere(t *testing.T) {
	browser, f := testkit.Browser(t), newFleet(t, "auto_disable_after: 1m", "failure_threshold: 2")
	everywhereIs := func(want shown, exitCode int) {
		t.Helper()
		f.pass(everywhere)
		tool := f.at("/mcp").Call("upstream_servers").Result().Get("structuredContent.upstreams.0.health")
		for place, got := range map[string]shown{
			"HTTP": shownIn(f.entry("docs").Get("health")), "the tool": shownIn(tool), "the terminal": f.inTerminal(), "the tray": f.inTray(), "the page": f.onPage(browser),
			"--json": shownIn(gjson.Get(f.run(exitCode, "status", "docs", "--json", "--check"), "health")),
		} {
			require.Equal(t, want, got, place)
		}
	}
	f.tick(0)
	everywhereIs(shown{"healthy", "Connected (2 tools)", ""}, 0)
	f.down()
	f.tick(30 * time.Second)
	everywhereIs(shown{"degraded", "Unstable (1 failed check)", "view_logs"}, 1)
	f.client.Call("write")
	f.client.Call("write")
	everywhereIs(shown{"unhealthy", "Calls are failing (circuit open)", "restart"}, 2)
	for range 7 {
		f.tick(10 * time.Second)
	}
	everywhereIs(shown{"unhealthy", "Auto-disabled after a lasting outage", "enable"}, 2)
	f.run(0, "enable", "docs")
	f.run(0, "quarantine", "docs")
	everywhereIs(shown{"healthy", "Quarantined", "approve"}, 0)
	f.upstream.On(mcptest.Everything, mcptest.Status(http.StatusUnauthorized))
	f.run(0, "approve", "docs")
	f.tick(0)
	everywhereIs(shown{"unhealthy", "Needs sign-in", "login"}, 2)
}
