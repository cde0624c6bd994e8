package acceptance

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
)

// tickEachMinuteFor advances the clock by d, and runs the scheduler after each minute.
func (f *fleet) tickEachMinuteFor(d time.Duration) {
	for range d / time.Minute {
		f.tick(time.Minute)
	}
}

func TestLastingOutageIsAutoDisabledOnce(t *testing.T) {
	f := newFleet(t, failFast)
	hook := f.addWebhook()
	f.tick(0)
	client := f.openSession()
	f.upstream.On(mcptest.Everything, mcptest.Status(http.StatusBadGateway))
	client.Call("write")
	f.tickEachMinuteFor(15 * time.Minute)
	f.requireStatus("active error open: unhealthy restart")
	f.tickEachMinuteFor(time.Minute)

	e := f.requireStatus("auto_disabled error open: unhealthy enable")
	require.Equal(t, "disabled", e.Get("health.admin_state").Str)
	require.Equal(t, "The upstream answered HTTP 502 Bad Gateway.", e.Get("outage.reason").Str)
	require.Equal(t, "upstream_error", e.Get("outage.class").Str)
	require.Equal(t, int64(16), e.Get("outage.failures").Int())
	require.InDelta(t, 15, e.Get("outage.last_failure").Time().Sub(e.Get("outage.first_failure").Time()).Minutes(), 0.01)

	f.repairUpstream()
	f.a.stop()
	f.b.stop()
	f.start()
	client, before := client.At(f.a.url, f.b.url), len(f.upstream.All())
	f.tickEachMinuteFor(30 * time.Minute)
	require.Equal(t, "enable", client.Call("write").Failed("auto_disabled", "no").Get("action").Str)
	require.Len(t, f.upstream.All(), before)
	require.JSONEq(t, `["auto_disabled"]`, f.transitions("admin_state"))
	require.Equal(t, []string{"ready", "unstable", "error", "open", "auto_disabled"}, hook.field("to"))
	require.Equal(t, "Breakwater: docs: active → auto_disabled. Auto-disabled after 16 failed checks in 15m0s. "+
		"The upstream answered HTTP 502 Bad Gateway. To bring it back: breakwater enable docs", hook.field("text")[4])

	counters := f.adminAction("enable").Get("counters").Map()
	require.NotEmpty(t, counters)
	for name, count := range counters {
		require.Zero(t, count.Int(), name)
	}
	f.advance(propagationTime)
	client.Call("write").Result()
	f.tick(0)
	require.False(t, f.requireStatus(healthyStatus).Get("outage").Exists())
}

func TestFailuresThatDoNotAutoDisable(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		key  string
		fail script
	}{
		"401":             {"", mcptest.Status(http.StatusUnauthorized)},
		"403":             {"", mcptest.Status(http.StatusForbidden)},
		"429":             {"", mcptest.Status(http.StatusTooManyRequests)},
		"503 with a time": {"", mcptest.Status(http.StatusServiceUnavailable, "Retry-After", "5")},
		"threshold 0":     {"auto_disable_threshold: 0", drop},
		"too few checks":  {"auto_disable_threshold: 50", drop},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, c.key)
			f.tick(0)
			f.upstream.On(mcptest.Everything, c.fail)
			f.tickEachMinuteFor(30 * time.Minute)
			require.NotEqual(t, "healthy", f.healthEntry("docs").Get("health.level").Str)
			require.Equal(t, "active", f.healthEntry("docs").Get("state").Str)
		})
	}
}

func TestShortOutagesDoNotAddUp(t *testing.T) {
	f := newFleet(t)
	for range 2 {
		f.breakUpstream()
		f.tickEachMinuteFor(14 * time.Minute)
		f.repairUpstream()
		f.tickEachMinuteFor(2 * time.Minute)
		f.requireStatus(healthyStatus)
	}
}

