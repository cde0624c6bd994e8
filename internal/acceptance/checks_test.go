package acceptance

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

const (
	checkInterval    = 30 * time.Second
	unstableInterval = 10 * time.Second
)

func TestChecksSpeakTheUpstreamsOwnEra(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		discover           func(*mcptest.Exchange)
		protocol, liveness string
	}{
		"modern":               {mcptest.Result(mcptest.Discovery), mcptest.Modern, "server/discover"},
		"only legacy versions": {mcptest.Result(`{"supportedVersions":["2025-11-25"]}`), mcptest.Legacy, "ping"},
		"bad request":          {mcptest.Status(http.StatusBadRequest), mcptest.Legacy, "ping"},
		"server error":         {mcptest.Status(http.StatusInternalServerError), mcptest.Legacy, "ping"},
		"unauthorized":         {mcptest.Status(http.StatusUnauthorized), mcptest.Legacy, "ping"},
		"forbidden":            {mcptest.Status(http.StatusForbidden), mcptest.Legacy, "ping"},
		"dropped":              {drop, mcptest.Legacy, "ping"},
		"garbage":              {func(x *mcptest.Exchange) { x.Respond(http.StatusOK, "<html>") }, mcptest.Legacy, "ping"},
		"not found":            {mcptest.Status(http.StatusNotFound), mcptest.Legacy, "ping"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.upstream.On("server/discover", c.discover)
			f.requireStatus("active disconnected closed: degraded restart")
			require.Equal(t, 1, f.tick(0))
			e := f.requireStatus(healthyStatus)
			require.Equal(t, c.protocol, e.Get("protocol").Str)
			require.Equal(t, "scripted", e.Get("server_name").Str)
			require.Equal(t, "Connected (2 tools)", e.Get("health.summary").Str)

			before := len(f.upstream.All())
			f.requireCheckDueIn(checkInterval)
			sent := f.upstream.All()[before:]
			require.Len(t, sent, 1)
			require.Equal(t, c.liveness, sent[0].Name)
			require.Equal(t, c.protocol, sent[0].Header.Get("Mcp-Protocol-Version"))
			require.Equal(t, c.protocol == mcptest.Legacy, sent[0].Session != "")
		})
	}
}

func TestUpstreamThatChangesItsEraIsFollowed(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	f.upstream.ForgetSessions(http.StatusBadRequest)
	f.upstream.On("server/discover", mcptest.Result(mcptest.Discovery))
	f.requireCheckDueIn(checkInterval)
	require.Equal(t, mcptest.Modern, f.requireStatus(healthyStatus).Get("protocol").Str)
}

func TestFirstContactIsRetried(t *testing.T) {
	f := newFleet(t)
	f.breakUpstream()
	f.tick(0)
	f.requireStatus("active error closed: unhealthy restart")
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 10, 10} {
		f.requireCheckDueIn(seconds * time.Second)
	}
	require.Len(t, f.upstream.All(), 2*8, "one handshake of each era for each check")
}

func TestOneFailedCheckBlocksNoCallAndShortensTheInterval(t *testing.T) {
	f := newFleet(t, failFast)
	f.tick(0)
	f.breakUpstream()
	f.requireCheckDueIn(checkInterval)
	require.Equal(t, 3, f.upstream.Count("ping"))
	require.Equal(t, 1500*time.Millisecond, time.Duration(f.slept.Load()))
	e := f.requireStatus("active unstable closed: degraded view_logs")
	require.Equal(t, "The upstream dropped the connection before it had answered.", e.Get("health.detail").Str)
	require.Equal(t, "breakwater logs docs", e.Get("health.command").Str)

	f.repairUpstream()
	f.requireCheckDueIn(unstableInterval)
	f.requireStatus(healthyStatus)
	f.requireCheckDueIn(checkInterval)

	client := f.openSession()
	f.failChecks(mcptest.Status(http.StatusForbidden))
	f.requireCheckDueIn(checkInterval)
	f.requireStatus("active unstable closed: degraded view_logs")
	client.Call("write").Result()
	client.Call("write").Result()
	require.JSONEq(t, `["ready","unstable","ready","unstable"]`, f.transitions("connection"))
}

