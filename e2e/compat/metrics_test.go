//go:build compat

package compat

import (
	"regexp"
	"strings"
	"testing"

	"example.com/breakwater/internal/testing/redistest"
)

func TestMetricsAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release, current build) {
		// Every metric that the release's code names has to be in its scrape, or else scrape has to cause more.
		inCode := release.findInLiterals(t, `^breakwater_\w+$`)
		released := scrape(t, release)
		requireFound(t, released, 20, append(inCode.sorted(), "breakwater_calls_total{outcome}", "breakwater_store_up (gauge)")...)
		assertKept(t, "metrics or labels", released, scrape(t, current))
	})
}

var (
	metricType   = regexp.MustCompile(`^# TYPE (\w+) (\w+)`)
	metricSample = regexp.MustCompile(`^(\w+)\{(.*)\}`)
	metricLabel  = regexp.MustCompile(`(\w+)="[^"]*"`)
)

// scrape returns the name and type of each metric, and the names of its labels, after a login and a call.
func scrape(t *testing.T, b build) names {
	t.Helper()
	s := newScenario(t)
	g := b.serve(t, redistest.Real(t), s.config)
	s.writeTokens(g)
	// A call is counted just after its answer, and before the next request on its connection is served.
	g.mcp("/mcp/docs").Call("write").Result()
	g.mcp("/mcp/docs").Call("write").Result()

	metrics := names{}
	for line := range strings.Lines(g.ok("GET /metrics").Body) {
		if declared := metricType.FindStringSubmatch(line); declared != nil {
			metrics.add(declared[1])
			metrics.add(declared[1] + " (" + declared[2] + ")")
		}
		if sample := metricSample.FindStringSubmatch(line); sample != nil {
			for _, label := range metricLabel.FindAllStringSubmatch(sample[2], -1) {
				metrics.add(sample[1] + "{" + label[1] + "}")
			}
		}
	}
	return metrics
}
