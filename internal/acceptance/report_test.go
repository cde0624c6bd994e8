package acceptance

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
)

func TestStoppedSchedulerIsNoticed(t *testing.T) {
	f := newFleet(t)
	parts := func() string { return f.operator().OK("GET /health").Get("[status,store.status,scheduler.status]").Raw }
	require.JSONEq(t, `["degraded","ok","stopped"]`, parts())
	f.tick(0)
	require.JSONEq(t, `["healthy","ok","running"]`, parts())

	f.advance(3 * time.Minute)
	f.client.Call("write").Result()
	require.JSONEq(t, `["degraded","ok","stopped"]`, parts())
	require.Contains(t, f.requireStatus("active ready closed: degraded restart").Get("health.detail").Str, "No scheduler is running")
}

func TestHealthHasAnETagAndContactsNoUpstream(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	before := len(f.upstream.All())
	again := f.operator().With("If-None-Match", f.operator().OK("GET /health").Header.Get("ETag"))
	f.tick(time.Second)
	require.Equal(t, http.StatusNotModified, again.Do("GET /health").Status)
	require.Len(t, f.upstream.All(), before)

	f.adminAction("disable")
	require.Equal(t, http.StatusOK, again.Do("GET /health").Status)
}

func TestStatusForUptimeMonitors(t *testing.T) {
	f := newFleet(t)
	statuses := func() [2]int {
		return [2]int{f.operator().Do("GET /health/docs").Status, f.operator().Do("GET /health/docs?strict").Status}
	}
	require.Equal(t, [2]int{200, 200}, statuses(), "degraded")
	f.openCircuit(f.client)
	require.Equal(t, [2]int{503, 503}, statuses(), "unhealthy")
	require.Equal(t, "unhealthy", f.operator().OK("GET /health").Get("status").Str)
	f.adminAction("disable")
	require.Equal(t, [2]int{200, 503}, statuses(), "disabled")
	f.operator().Do("GET /health/nope").Refused(http.StatusNotFound, "no upstream")
}

func TestShareOfFailedCallsDegrades(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("broken", drop)
	for range 4 {
		f.client.Call("broken")
		for range 4 {
			f.client.Call("write")
		}
	}
	f.tick(0)
	e := f.requireStatus("active ready closed: degraded view_logs")
	require.Equal(t, "4 of 20 recent calls failed", e.Get("health.summary").Str)
	require.Contains(t, e.Get("last_error.message").Str, `tool "broken"`)
	f.tick(5 * time.Minute)
	require.Equal(t, int64(20), f.requireStatus(healthyStatus).Get("counters.calls").Int())
}

func TestHealthSaysWhatIsWrongWithTheGatewayItself(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	f.reconfigure("call_timeuot: 1s")
	report := f.operator().OK("GET /health")
	require.Equal(t, "degraded", report.Get("status").Str)
	require.Contains(t, report.Get("config.detail").Str, `did you mean "call_timeout"`)
	f.reconfigure()
	require.Equal(t, "healthy", f.operator().OK("GET /health").Get("status").Str)

	f.redisProxy.Cut()
	require.JSONEq(t, `["degraded","unavailable"]`, f.operator().OK("GET /health").Get("[status,store.status]").Raw)
	require.Equal(t, "Unknown while Redis is away", f.requireStatus("active ready closed: degraded view_logs").Get("health.summary").Str)
	f.adminAction("disable").Refused(http.StatusServiceUnavailable, "state store")
}

