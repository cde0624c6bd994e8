package acceptance

import (
	"fmt"
	"testing"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
)

// aggregateFleet is a fleet with the upstreams "docs", which is legacy, and "wiki", which is modern. Its client talks to /mcp.
type aggregateFleet struct {
	*fleet
	wiki *mcptest.Server
}

// prepareAggregateFleet returns a fleet that has not been started. more is YAML to append to the config, after the upstreams.
func prepareAggregateFleet(t *testing.T, more string) aggregateFleet {
	t.Helper()
	t.Parallel()
	return prepareSerialAggregateFleet(t, more)
}

// prepareSerialAggregateFleet is like prepareAggregateFleet, but for a test that would starve the others of CPU.
func prepareSerialAggregateFleet(t *testing.T, more string) aggregateFleet {
	t.Helper()
	f := aggregateFleet{prepareSerialFleet(t, redistest.Start), mcptest.NewServer(t)}
	f.upstream.SpeakOnly(mcptest.Legacy)
	f.wiki.SpeakOnly(mcptest.Modern)
	f.writeConfig(fmt.Sprintf("mcpServers:\n  docs: {url: %q}\n  wiki: {url: %q}\n%s", f.upstream.URL, f.wiki.URL, more))
	return f
}

func newAggregateFleet(t *testing.T, more string) aggregateFleet {
	t.Helper()
	return prepareAggregateFleet(t, more).start()
}

// start starts the instances, and lists the upstreams.
func (f aggregateFleet) start() aggregateFleet {
	f.fleet.start()
	f.tick(0)
	f.advance(propagationTime)
	f.client = f.clientAt("/mcp")
	return f
}

const allCapabilities = `"capabilities":{"tools":{},"prompts":{},"resources":{"subscribe":true},"completions":{},"logging":{}}`

// offerAll makes a server offer a prompt, two resources and a template.
func offerAll(server *mcptest.Server, name string) {
	server.On("server/discover", mcptest.Result(`{"supportedVersions":["2026-07-28"],`+allCapabilities+`}`))
	server.On("initialize", func(x *mcptest.Exchange) {
		x.OpenSession()
		x.Result(`{"protocolVersion":"2025-11-25",` + allCapabilities + `}`)
	})
	server.On("prompts/list", mcptest.Result(`{"prompts":[{"name":"greet"}]}`))
	server.On("resources/list", mcptest.Result(`{"resources":[{"uri":"test://`+name+`/one","name":"one"},{"uri":"test://shared","name":"shared"}]}`))
	server.On("resources/templates/list", mcptest.Result(`{"resourceTemplates":[{"uriTemplate":"file:///{dir}/`+name+`","name":"files"}]}`))
	for _, method := range []string{"prompts/get", "resources/read", "completion/complete"} {
		server.On(method, func(x *mcptest.Exchange) {
			x.Result(fmt.Sprintf(`{"by":"%s %s%s"}`, name, x.Get("params.name").Str, x.Get("params.ref.name").Str))
		})
	}
}

// onBothRoutes runs a test twice: with f.client on /mcp/{upstream}, and on /mcp. prefix is what the upstream's tool names begin with there.
func onBothRoutes(t *testing.T, upstream, config string, test func(t *testing.T, f aggregateFleet, prefix string)) {
	t.Helper()
	t.Parallel()
	onBothRoutesWith(t, prepareAggregateFleet, upstream, config, test)
}

func onBothRoutesWith(t *testing.T, prepare func(*testing.T, string) aggregateFleet, upstream, config string, test func(t *testing.T, f aggregateFleet, prefix string)) {
	t.Helper()
	for path, prefix := range map[string]string{"/mcp/" + upstream: "", "/mcp": upstream + "__"} {
		t.Run(path, func(t *testing.T) {
			f := prepare(t, config).start()
			f.client = f.clientAt(path)
			test(t, f, prefix)
		})
	}
}