func TestOneDroppedProbeDoesNotFailACheck(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	f.upstream.On("ping", failOnce(drop))
	f.requireCheckDueIn(checkInterval)
	f.requireStatus(healthyStatus)
}

func TestRecoveryIsNotHiddenBehindALongBackoff(t *testing.T) {
	t.Parallel()
	for _, calls := range []string{"a call comes", "no call comes"} {
		t.Run(calls, func(t *testing.T) {
			f := newFleet(t, failFast, "auto_disable_threshold: 0")
			f.tick(0)
			f.breakUpstream()
			for f.client.Call("write").Get("error.data.retry_after_ms").Int() < 200_000 {
				if f.healthEntry("docs").Get("circuit").Str == "open" {
					f.tick(f.healthEntry("docs").Get("retry_at").Time().Sub(f.clock.Now()) + time.Millisecond)
					f.client.Call("write")
				}
			}
			f.tick(unstableInterval)
			f.requireStatus("active error open: unhealthy restart")

			f.repairUpstream()
			f.requireCheckDueIn(unstableInterval)
			if calls == "a call comes" {
				f.advance(propagationTime)
				f.client.Call("write").Result()
			} else {
				f.requireStatus("active ready open: unhealthy restart")
				f.requireCheckDueIn(unstableInterval)
			}
			f.requireStatus(healthyStatus)
			require.JSONEq(t, `["open","closed"]`, f.transitions("circuit"))
		})
	}
}

func TestHungUpstreamWhoseCallersGiveUpIsStillCutOff(t *testing.T) {
	f := newFleet(t, "probe_timeout: 30ms")
	f.upstream.On("server/discover", mcptest.Result(mcptest.Discovery))
	f.tick(0)
	f.upstream.On(mcptest.Everything, hang)
	giveUp := func() {
		ctx, cancel := context.WithCancel(t.Context())
		sent := f.upstream.Count("write")
		go f.client.StartContext(ctx, "tools/call", `{"name":"write"}`)
		f.awaitRequests("write", sent+1)
		cancel()
	}
	for _, wait := range []time.Duration{checkInterval, unstableInterval, unstableInterval} {
		giveUp()
		f.requireCheckDueIn(wait)
	}
	require.Contains(t, f.requireStatus("active error open: unhealthy restart").Get("health.detail").Str, "probe_timeout")
	f.client.At(f.b.url).Call("write").Failed("circuit_open", "no")
}

func TestFailedChecksDoNotCutOffAnUpstreamWhoseCallsWork(t *testing.T) {
	f := newFleet(t, failFast, "tool_sync_interval: 30s", "auto_disable_after: 0")
	f.tick(0)
	client := f.openSession()
	f.failChecks(drop)
	for range 6 {
		f.tick(checkInterval)
		client.Call("write").Result()
	}
	f.flush()
	require.Equal(t, "Calls succeed, but checks fail", f.requireStatus("active error closed: degraded view_logs").Get("health.summary").Str)

	f.upstream.Stop()
	f.tick(unstableInterval)
	f.requireStatus("active error closed: unhealthy restart")
}

// failChecks scripts every request that a check makes, and leaves calls alone.
func (f *fleet) failChecks(script func(*mcptest.Exchange)) {
	for _, method := range []string{"ping", "tools/list", "server/discover", "initialize"} {
		f.upstream.On(method, script)
	}
}

func TestSuccessfulCallsReplaceChecksAndFailedCallsTriggerThem(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	for range 5 {
		f.client.Call("write").Result()
		require.Zero(t, f.tick(checkInterval*2/3))
	}
	require.Zero(t, f.upstream.Count("ping"))

	f.upstream.On("broken", drop)
	failCall := func() {
		defer failProbes(f.upstream)()
		f.client.Call("broken")
	}
	failCall()
	require.Equal(t, 1, f.tick(0))
	failCall()
	f.requireCheckDueIn(time.Second)
	f.requireCheckDueIn(checkInterval)
}

