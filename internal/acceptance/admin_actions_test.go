package acceptance

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestDisableAppliesOnAllInstancesAndToOpenSessions(t *testing.T) {
	f := newFleet(t)
	client, more := f.openSession().At(f.a.url), make(chan struct{})
	var closed atomic.Int64
	twice := func(x *mcptest.Exchange) {
		defer closed.Add(1)
		x.Event("", listChanged)
		x.Await(more)
		x.Event("", mcptest.Progress)
		x.Hang()
	}
	f.upstream.On(mcptest.Get, twice)
	f.upstream.On("subscriptions/listen", twice)
	stream, subscription := client.Listen(), f.client.At(f.a.url).Start("subscriptions/listen", `{}`)
	stream.Next()
	subscription.Next()

	f.adminAction("disable")
	client.At(f.b.url).Call("write").Failed("disabled", "no")
	f.advance(propagationTime)
	reply := client.Call("write")
	reply.Failed("disabled", "no")
	require.Contains(t, reply.Get("error.message").Str, "breakwater enable docs")
	close(more)
	subscription.Finish().Failed("disabled", "unknown")
	require.Len(t, subscription.Events, 2)
	testkit.Until(t, "both streams from the upstream are closed", func() bool { return closed.Load() == 2 })

	f.redisProxy.Cut()
	f.advance(propagationTime)
	client.Call("write").Failed("disabled", "no")
	f.redisProxy.Restore()
	f.awaitRedisRecovery()
	// A read that the stream began during the outage may still be under way, and calls do not wait for
	// another read until one has succeeded. This request makes a read that succeeds.
	require.Equal(t, "disabled", apitest.NewOperator(t, f.a.base).OK("GET /health/docs").Get("state").Str)

	f.adminAction("enable")
	f.advance(propagationTime)
	client.Call("write").Result()
	require.Equal(t, listChanged, stream.Next().Data, "what came while it was disabled was not passed on")
}

func TestEveryAdminActionInEveryState(t *testing.T) {
	actions := []string{"enable", "disable", "lazy", "quarantine", "approve"}
	f := newFleet(t, "auto_disable_after: 0", "auto_disable_threshold: 1")
	f.breakUpstream()
	// Each key is the steps that set up a state. Its value is the state after each of the actions, with a dash for a 409.
	for setUp, want := range map[string]string{
		"":                   "active disabled lazy_loading quarantined active",
		"lazy":               "active disabled lazy_loading quarantined lazy_loading",
		"disable":            "active disabled lazy_loading quarantined -",
		"quarantine":         "- disabled - quarantined active",
		"quarantine disable": "quarantined disabled - quarantined -",
		"outage":             "active disabled - - -",
	} {
		for i, to := range strings.Fields(want) {
			for step := range strings.FieldsSeq("disable quarantine approve " + setUp) {
				if step == "outage" {
					f.tick(0)
				} else {
					require.Equal(t, http.StatusOK, f.adminAction(step).Status)
				}
			}
			newest := func() string { return f.operator().OK("GET /admin/events?limit=1").Get("events.0.id").Str }
			from, lastEvent := f.operator().Do("GET /health/docs").Get("state").Str, newest()
			reply := f.adminAction(actions[i])
			if to == "-" {
				require.Equal(t, http.StatusConflict, reply.Status, "%s after %q", actions[i], setUp)
				require.Contains(t, reply.Get("error.message").Str, "the allowed actions are "+reply.Get("error.allowed.0").Str)
				to = from
			}
			require.Equal(t, to, f.operator().Do("GET /health/docs").Get("state").Str, "%s after %q", actions[i], setUp)
			require.Equal(t, to == from, newest() == lastEvent, "an event for each change, and for nothing else")
		}
	}
}

func TestConcurrentIdenticalActionsChangeTheStateOnce(t *testing.T) {
	f := newFleet(t)
	operators := make(chan apitest.Operator, 20)
	for i := range cap(operators) {
		operators <- apitest.NewOperator(t, []string{f.a.base, f.b.base}[i%2])
	}
	testkit.Concurrently(cap(operators), func() *mcptest.Reply { return (<-operators).OK("POST /admin/upstreams/docs/disable") })
	require.JSONEq(t, `["disabled"]`, f.transitions("admin_state"))
}

func TestStoredStateOverridesTheFileUnlessTheFileDisables(t *testing.T) {
	f := newFleet(t, "startup_mode: quarantined")
	f.adminAction("approve")
	f.upstream = mcptest.NewServer(t)
	f.reconfigure("startup_mode: quarantined")
	f.client.Call("write").Result()

	f.reconfigure("startup_mode: disabled")
	for _, action := range []string{"enable", "lazy", "quarantine", "approve", "restart", "refresh-tools"} {
		f.adminAction(action).Refused(http.StatusConflict, "change its startup_mode")
	}
	f.requireStatus("disabled disconnected closed: healthy enable")
	f.reconfigure()
	f.client.Call("write").Result()
}

func TestRestartRecoversWithoutAScheduler(t *testing.T) {
	f := newFleet(t)
	f.openCircuit(f.client)
	f.requireStatus("active disconnected open: unhealthy restart")
	require.Equal(t, "Connected (2 tools)", f.adminAction("restart").Get("health.summary").Str)
	f.advance(propagationTime)
	f.client.Call("write").Result()
	f.client.Call("write").Result()

	f.breakUpstream()
	require.Equal(t, "Checks are failing", f.adminAction("restart").Get("health.summary").Str)
	f.adminAction("disable")
	f.adminAction("restart").Refused(http.StatusConflict, "run enable first")
}

func TestQuarantinedUpstreamCanBeReadBeforeItIsApproved(t *testing.T) {
	f := newFleet(t, "startup_mode: quarantined")
	f.adminAction("restart").Refused(http.StatusConflict, "run approve first")
	require.JSONEq(t, mcptest.Tools, f.adminAction("refresh-tools").Get("catalogue.tools").Raw)
	f.client.Call("write").Failed("quarantined", "no")
	require.Zero(t, f.tick(time.Hour))

	f.breakUpstream()
	f.adminAction("refresh-tools").Refused(http.StatusBadGateway, "dropped the connection")
}

func TestEmptiedRedisStartsAgainFromTheFile(t *testing.T) {
	f := newFleet(t, "startup_mode: quarantined")
	f.adminAction("approve")
	f.operator().OK("POST /admin/upstreams", `{"name":"added","url":"`+f.upstream.URL+`"}`)
	require.NoError(t, f.redis.Client.FlushAll(t.Context()).Err())
	f.advance(propagationTime)
	f.client.Call("write").Failed("quarantined", "no")
	require.False(t, f.healthEntry("added").Exists())
	testkit.Until(t, "an event reports the emptied store", func() bool {
		return len(f.operator().OK("GET /admin/events?type=store_emptied").Get("events").Array()) == 1
	})
}

func TestRestartOfAHungUpstreamSaysSo(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	f.upstream.On(mcptest.Everything, hang)
	f.reconfigure("probe_timeout: 50ms")
	require.Contains(t, f.adminAction("restart").Get("health.detail").Str, "probe_timeout")
	f.repairUpstream()
	f.reconfigure()
	f.requireCheckDueIn(time.Second)
	f.requireStatus(healthyStatus)
}
