//go:build compat

package compat

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// secretKey is the AES-256 key of every gateway in these tests.
const secretKey = "a key of 32 bytes for the tests."

// callers is the part of a config that lets in the caller "ci", and clients without a key.
const callers = "callers: {ci: {key: key-of-ci}, anonymous: {}}\n"

// gateway is a running `breakwater serve`. It has no scheduler, so upstreams get only the requests that a test causes.
type gateway struct {
	t       *testing.T
	build   build
	process *testkit.Process
	url     string
	env     []string
	// client has no URL yet, and no key.
	client *mcptest.Client
}

// serve starts a gateway. The variables in env replace the usual ones.
func (b build) serve(t *testing.T, redis *redistest.Server, config string, env ...string) *gateway {
	t.Helper()
	address := nettest.Reserve(t)
	env = append([]string{
		"BREAKWATER_ADDR=" + address,
		"BREAKWATER_REDIS_URL=" + redis.URL,
		"BREAKWATER_CONFIG=" + config,
		"BREAKWATER_SECRET_KEY=" + base64.StdEncoding.EncodeToString([]byte(secretKey)),
		"BREAKWATER_SCHEDULER=false",
	}, env...)
	process := testkit.Start(t, env, b.program, "serve")
	testkit.Until(t, "the "+b.name+" build listens", func() bool { return process.Exited() || nettest.Accepts(address) })
	require.False(t, process.Exited(), "the %s build did not start", b.name)
	return &gateway{t: t, build: b, process: process, url: "http://" + address, env: env, client: mcptest.NewClient(t)}
}

// serveBoth starts two gateways on one new Redis.
func serveBoth(t *testing.T, first, second build, config string) (*gateway, *gateway) {
	t.Helper()
	redis := redistest.Real(t)
	return first.serve(t, redis, config), second.serve(t, redis, config)
}

// docsConfig returns a config with the one upstream "docs". keys are more of its keys, in YAML.
func docsConfig(upstream *mcptest.Server, keys ...string) string {
	return callers + fmt.Sprintf("mcpServers: {docs: {url: %q, %s}}\n", upstream.URL, strings.Join(keys, ", "))
}

// do makes a request, such as "GET /health".
func (g *gateway) do(request string, body ...string) *mcptest.Reply {
	g.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	reply := g.client.At(g.url+path).Do(method, strings.Join(body, ""))
	require.NoError(g.t, reply.Err, request)
	return reply
}

// ok is do for a request that has to succeed.
func (g *gateway) ok(request string, body ...string) *mcptest.Reply {
	g.t.Helper()
	reply := g.do(request, body...)
	require.Equal(g.t, 2, reply.Status/100, "%s at the %s build: %d %s", request, g.build.name, reply.Status, reply.Body)
	return reply
}

// mcp returns a modern client of a path, which calls as "ci".
func (g *gateway) mcp(path string) *mcptest.Client {
	return g.client.At(g.url+path).With("Authorization", "Bearer key-of-ci")
}

// command runs one of the build's own commands against the gateway, and returns its output.
func (g *gateway) command(args ...string) string {
	g.t.Helper()
	return g.build.mustRun(g.t, nil, slices.Concat(args, []string{"--url", g.url})...)
}

// tick makes the checks that are due.
func (g *gateway) tick() {
	g.t.Helper()
	g.build.mustRun(g.t, g.env, "tick")
}

// health returns the entry of an upstream in /health.
func (g *gateway) health(upstream string) gjson.Result {
	g.t.Helper()
	return g.ok("GET /health").Get(fmt.Sprintf("upstreams.#(name==%q)", upstream))
}

// until waits for a condition that holds once this gateway has read what another has written.
func (g *gateway) until(what string, holds func() bool) {
	g.t.Helper()
	testkit.Until(g.t, "the "+g.build.name+" build "+what, holds)
}

// route is one of the two ways to reach the upstream "docs": its path, and the prefix of the tools' names there.
type route struct{ path, prefix string }

// onBothRoutes runs a test in both directions, on /mcp/docs and on /mcp.
func onBothRoutes(t *testing.T, test func(t *testing.T, writer, reader build, r route)) {
	t.Helper()
	inBothDirections(t, func(t *testing.T, writer, reader build) {
		for name, r := range map[string]route{"one upstream": {"/mcp/docs", ""}, "all upstreams": {"/mcp", "docs__"}} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, writer, reader, r)
			})
		}
	})
}
