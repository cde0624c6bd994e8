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

func TestDisableHoldsEverywhereForOpenSessionsToo(t *testing.T) {
	f := newFleet(t)
	client, more := f.session().At(f.a.url), make(chan struct{})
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

	f.act("disable")
	client.At(f.b.url).Call("write").Failed("disabled", "no")
	f.pass(everywhere)
	reply := client.Call("write")
	reply.Failed("disabled", "no")
	require.Contains(t, reply.Get("error.message").Str, "breakwater enable docs")
	close(more)
	subscription.Finish().Failed("disabled", "unknown")
	require.Len(t, subscription.Events, 2)
	testkit.Until(t, "both streams from the upstream are closed", func() bool { return closed.Load() == 2 })

	f.network.Cut()
	f.pass(everywhere)
	client.Call("write").Failed("disabled", "no")
	f.network.Mend()
	f.recovered()
	// The stream's own read from the outage may still be under way, and until one succeeds, no call waits for another.
	require.Equal(t, "disabled", apitest.NewOperator(t, f.a.base).OK("GET /health/docs").Get("state").Str)

	f.act("enable")
	f.pass(everywhere)
	client.Call("write").Result()
	require.Equal(t, listChanged, stream.Next().Data, "what came while it was disabled was not passed on")
}

func TestEveryMove(t *testing.T) {
	actions := []string{"enable", "disable", "lazy", "quarantine", "approve"}
	f := newFleet(t, "auto_disable_after: 0", "auto_disable_threshold: 1")
	f.down()
	// For each way to a state, where each of the actions leads. A dash is a 409.
	for way, want := range map[string]string{
		"":                   "active disabled lazy_loading quarantined active",
		"lazy":               "active disabled lazy_loading quarantined lazy_loading",
		"disable":            "active disabled lazy_loading quarantined -",
		"quarantine":         "- disabled - quarantined active",
		"quarantine disable": "quarantined disabled - quarantined -",
		"outage":             "active disabled - - -",
	} {
		for i, to := range strings.Fields(want) {
			for step := range strings.FieldsSeq("disable quarantine approve " + way) {
				if step == "outage" {
					f.tick(0)
				} else {
					require.Equal(t, http.StatusOK, f.act(step).Status)
				}
			}
			newest := func() string { return f.operator().OK("GET /admin/events?limit=1").Get("events.0.id").Str }
			from, lastEvent := f.operator().Do("GET /health/docs").Get("state").Str, newest()
			reply := f.act(actions[i])
			if to == "-" {
				require.Equal(t, http.StatusConflict, reply.Status, "%s after %q", actions[i], way)
				require.Contains(t, reply.Get("error.message").Str, "the allowed actions are "+reply.Get("error.allowed.0").Str)
				to = from
			}
			require.Equal(t, to, f.operator().Do("GET /health/docs").Get("state").Str, "%s after %q", actions[i], way)
			require.Equal(t, to == from, newest() == lastEvent, "an event for each change, and for nothing else")
		}
	}
}

func TestConcurrentMovesEachHappenOnce(t *testing.T) {
	f := newFleet(t)
	operators := make(chan apitest.Operator, 20)
	for i := range cap(operators) {
		operators <- apitest.NewOperator(t, []string{f.a.base, f.b.base}[i%2])
	}
	testkit.Together(cap(operators), func() *mcptest.Reply { return (<-operators).OK("POST /admin/upstreams/docs/disable") })
	require.JSONEq(t, `["disabled"]`, f.moves("admin_state"))
}

func TestStoredStateOutranksTheFileUnlessThatDisables(t *testing.T) {
	f := newFleet(t, "startup_mode: quarantined")
	f.act("approve")
	f.upstream = mcptest.NewServer(t)
	f.write("startup_mode: quarantined")
	f.reload()
	f.client.Call("write").Result()

	f.write("startup_mode: disabled")
	f.reload()
	for _, action := range []string{"enable", "lazy", "quarantine", "approve", "restart", "refresh-tools"} {
		f.act(action).Refused(http.StatusConflict, "change its startup_mode")
	}
	f.is("disabled disconnected closed: healthy enable")
	f.write()
	f.reload()
	f.client.Call("write").Result()
}

func TestRestartMendsWithoutAScheduler(t *testing.T) {
	f := newFleet(t)
	f.trip(f.client)
	f.is("active disconnected open: unhealthy restart")
	require.Equal(t, "Connected (2 tools)", f.act("restart").Get("health.summary").Str)
	f.pass(everywhere)
	f.client.Call("write").Result()
	f.client.Call("write").Result()

	f.down()
	require.Equal(t, "Checks are failing", f.act("restart").Get("health.summary").Str)
	f.act("disable")
	f.act("restart").Refused(http.StatusConflict, "run enable first")
}

func TestQuarantinedUpstreamCanBeReadBeforeItIsApproved(t *testing.T) {
	f := newFleet(t, "startup_mode: quarantined")
	f.act("restart").Refused(http.StatusConflict, "run approve first")
	require.JSONEq(t, mcptest.Tools, f.act("refresh-tools").Get("catalogue.tools").Raw)
	f.client.Call("write").Failed("quarantined", "no")
	require.Zero(t, f.tick(time.Hour))

	f.down()
	f.act("refresh-tools").Refused(http.StatusBadGateway, "dropped the connection")
}

func TestEmptiedRedisStartsAgainFromTheFile(t *testing.T) {
	f := newFleet(t, "startup_mode: quarantined")
	f.act("approve")
	f.operator().OK("POST /admin/upstreams", `{"name":"added","url":"`+f.upstream.URL+`"}`)
	require.NoError(t, f.redis.Client.FlushAll(t.Context()).Err())
	f.pass(everywhere)
	f.client.Call("write").Failed("quarantined", "no")
	require.False(t, f.entry("added").Exists())
	testkit.Until(t, "an event says so", func() bool {
		return len(f.operator().OK("GET /admin/events?type=store_emptied").Get("events").Array()) == 1
	})
}

func TestRestartOfAHungUpstreamSaysSo(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	f.upstream.On(mcptest.Everything, hang)
	f.reconfigure("probe_timeout: 50ms")
	require.Contains(t, f.act("restart").Get("health.detail").Str, "probe_timeout")
	f.up()
	f.reconfigure()
	f.dueIn(time.Second)
	f.is(well)
}
