package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestAnotherSchedulerTakesOverMidCheck(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis, upstream := redistest.Start(t), mcptest.NewServer(t)
			config := fmt.Sprintf("mcpServers: {docs: {url: %q, health_check_interval: 200ms, probe_timeout: 0}}", upstream.URL)
			var pings atomic.Int64
			midCheck, release := make(chan struct{}), make(chan struct{})
			upstream.On("ping", func(x *mcptest.Exchange) {
				if pings.Add(1) > 1 {
					x.Succeed()
					return
				}
				close(midCheck)
				x.Await(release)
				mcptest.Status(http.StatusForbidden)(x)
			})
			first := serve(t, redis, config)
			testkit.Receive(t, midCheck)
			first.Signal(signal)
			second := serve(t, redis, config)
			testkit.Until(t, "the second scheduler has taken over", func() bool { return pings.Load() > 2 })

			close(release)
			if signal == syscall.SIGSTOP {
				first.Signal(syscall.SIGCONT)
				apitest.NewOperator(t, first.base).OK("GET /health")
				first.Signal(syscall.SIGTERM)
				require.Zero(t, first.Wait())
			}
			operator := apitest.NewOperator(t, second.base)
			require.JSONEq(t, `["ready"]`, operator.OK("GET /admin/events").Get("events.#.to").Raw)
			require.Empty(t, operator.OK("GET /admin/upstreams/docs/errors").Get("events").Array())
		})
	}
}

func TestChecksKnowTheReferenceServersEra(t *testing.T) {
	t.Parallel()
	legacy, modern := nettest.Reserve(t), nettest.Reserve(t)
	startReference(t, legacy, false)
	startReference(t, modern, true)
	gateway := serve(t, redistest.Start(t), fmt.Sprintf("mcpServers: {legacy: {url: 'http://%s'}, modern: {url: 'http://%s'}}", legacy, modern))
	for name, version := range map[string]string{"legacy": mcptest.Legacy, "modern": mcptest.Modern} {
		awaitSummary(t, gateway.base, name, "Connected")
		upstream := apitest.NewOperator(t, gateway.base).OK("GET /admin/upstreams/" + name)
		require.Equal(t, version, upstream.Get("protocol").Str)
		require.NotEmpty(t, upstream.Get("server_name").Str)
		catalogue := upstream.Get("catalogue").Map()
		require.Len(t, catalogue, 4, "tools, prompts, resources and templates")
		for kind, list := range catalogue {
			require.NotEmpty(t, list.Array(), kind)
		}
	}
}

func TestTickAndTheCommandsThatVerdictsName(t *testing.T) {
	t.Parallel()
	redis, upstream := redistest.Start(t), mcptest.NewServer(t)
	env := []string{"BREAKWATER_ADMIN_TOKEN=t", "BREAKWATER_REDIS_URL=" + redis.URL, "BREAKWATER_CONFIG=" + docsAt(upstream.URL), "BREAKWATER_LOG_LEVEL=error"}
	env = append(env, "BREAKWATER_URL="+serve(t, redis, docsAt(upstream.URL), noScheduler, env[0]).base)
	requirePrints := func(want string, args ...string) {
		t.Helper()
		output, code := command(t, env, args...)
		require.Zero(t, code, output)
		require.Contains(t, output, want)
	}
	requirePrints("! Scheduler: stopped. No scheduler has run.\n! docs  Not checked yet  → breakwater restart docs\n", "status")
	requirePrints("checked: 1, failed: 0\n", "tick")
	requirePrints("checked: 0, failed: 0\n", "tick")
	requirePrints("✓ docs  Connected (2 tools)\n", "status")
	requirePrints("- docs  Disabled  → breakwater enable docs\n", "disable", "docs")

	output, code := command(t, env, "restart", "docs")
	require.Equal(t, 1, code)
	require.Contains(t, output, "run enable first")
	output, code = command(t, env[1:], "enable", "docs")
	require.Equal(t, 1, code)
	require.Contains(t, output, "set BREAKWATER_ADMIN_TOKEN")

	requirePrints("✓ docs  Connected (2 tools)\n", "enable", "docs")
	upstream.On("initialize", (*mcptest.Exchange).Drop)
	requirePrints("✗ docs  Checks are failing  → breakwater restart docs\n  The upstream dropped the connection", "restart", "docs")
	requirePrints("Checks are failing", "status", "docs")
	requirePrints("check_failed   docs: The upstream dropped the connection", "logs", "docs")
}