func TestLongOutageSlowsTheChecks(t *testing.T) {
	f := newFleet(t, "auto_disable_threshold: 0")
	f.tick(0)
	f.upstream.On(mcptest.Everything, mcptest.Result("garbage"))
	f.requireCheckDueIn(checkInterval)
	for range 49 {
		require.Equal(t, 1, f.tick(unstableInterval))
	}
	f.requireCheckDueIn(time.Minute)
}

func TestDeadSessionIsReplacedBeforeItIsDropped(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	f.upstream.ForgetSessions(http.StatusNotFound)
	f.requireCheckDueIn(checkInterval)
	f.requireStatus(healthyStatus)
	require.JSONEq(t, `["ready"]`, f.transitions("connection"), "the repair is no change of state")

	working := f.upstream.Requests("tools/list")[1].Session
	f.upstream.On("tools/list", drop)
	f.adminAction("restart")
	testkit.Until(t, "the new session that did not work is ended", func() bool { return f.upstream.Sessions() == 1 })
	require.NotEqual(t, working, f.upstream.Requests(mcptest.Delete)[0].Session)

	f.upstream.On("tools/list", nil)
	f.requireCheckDueIn(time.Second)
	f.requireStatus(healthyStatus)
	testkit.Until(t, "the old session is ended once a new one works", func() bool { return f.upstream.Count(mcptest.Delete) == 2 })
	require.Equal(t, working, f.upstream.Requests(mcptest.Delete)[1].Session)
}

func TestStuckSessionIsReplaced(t *testing.T) {
	t.Parallel()
	for name, stuck := range map[string]func(*mcptest.Exchange){"failing": mcptest.Status(http.StatusInternalServerError), "hanging": hang} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.tick(0)
			f.reconfigure("probe_timeout: 500ms")
			old := f.upstream.Requests("tools/list")[0].Session
			f.upstream.On(mcptest.Everything, func(x *mcptest.Exchange) {
				if x.Session == old && x.Name != mcptest.Delete {
					stuck(x)
				} else {
					x.Succeed()
				}
			})
			f.tick(checkInterval)
			f.tick(unstableInterval)
			f.requireStatus(healthyStatus)
			require.Equal(t, 2, f.upstream.Count("initialize"))
		})
	}
}

func TestLazyUpstreamIsListedOnceAndThenLeftAlone(t *testing.T) {
	f := newFleet(t, "startup_mode: lazy_loading")
	require.Equal(t, 1, f.tick(0))
	require.Zero(t, f.tick(time.Hour))
	require.Equal(t, "Idle until called (2 tools)", f.requireStatus("lazy_loading ready closed: healthy").Get("health.summary").Str)

	f.client.Call("write").Result()
	require.Equal(t, 1, f.tick(0))
	f.requireCheckDueIn(checkInterval)
	f.tick(10 * time.Minute)
	require.Zero(t, f.tick(time.Hour))
}

func TestConfigDecidesWhetherAndWhenChecksRun(t *testing.T) {
	f := newFleet(t)
	for _, key := range []string{"startup_mode: disabled", "startup_mode: quarantined", "headers: {A: '${ACCEPTANCE_IS_UNSET}'}"} {
		f.reconfigure(key)
		require.Zero(t, f.tick(time.Hour), key)
	}
	require.Contains(t, f.requireStatus("active disconnected closed: unhealthy configure").Get("health.detail").Str, "ACCEPTANCE_IS_UNSET")

	f.reconfigure("health_check_interval: 0")
	require.Equal(t, 1, f.tick(0))
	f.requireCheckDueIn(10 * time.Minute)
	require.Equal(t, 2, f.upstream.Count("tools/list"))

	f.reconfigure("health_check_interval: 5s")
	f.requireCheckDueIn(5 * time.Second)
}

