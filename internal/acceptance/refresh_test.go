package acceptance

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestSingleUseRefreshTokenIsSpentOnce(t *testing.T) {
	f := prepareOAuthFleet(t)
	f.issuer.Protect(f.upstream)
	f.settings.Scheduler = true
	f.start()
	var arrived atomic.Int64
	count := func(*http.Request) { arrived.Add(1) }
	client := f.client.At(f.observedURL(f.a, count), f.observedURL(f.b, count), f.observedURL(f.newInstance(), count))
	testkit.Until(t, "the upstream has been checked", func() bool { return f.healthEntry("docs").Get("connection").Str == "needs_reauth" })
	f.login()
	expire, revoke := func() { f.advance(oauthtest.Lifetime) }, func() { f.issuer.Revoke("access") }
	// An instance knows that a token has expired. It learns of a revocation only from the upstream's rejection.
	arrivals, rejections := func() int { return int(arrived.Load()) }, func() int { return f.issuer.Count("rejected") }
	for round, step := range []struct {
		invalidateToken   func()
		callsNeedingToken func() int
	}{{expire, arrivals}, {revoke, rejections}, {revoke, rejections}} {
		before := step.callsNeedingToken()
		f.issuer.On("/token", func(w http.ResponseWriter, r *http.Request) {
			testkit.Until(t, "all calls need the next token", func() bool { return step.callsNeedingToken() >= before+100 })
			f.issuer.Answer(w, r)
		})
		step.invalidateToken()
		for _, reply := range testkit.Concurrently(100, func() *mcptest.Reply { return client.Call("write") }) {
			reply.Result()
		}
		require.Equal(t, round+1, f.issuer.Count("refresh_token"))
		require.Equal(t, 100*(round+1), f.upstream.Count("write"))
	}
	f.readOperatorViews()
}

func TestSchedulerRefreshesTokensBeforeTheyExpire(t *testing.T) {
	f := newProtectedFleet(t, "health_check_interval: 0", "tool_sync_interval: 0")
	f.login()
	rejected := f.issuer.Count("rejected")
	for refreshes := range 3 {
		f.tick(44 * time.Minute)
		require.Equal(t, refreshes, f.issuer.Count("refresh_token"))
		f.tick(time.Minute)
		require.Equal(t, refreshes+1, f.issuer.Count("refresh_token"))
		f.client.Call("write").Result()
	}
	require.Equal(t, rejected, f.issuer.Count("rejected"))
	f.requireStatus(healthyStatus)
}

func TestTokenEndpointThatIsDownNeedsNoNewSignIn(t *testing.T) {
	f := newProtectedFleet(t)
	f.login()
	f.issuer.On("/token", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader([]int{http.StatusBadGateway, http.StatusUnauthorized, http.StatusForbidden}[f.issuer.Count("/token")%3]) // as a proxy might
	})
	f.tick(45 * time.Minute)
	require.Equal(t, "Token refresh is failing", f.requireStatus("active ready closed: degraded view_logs").Get("health.summary").Str)
	f.client.Call("write").Result()

	for range 10 {
		f.tick(15 * time.Minute)
		asked := f.issuer.Count("/token")
		for range 5 {
			f.client.Call("write").Failed("unreachable", "no")
		}
		require.Equal(t, asked, f.issuer.Count("/token"), "calls wait for the backoff")
		f.requireStatus("active ready closed: degraded view_logs")
	}
	f.issuer.On("/token", nil)
	f.advance(time.Minute)
	f.client.Call("write").Result()
	f.tick(5 * time.Minute)
	f.requireStatus(healthyStatus)
	f.readOperatorViews()
}

func TestDeadCredentialsFollowTheSignInRetrySchedule(t *testing.T) {
	f := newProtectedFleet(t)
	f.login()
	f.issuer.Revoke("access", "refresh")
	f.advance(propagationTime)
	f.client.Call("write").Failed("needs_reauth", "no")
	f.advance(propagationTime)
	traffic := func() [2]int { return [2]int{f.issuer.Count("rejected"), f.issuer.Count("/token")} }
	before := traffic()
	for range 10 {
		require.Contains(t, f.client.Call("write").Get("error.message").Str, "`breakwater login docs`")
	}
	require.Equal(t, 1, f.tick(time.Second))
	require.Contains(t, f.requireStatus(needsLoginStatus).Get("health.detail").Str, "invalid_grant")
	require.Equal(t, before, traffic())

	for _, wait := range []time.Duration{5 * time.Minute, 15 * time.Minute, time.Hour, 4 * time.Hour, 24 * time.Hour, 24 * time.Hour} {
		before = traffic()
		f.requireCheckDueIn(wait)
		f.client.Call("write").Failed("needs_reauth", "no")
		require.Equal(t, before[1]+1, traffic()[1], "one try after each wait")
		require.LessOrEqual(t, traffic()[0], before[0]+1)
	}
	f.login()
	f.requireStatus(healthyStatus)
	f.readOperatorViews()
}

