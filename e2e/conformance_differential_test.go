//go:build conformance

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

// step is one thing that visit.js does at a server.
type step string

const (
	atConnect    step = "connect"
	atList       step = "list"
	atCall       step = "call"
	atSecondCall step = "second call"
)

// visit is where visit.js is to go.
type visit struct {
	URL     string `json:"url"`
	Prefix  string `json:"prefix"`
	Seconds int    `json:"seconds"`
}

// findings are what visit.js has found there.
type findings struct {
	Tools    []string `json:"tools"`
	Results  []string `json:"results"`
	FailedAt step     `json:"failedAt"`
	Error    string   `json:"error"`
}

func visitAll(t *testing.T, sdk string, visits []visit) []findings {
	t.Helper()
	argument, err := json.Marshal(visits)
	require.NoError(t, err)
	script := node(t, "visit.js", sdk, string(argument))
	var found []findings
	require.NoError(t, json.Unmarshal([]byte(script.Await(`found (.+)\n`)), &found))
	require.Len(t, found, len(visits))
	return found
}

// copies are the servers for one odd case. Each route has its own, since many of them change as they are used.
type copies struct{ direct, passthrough, aggregate *mcptest.Server }

func (o oddServer) start(t *testing.T) *mcptest.Server {
	t.Helper()
	server := mcptest.NewServer(t)
	server.SpeakOnly(mcptest.Legacy)
	o.odd(server)
	return server
}

// startOddServers starts the copies of each of oddServers, and a fleet that has checked them.
// The upstream "oneN" is the copy for /mcp/{name}, and "allN" the copy for /mcp.
func startOddServers(t *testing.T) ([]copies, *fleet) {
	t.Helper()
	servers, config := make([]copies, len(oddServers)), "mcpServers:\n"
	for i, o := range oddServers {
		servers[i] = copies{o.start(t), o.start(t), o.start(t)}
		config += fmt.Sprintf("  one%d: {url: %q, %s}\n", i, servers[i].passthrough.URL, o.settings)
		config += fmt.Sprintf("  all%d: {url: %q, %s}\n", i, servers[i].aggregate.URL, o.settings)
	}
	f := newFleet(t, config)
	testkit.Until(t, "every upstream has been checked", func() bool {
		return !strings.Contains(apitest.NewOperator(t, f.base).OK("GET /health").Body, "Not checked yet")
	})
	for i, o := range oddServers {
		if o.settings == frequentChecks {
			testkit.Until(t, "a check has sent ping", func() bool { return servers[i].aggregate.Count("ping") > 0 })
		}
	}
	return servers, f
}

// TestConformanceOfOddServers has the official TypeScript clients use each of oddServers
// directly, on /mcp/{name} and on /mcp, and compares what they find.
func TestConformanceOfOddServers(t *testing.T) {
	for _, sdk := range []string{"v1", "v2"} {
		t.Run(sdk, func(t *testing.T) { compareRoutes(t, sdk) })
	}
}

func compareRoutes(t *testing.T, sdk string) {
	t.Helper()
	servers, f := startOddServers(t)
	var direct, passthrough, aggregate []visit
	for i := range oddServers {
		direct = append(direct, visit{URL: servers[i].direct.URL, Seconds: 5}) // some of these end only by their timeout
		passthrough = append(passthrough, visit{URL: fmt.Sprint(f.base, "/mcp/one", i), Seconds: 20})
		aggregate = append(aggregate, visit{URL: f.base + "/mcp", Prefix: fmt.Sprint("all", i, "__"), Seconds: 20})
	}
	directly, onPassthrough, onAggregate := visitAll(t, sdk, direct), visitAll(t, sdk, passthrough), visitAll(t, sdk, aggregate)
	health := apitest.NewOperator(t, f.base).OK("GET /health")

	for i, o := range oddServers {
		t.Run(o.name, func(t *testing.T) {
			if sdk == "v1" {
				require.Equal(t, o.directlyFails, directly[i].FailedAt, "the server is not what its case says: %s", directly[i].Error)
			}
			requireNoWorse(t, "/mcp/{name}", directly[i], onPassthrough[i], servers[i].passthrough)
			requireNoWorse(t, "/mcp", directly[i], onAggregate[i], servers[i].aggregate)
			require.Equal(t, o.unusable, onAggregate[i].FailedAt != "", onAggregate[i].Error)
			for _, upstream := range []string{"one", "all"} {
				o.requireVerdict(t, health.Get(fmt.Sprintf(`upstreams.#(name=="%s%d").health`, upstream, i)), onAggregate[i])
			}
		})
	}
	t.Logf("of %d servers, %d work directly, %d on /mcp/{name} and %d on /mcp", len(oddServers), working(directly), working(onPassthrough), working(onAggregate))
	require.GreaterOrEqual(t, working(directly), 40)
}

func working(visits []findings) (count int) {
	for _, found := range visits {
		if found.FailedAt == "" {
			count++
		}
	}
	return count
}

// requireNoWorse checks that all that worked directly has worked on a route of the gateway, and that no write ran unseen.
func requireNoWorse(t *testing.T, route string, directly, through findings, server *mcptest.Server) {
	t.Helper()
	why := fmt.Sprintf("on %s, failed at %q: %s", route, through.FailedAt, through.Error)
	require.Subset(t, through.Tools, directly.Tools, why)
	require.GreaterOrEqual(t, len(through.Results), len(directly.Results), why)
	require.Equal(t, directly.Results, through.Results[:len(directly.Results)], why)
	if through.FailedAt == "" {
		require.Equal(t, len(through.Results), server.Count("write"), why)
	}
}

// requireVerdict checks that a verdict agrees with what a client has found.
func (o oddServer) requireVerdict(t *testing.T, verdict gjson.Result, found findings) {
	t.Helper()
	require.Equal(t, found.FailedAt != "", verdict.Get("level").Str == "unhealthy", verdict.Raw)
	require.Equal(t, cmp.Or(o.verdict, fmt.Sprintf("Connected (%d tools)", len(found.Tools))), verdict.Get("summary").Str, verdict.Raw)
}