func TestAdminAndViewerTokensGuardEachRoute(t *testing.T) {
	t.Parallel()
	requests := []string{"GET /health/docs", "GET /admin/events", "GET /admin/upstreams/docs/errors", "GET /admin/sessions", "POST /admin/upstreams/docs/enable"}
	for name, c := range map[string]struct {
		exposed       bool
		admin, viewer string
		// The statuses of the requests, for each token that is sent.
		want map[string][]int
	}{
		"local":             {false, "", "", map[string][]int{"": {200, 200, 200, 200, 200}}},
		"local with admin":  {false, "a", "", map[string][]int{"": {200, 401, 401, 401, 401}, "a": {200, 200, 200, 200, 200}}},
		"local with viewer": {false, "", "v", map[string][]int{"": {401, 401, 401, 200, 200}, "v": {200, 200, 200, 200, 200}}},
		"exposed":           {true, "", "", map[string][]int{"": {401, 403, 403, 403, 403}, "x": {401, 403, 403, 403, 403}}},
		"exposed with both": {true, "a", "v", map[string][]int{
			"": {401, 401, 401, 401, 401}, "aa": {401, 401, 401, 401, 401}, "v": {200, 200, 200, 403, 403}, "a": {200, 200, 200, 200, 200},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := prepareFleet(t, redistest.Start)
			f.settings.AdminToken, f.settings.ViewerToken, f.settings.AllowAnonymous = c.admin, c.viewer, true
			if c.exposed {
				f.settings.PublicURL = &url.URL{Scheme: "https", Host: "mcp.example.com"}
			}
			f.start()
			for token, want := range c.want {
				var got []int
				for _, request := range requests {
					got = append(got, f.operator().With("Authorization", "Bearer "+token).Do(request).Status)
				}
				require.Equal(t, want, got, "with the token %q", token)
			}
			report := f.operator().OK("GET /health")
			require.Equal(t, int64(1), report.Get("totals.degraded").Int())
			require.Equal(t, c.want[""][0] == http.StatusOK, report.Get("upstreams").Exists(), "without a token")
		})
	}
}

func TestPagesThatMayCallToolsCannotUseAnOpenAdminAPI(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	f.settings.AllowedOrigins = []string{"*"}
	page := []string{"Origin", "https://app.example.com"}
	f.start().client.With(page...).Call("write").Result()
	f.operator().With(page...).Do("POST /admin/upstreams/docs/disable").Refused(http.StatusForbidden, "another origin")
}

func TestEchoedSecretsStayOutOfHealthAndHistory(t *testing.T) {
	f := newFleet(t)
	t.Cleanup(func() { require.NotContains(t, f.log.String(), "hunter2") })
	f.writeConfig("mcpServers: {docs: {url: '" + f.upstream.URL + "/${ACCEPTANCE_IS_UNSET:-x}?key=hunter2', headers: {Authorization: Bearer hunter2b}}}")
	f.reload()
	f.upstream.On("initialize", rpcError(http.StatusOK, 1, "bad key hunter2b at hunter2"))
	f.tick(0)
	for _, request := range []string{"GET /health", "GET /admin/events", "GET /admin/upstreams/docs/errors", "GET /admin/upstreams"} {
		body := f.operator().OK(request).Body
		require.Contains(t, body, "bad key [redacted]")
		require.NotContains(t, body, "hunter2")
	}
	require.Equal(t, f.upstream.URL+"/${ACCEPTANCE_IS_UNSET:-x}?key=[redacted]", f.operator().OK("GET /admin/upstreams/docs").Get("config.url").Str)
}

func TestLongSecretIsScrubbedBeforeItIsCut(t *testing.T) {
	f := newFleet(t)
	token, key := "hunter2"+strings.Repeat("x", 300), "hunter2"+strings.Repeat("7", 20)
	f.writeConfig("mcpServers: {docs: {url: '" + f.upstream.URL + "/" + key + "?k=hunter2%2B%3D', headers: {Authorization: Bearer " + token + "}}}")
	f.reload()
	f.upstream.On("initialize", func(x *mcptest.Exchange) { x.Respond(http.StatusOK, x.ErrorMessage(1, x.R.URL.String()+" "+token)) })
	f.tick(0)
	shown := f.operator().OK("GET /admin/upstreams").Body
	require.Contains(t, shown, "refused to open a session")
	require.NotContains(t, shown+f.log.String(), "hunter2")
}

func TestRejectedCallsShowInHealthEvenIfChecksPass(t *testing.T) {
	f := newFleet(t)
	for status, summary := range map[int]string{
		http.StatusTooManyRequests: "Rate-limited", http.StatusUnauthorized: "Some calls need a sign-in", http.StatusForbidden: "20 of 20 recent calls failed",
	} {
		f.adminAction("restart")
		f.upstream.On("write", mcptest.Status(status))
		for range 20 {
			f.client.Call("write")
		}
		f.tick(time.Second)
		require.Equal(t, summary, f.healthEntry("docs").Get("health.summary").Str)
	}
}

func TestChecksThatNeverFailedDoNotClearTheFailedCalls(t *testing.T) {
	f := newFleet(t)
	for range 20 {
		f.client.Call("write")
	}
	f.tick(0)
	f.openCircuit(f.client)
	f.tick(unstableInterval)
	f.tick(unstableInterval)
	require.Equal(t, "5 of 25 recent calls failed", f.requireStatus("active ready closed: degraded view_logs").Get("health.summary").Str)
}