func TestUpstreamThatRejectsEveryTokenCostsTwoRefreshes(t *testing.T) {
	f := newProtectedFleet(t)
	f.login()
	f.advance(propagationTime)
	f.upstream.On(mcptest.Everything, mcptest.Status(http.StatusUnauthorized))
	for range 10 {
		f.client.Call("write").Failed("needs_reauth", "no")
		f.advance(propagationTime)
	}
	f.tick(0)
	f.requireStatus(needsLoginStatus)
	require.Equal(t, 2, f.issuer.Count("refresh_token"), "one for the calls, and one for the check")

	f.repairUpstream()
	f.requireCheckDueIn(5 * time.Minute)
	f.requireStatus(healthyStatus)
}

func TestRefreshOutlivesItsCallerAndAnOutageOfRedis(t *testing.T) {
	f := newProtectedFleet(t)
	f.login()
	ctx, hangUp := context.WithCancel(t.Context())
	gatewayNoticed := make(chan struct{})
	url := f.observedURL(f.a, func(r *http.Request) { context.AfterFunc(r.Context(), func() { close(gatewayNoticed) }) })
	f.issuer.On("/token", func(w http.ResponseWriter, r *http.Request) {
		hangUp()
		f.redisProxy.Cut()
		testkit.Receive(t, gatewayNoticed)
		f.issuer.Answer(w, r)
	})
	f.advance(oauthtest.Lifetime)
	f.client.At(url).StartContext(ctx, "tools/call", `{"name":"write"}`)
	f.client.At(f.a.url).Call("write").Result()
	f.issuer.On("/token", nil)
	f.client.At(f.b.url).Call("write").Failed("unreachable", "no") // it refreshes nothing without Redis

	f.redisProxy.Restore()
	testkit.Until(t, "the other instance has the token", func() bool {
		f.advance(time.Millisecond)
		return f.healthEntry("docs").Get("token_expires_at").Time().After(f.clock.Now())
	})
	f.issuer.Revoke("access")
	f.advance(time.Minute)
	f.client.At(f.b.url).Call("write").Result()
	require.Equal(t, 2, f.issuer.Count("refresh_token"))
}

func TestClientCredentialsNeedNoPerson(t *testing.T) {
	const grant = "oauth: {grant: client_credentials, client_id: " + oauthtest.ClientID + ", client_secret: "
	f := newProtectedFleet(t, grant+"hush-wrong}")
	f.tick(0)
	require.Contains(t, f.requireStatus(needsLoginStatus).Get("health.detail").Str, "invalid_client")
	f.adminAction("login").Refused(http.StatusBadGateway, "invalid_client")

	f.reconfigure(grant + oauthtest.ClientSecret + "}")
	asked := f.issuer.Count("client_credentials")
	for _, reply := range testkit.Concurrently(20, func() *mcptest.Reply { return f.client.Call("write") }) {
		reply.Result()
	}
	f.tick(0)
	f.requireStatus(healthyStatus)
	f.tick(45 * time.Minute)
	require.Equal(t, asked+2, f.issuer.Count("client_credentials"))

	f.client.Call("scope:admin").Failed("denied", "no")
	require.False(t, f.adminAction("login").Get("url").Exists())
	f.advance(propagationTime)
	f.client.Call("scope:admin").Result()
	f.readOperatorViews()
}

func TestToolThatAlwaysAnswers401LocksNobodyOut(t *testing.T) {
	f := newProtectedFleet(t)
	f.login()
	f.upstream.On("locked", mcptest.Status(http.StatusUnauthorized))
	f.client.Call("locked").Failed("needs_reauth", "no")
	f.issuer.Revoke("access")
	f.tick(time.Second)
	f.advance(propagationTime)
	f.client.Call("write").Result()
}

func TestFailingRefreshEndsWithItsConfig(t *testing.T) {
	f := newProtectedFleet(t, "oauth: {grant: client_credentials, client_id: a, client_secret: hush-b}")
	f.issuer.On("/token", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	f.tick(0)
	f.requireStatus("active disconnected closed: degraded view_logs")
	f.upstream.Intercept(nil)
	f.reconfigure()
	f.tick(time.Minute)
	f.requireStatus(healthyStatus)
	schedule := f.redis.Client.ZRangeWithScores(t.Context(), "bw:{bw}:schedule", 0, -1).Val()
	require.NotEmpty(t, schedule)
	for _, due := range schedule {
		require.Greater(t, int64(due.Score), f.clock.Now().Add(time.Second).UnixMicro(), "the scheduler would spin")
	}
}