func TestRejectedCredentialsAreRetriedRarely(t *testing.T) {
	f := newFleet(t, "headers: {Authorization: Bearer old}")
	f.tick(0)
	f.upstream.On(mcptest.Everything, mcptest.Status(http.StatusUnauthorized))
	f.client.Call("write").Failed("needs_reauth", "no")
	require.Equal(t, 1, f.tick(time.Second))
	f.requireStatus("active needs_reauth closed: unhealthy login")
	require.Contains(t, f.client.At(f.b.url).Call("write").Failed("needs_reauth", "no").Raw, "login")
	require.Equal(t, 1, f.upstream.Count("write"))
	f.adminAction("restart").Refused(http.StatusConflict, "run login first")

	for _, wait := range []time.Duration{5 * time.Minute, 15 * time.Minute, time.Hour, 4 * time.Hour, 24 * time.Hour, 24 * time.Hour} {
		f.requireCheckDueIn(wait)
	}
	f.repairUpstream()
	f.reconfigure("headers: {Authorization: Bearer new}")
	f.client.Call("write").Result()
	require.Equal(t, 1, f.tick(0))
	f.requireStatus(healthyStatus)

	f.upstream.On(mcptest.Everything, mcptest.Status(http.StatusUnauthorized))
	f.tick(checkInterval)
	f.repairUpstream()
	require.Equal(t, "healthy", f.adminAction("login").Get("health.level").Str)
}

func TestRateLimitPausesChecksAndCalls(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	f.upstream.On("ping", failOnce(mcptest.Status(http.StatusTooManyRequests, "Retry-After", "120")))
	f.requireCheckDueIn(checkInterval)
	require.Equal(t, "Rate-limited", f.requireStatus("active ready closed: degraded view_logs").Get("health.summary").Str)
	f.client.At(f.b.url).Call("write").Failed("rate_limited", "no")
	f.requireCheckDueIn(2 * time.Minute)
	f.requireStatus(healthyStatus)
}

func TestThreeSchedulersCheckAsOftenAsOne(t *testing.T) {
	f := newFleet(t)
	f.writeConfig("defaults: {url: " + f.upstream.URL + "}\nmcpServers: {a: , b: , c: , d: , e: }")
	f.reload()
	schedulers := []*instance{f.a, f.b, f.newInstance()}
	for round := range 10 {
		var runs []<-chan error
		for _, scheduler := range schedulers {
			runs = append(runs, testkit.Go(func() error {
				_, err := scheduler.RunScheduler(t.Context(), health.Once())
				return err
			}))
		}
		for _, run := range runs {
			require.NoError(t, testkit.Receive(t, run))
		}
		require.Equal(t, 5, f.upstream.Count("initialize"))
		require.Equal(t, 5*round, f.upstream.Count("ping"))
		f.advance(checkInterval)
	}
}

func TestLateResultOfAStalledSchedulerChangesNothing(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	release := make(chan struct{})
	f.upstream.On("ping", failOnce(func(x *mcptest.Exchange) {
		x.Await(release)
		mcptest.Status(http.StatusForbidden)(x)
	}))
	f.advance(checkInterval)
	stalled := testkit.Go(func() health.Work {
		work, _ := f.b.RunScheduler(t.Context(), health.Once())
		return work
	})
	f.awaitRequests("ping", 1)
	require.Zero(t, f.tick(time.Second), "one check at a time")
	require.Equal(t, 1, f.tick(10*time.Second), "another scheduler takes over")

	close(release)
	require.Zero(t, testkit.Receive(t, stalled))
	f.requireStatus(healthyStatus)
	require.Empty(t, f.operator().OK("GET /admin/upstreams/docs/errors").Get("events").Array())
}

func TestCheckInProgressShowsForAsLongAsItsLease(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("tools/list", hang)
	ctx, stop := context.WithCancel(t.Context())
	run := testkit.Go(func() health.Work {
		work, _ := f.a.RunScheduler(ctx, health.Continually())
		return work
	})
	f.awaitRequests("tools/list", 1)
	f.requireStatus("active discovering closed: degraded restart")
	stop()
	require.Zero(t, testkit.Receive(t, run))
	f.requireStatus("active disconnected closed: degraded restart")

	f.upstream.On("tools/list", nil)
	require.Equal(t, 1, f.tick(0), "a scheduler that shuts down hands its work back")
}