func TestNoUpstreamIsAutoDisabledWhileMostFailTogether(t *testing.T) {
	f := newFleet(t)
	others, fine := mcptest.NewServer(t), mcptest.NewServer(t)
	f.writeConfig(fmt.Sprintf("mcpServers: {docs: {url: %q}, b: {url: %[2]q}, c: {url: %[2]q}, d: {url: %[3]q}, off: {url: %[3]q, startup_mode: disabled},"+
		" idle: {url: %[3]q, startup_mode: lazy_loading}, e: {url: %[3]q}}", f.upstream.URL, others.URL, fine.URL))
	f.reload()
	f.tick(0)
	f.breakUpstream()
	others.On(mcptest.Everything, drop)
	f.tickEachMinuteFor(35 * time.Minute)
	require.JSONEq(t, `[]`, f.transitions("admin_state"))

	others.On(mcptest.Everything, nil)
	f.tickEachMinuteFor(5 * time.Minute)
	require.JSONEq(t, `[]`, f.transitions("admin_state"), "the outage of docs alone has not lasted long enough")
	f.tickEachMinuteFor(10 * time.Minute)
	require.JSONEq(t, `["auto_disabled"]`, f.transitions("admin_state"))
}

func TestAutoRecoverEnablesAnUpstreamThatIsBack(t *testing.T) {
	f := newFleet(t, "auto_recover: true", "auto_disable_after: 1m")
	f.breakUpstream()
	f.tickEachMinuteFor(3 * time.Minute)
	f.requireStatus("auto_disabled error open: unhealthy enable")
	f.requireCheckDueIn(5 * time.Minute)
	f.repairUpstream()
	f.requireCheckDueIn(5 * time.Minute)
	f.requireStatus(healthyStatus)
	f.client.At(f.b.url).Call("write").Result()
	require.JSONEq(t, `["auto_disabled","active"]`, f.transitions("admin_state"))
}

func TestAutoDisableAppliesToOneURL(t *testing.T) {
	f := newFleet(t, "auto_disable_after: 0", "auto_disable_threshold: 1")
	f.breakUpstream()
	f.upstream = mcptest.NewServer(t)
	f.writeDocsConfig()
	f.b.Reload(t.Context())
	f.tick(0)
	f.advance(propagationTime)
	f.client.At(f.a.url).Call("write").Failed("auto_disabled", "no")
	f.client.At(f.b.url).Call("write").Result()
}

func TestLateAutoDisableUnderAnOldURLLiftsNoQuarantine(t *testing.T) {
	f := newFleet(t, "auto_disable_after: 0", "auto_disable_threshold: 1")
	old := f.upstream
	f.upstream = mcptest.NewServer(t)
	f.writeDocsConfig()
	f.b.Reload(t.Context())
	old.On(mcptest.Everything, func(x *mcptest.Exchange) {
		f.adminAction("quarantine")
		x.Drop()
	})
	f.tick(0)
	require.JSONEq(t, `["quarantined"]`, f.transitions("admin_state"))
	f.adminAction("enable").Refused(http.StatusConflict, "quarantined")
}

func TestUpstreamsThatNeedASignInDoNotCountForANetworkOutage(t *testing.T) {
	f := newFleet(t)
	locked := mcptest.NewServer(t)
	locked.On(mcptest.Everything, mcptest.Status(http.StatusUnauthorized))
	f.writeConfig(fmt.Sprintf("defaults: {url: %q}\nmcpServers: {a: , b: , c: , x: {url: %[2]q}, y: {url: %[2]q}, z: {url: %[2]q}}", f.upstream.URL, locked.URL))
	f.reload()
	f.tick(0)
	f.breakUpstream()
	f.tickEachMinuteFor(20 * time.Minute)
	require.JSONEq(t, `[]`, f.transitions("admin_state"))
}

func TestTimeWithoutChecksIsNoOutage(t *testing.T) {
	f := newFleet(t)
	f.breakUpstream()
	f.tickEachMinuteFor(3 * time.Minute)
	f.tick(8 * time.Hour)
	f.tickEachMinuteFor(14 * time.Minute)
	require.JSONEq(t, `[]`, f.transitions("admin_state"))
	f.tickEachMinuteFor(time.Minute)
	require.JSONEq(t, `["auto_disabled"]`, f.transitions("admin_state"))
}
