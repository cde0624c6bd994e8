package acceptance

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

// holdTimeout is the default of hold_timeout.
const holdTimeout = 30 * time.Second

// startWaitingCall makes a call on the first instance, and returns once that call is waiting.
func (f *fleet) startWaitingCall(client *mcptest.Client, tool string) <-chan *mcptest.Reply {
	f.t.Helper()
	reply := testkit.Go(func() *mcptest.Reply { return client.At(f.a.url).Call(tool) })
	f.awaitWaitingCall(f.a)
	f.advance(propagationTime)
	return reply
}

func (f *fleet) awaitWaitingCall(at *instance) {
	f.t.Helper()
	testkit.Until(f.t, "a call waits", func() bool { return strings.Contains(f.metricsOf(at), `breakwater_waiting_calls{upstream="docs"} 1`) })
}

func TestCallWaitsForARestart(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		f.tick(0)
		f.advance(propagationTime)
		f.upstream.Stop()
		f.upstream.ForgetSessions(http.StatusNotFound)
		reply := f.startWaitingCall(client, "write")

		for range 5 {
			f.tick(2 * time.Second)
			entry := f.healthEntry("docs")
			require.Equal(t, `["Restarting","degraded","closed"]`, entry.Get("[health.summary,health.level,circuit]").Raw)
			require.True(t, entry.Get("hold_until").Exists())
		}
		latecomer := f.openSession()
		require.Equal(t, `["read","write"]`, toolNames(latecomer))
		client.At(f.b.url).Request("tools/list", "{}").Result()

		f.upstream.Start()
		testkit.Receive(t, reply).Result()
		f.advance(propagationTime)
		latecomer.Call("write").Result()
		require.Equal(t, 2, f.upstream.Count("write"))
		f.tick(minCheckGap)
		f.requireStatus(healthyStatus)
		require.EqualValues(t, 2, f.operator().OK("GET /admin/events?type=outage").Get("events.#").Int())
		require.Contains(t, f.metricsOf(f.a), `breakwater_held_calls_total{outcome="ok",upstream="docs"} 1`)
		require.Contains(t, f.log.String(), "waited_us=")
		require.Contains(t, f.calls("tool=write", "saved_by"), `["waiting"]`)
	}, "failure_threshold: 1", "auto_disable_after: 0")
}

func TestHoldCountsFromWhenACheckFoundTheUpstreamGone(t *testing.T) {
	f := newCheckedFleet(t)
	f.upstream.Stop()
	f.tick(checkInterval)
	f.advance(holdTimeout - 2*time.Second)
	reply := f.startWaitingCall(f.client, "write")
	f.advance(2 * time.Second)
	require.Contains(t, testkit.Receive(t, reply).Get("error.message").Str, "hold_timeout")
	require.Equal(t, "open", f.healthEntry("docs").Get("circuit").Str)
	f.client.At(f.a.url).Call("write").Failed("circuit_open", "no")

	f.adminAction("restart")
	f.advance(propagationTime)
	f.client.Call("write").Failed("unreachable", "no") // it has not been back, so nothing waits
}

func TestCallsDoNotWaitForAnUpstreamThatHasNeverAnswered(t *testing.T) {
	f := newFleet(t)
	f.upstream.Stop()
	f.tick(0)
	f.client.Call("write").Failed("unreachable", "no")
	require.NotEqual(t, "Restarting", f.healthEntry("docs").Get("health.summary").Str)
}

func TestBalancersStatusBeginsAnOutageOnlyIfAProbeGetsItToo(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			f := newCheckedFleet(t)
			client, first := f.openSession(), f.openSession()
			f.upstream.On("write", mcptest.Status(status))
			client.Call("write").Failed("upstream_error", "unknown")
			f.requireStatus(healthyStatus)

			f.upstream.On("write", nil)
			f.upstream.On(mcptest.Everything, mcptest.Status(status))
			first.Call("write").Failed("upstream_error", "unknown")
			f.advance(propagationTime)
			reply := f.startWaitingCall(client, "write")
			require.Equal(t, 2, f.upstream.Count("write"), "no call is sent into the outage")
			client.Request("ping", "{}").Result()
			f.repairUpstream()
			testkit.Receive(t, reply).Result()
		})
	}
}

func TestCallThatMeetsTheOutageWaitsIfItMayBeSentAgain(t *testing.T) {
	t.Parallel()
	for tool, keys := range map[string]string{"read": "", "write": "not_run_statuses: [502]"} {
		t.Run(tool, func(t *testing.T) {
			f := newCheckedFleet(t, keys)
			client := f.openSession()
			f.upstream.On(mcptest.Everything, mcptest.Status(http.StatusBadGateway))
			reply := f.startWaitingCall(client, tool)
			f.repairUpstream()
			testkit.Receive(t, reply).Result()
		})
	}
}

func TestServerThatRefusesUnknownSessionsWithA502IsFoundAgain(t *testing.T) {
	f := newCheckedFleet(t, "protocol: '2025-11-25'")
	client := f.openSession()
	f.upstream.Stop()
	reply := f.startWaitingCall(client, "write")
	f.refuseUnknownSessions(mcptest.Status(http.StatusBadGateway), (*mcptest.Exchange).Succeed)
	f.upstream.Start()
	testkit.Receive(t, reply).Result()
}

func TestCallsWaitWhileRedisIsAway(t *testing.T) {
	f := newCheckedFleet(t)
	client := f.openSession()
	client.At(f.a.url).Call("write").Result()
	f.redisProxy.Cut()
	f.upstream.Stop()
	f.upstream.ForgetSessions(http.StatusNotFound)
	reply := f.startWaitingCall(client, "write")
	require.Contains(t, mcptest.NewClient(t, f.a.base+"/health/docs").Do(http.MethodGet, "").Body, "Restarting")
	f.upstream.Start()
	testkit.Receive(t, reply).Result()
}

func TestDisablingEndsTheWait(t *testing.T) {
	f := newCheckedFleet(t)
	f.upstream.Stop()
	reply := f.startWaitingCall(f.client, "write")
	f.adminAction("disable")
	f.advance(propagationTime)
	testkit.Receive(t, reply).Failed("disabled", "no")
}
