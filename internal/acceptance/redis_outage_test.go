package acceptance

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/testkit"
)

// awaitRedisRecovery waits until both instances use Redis again.
func (f *fleet) awaitRedisRecovery() {
	f.t.Helper()
	for _, at := range []*instance{f.a, f.b} {
		testkit.Until(f.t, "an instance is back on Redis", func() bool {
			probe := f.client.At(at.url).With("Mcp-Session-Id", "AAAAAAAAAAAAAAAAAAAAAAAAAA")
			return probe.Post(`{"jsonrpc":"2.0","id":1,"method":"ping"}`).Status == http.StatusNotFound
		})
	}
	f.advance(propagationTime)
}

func TestWarmInstancesGoOnWithoutRedis(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*nettest.FaultProxy){"gone": (*nettest.FaultProxy).Cut, "frozen": (*nettest.FaultProxy).Silence} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			known, unseen := f.openSession(), f.client.At(f.a.url).Open(mcptest.Legacy)
			fail(f.redisProxy)

			for range 10 {
				f.advance(propagationTime)
				known.Call("write").Result()
				f.client.Call("write").Result()
				known.Call("write").Result()
			}
			unseen.At(f.b.url).Call("write").Refused(http.StatusServiceUnavailable, "state store")
			f.client.Post(mcptest.InitializeRequest(mcptest.Legacy)).Refused(http.StatusServiceUnavailable, "state store")
			known.Do(http.MethodDelete, "").Refused(http.StatusServiceUnavailable, "state store")
			require.Equal(t, http.StatusOK, f.client.At(f.a.base+"/readyz").Do(http.MethodGet, "").Status)
			testkit.Until(t, "the session that could not be stored is ended", func() bool { return f.upstream.Sessions() == 2 })

			f.redisProxy.Restore()
			f.awaitRedisRecovery()
			unseen.At(f.b.url).Call("write").Result()
			f.openSession().Call("write").Result()
		})
	}
}

func TestEachInstanceHealsForItselfWithoutRedis(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	f.redisProxy.Cut()
	f.upstream.ForgetSessions(http.StatusNotFound)
	for range 6 {
		f.advance(propagationTime)
		client.Call("write").Result()
	}
	require.Equal(t, 3, f.upstream.Count("initialize"))

	f.redisProxy.Restore()
	f.awaitRedisRecovery()
	for range 4 {
		client.Call("write").Result()
	}
	client.At(f.newInstance().url).Call("write").Result()
	calls := f.upstream.Requests("write")
	last := calls[len(calls)-3:]
	require.Equal(t, []string{last[0].Session, last[0].Session}, []string{last[1].Session, last[2].Session}, "all agree on one session again")
	require.Equal(t, 3, f.upstream.Count("initialize"))
}

func TestSubscriptionMadeWithoutRedisIsStoredLater(t *testing.T) {
	f := newFleet(t)
	client := f.openSession().At(f.a.url)
	f.redisProxy.Cut()
	client.Request("resources/subscribe", `{"uri":"a:b"}`).Result()
	f.redisProxy.Restore()
	f.awaitRedisRecovery()
	client.Call("write").Result()

	f.upstream.ForgetSessions(http.StatusNotFound)
	client.At(f.b.url).Call("write").Result()
	require.Equal(t, 2, f.upstream.Count("resources/subscribe"))
}

func TestEachInstanceHasItsOwnBreakerWithoutRedis(t *testing.T) {
	f := newFleet(t, "max_backoff: 1h")
	f.redisProxy.Cut()
	f.advance(propagationTime)
	f.openCircuit(f.client.At(f.a.url))
	f.client.At(f.a.url).Call("write").Failed("circuit_open", "no")
	f.client.At(f.b.url).Call("write").Result()
	testkit.Until(t, "a trial closes the circuit", func() bool { return f.client.At(f.a.url).Call("write").Reason() == "" })

	f.redisProxy.Restore()
	f.awaitRedisRecovery()
	f.openCircuit(f.client)
	f.client.Call("write").Failed("circuit_open", "no")
	f.client.Call("write").Failed("circuit_open", "no")
}

func TestOpenCircuitStaysOpenWithoutRedis(t *testing.T) {
	f := newFleet(t)
	f.openCircuit(f.client)
	f.client.Call("write").Failed("circuit_open", "no")
	f.client.Call("write").Failed("circuit_open", "no")
	f.redisProxy.Cut()
	f.advance(propagationTime / 2)
	f.client.Call("write").Failed("circuit_open", "no")
	f.advance(firstBackoff)
	f.client.Call("write").Result()
}

func TestUpstreamAddedWhileRedisIsAwayIsNotServed(t *testing.T) {
	f := newFleet(t)
	f.redisProxy.Cut()
	f.writeConfig("mcpServers: {new: {url: " + f.upstream.URL + "}}")
	f.reload()
	f.client.At(f.a.base+"/mcp/new").Call("write").Refused(http.StatusServiceUnavailable, "state store")
}

func TestFlushedScriptsAreLoadedAgain(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	require.NoError(t, f.redis.Client.ScriptFlush(t.Context()).Err())
	client.At(f.newInstance().url).Call("write").Result()
	f.openCircuit(client)
	client.Call("write").Failed("circuit_open", "no")
}

func TestEmptiedRedisLosesSessionsAndNothingElse(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	f.openCircuit(client)
	require.NoError(t, f.redis.Client.FlushAll(t.Context()).Err())
	f.advance(propagationTime)

	client.Call("write").Refused(http.StatusNotFound, "unknown session")
	client = f.openSession()
	client.Call("write").Result()
	f.openCircuit(client)
	client.Call("write").Failed("circuit_open", "no")
}

func TestFullRedisStillServesSessions(t *testing.T) {
	f := prepareFleet(t, realRedis).start()
	client := f.openSession()
	limit := func(bytes string) {
		require.NoError(t, f.redis.Client.ConfigSet(t.Context(), "maxmemory", bytes).Err())
	}
	limit("1")

	f.advance(propagationTime)
	client.At(f.newInstance().url).Call("write").Result()
	f.upstream.ForgetSessions(http.StatusNotFound)
	client.Call("write").Result()
	f.client.Post(mcptest.InitializeRequest(mcptest.Legacy)).Refused(http.StatusServiceUnavailable, "state store")
	f.openCircuit(client.At(f.a.url))
	client.At(f.a.url).Call("write").Failed("circuit_open", "no")

	limit("0")
	f.client.At(f.b.url).Open(mcptest.Legacy).Call("write").Result()
}

func TestUnknownStoreFormatIsRefused(t *testing.T) {
	f := newFleet(t)
	key := f.redis.Keys(t, "*:format")[0]
	require.NoError(t, f.redis.Client.Set(t.Context(), key, "99", 0).Err())

	_, err := app.New(t.Context(), f.options())
	require.ErrorContains(t, err, `has format "99" and this build knows only format "1"`)
	require.Equal(t, "99", f.redis.Client.Get(t.Context(), key).Val())
}

func TestInstanceThatLostRedisMakesNoSecondTrial(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("broken", drop)
	f.redisProxy.Cut()
	f.client.At(f.a.url).Call("broken")
	f.redisProxy.Restore()
	f.awaitRedisRecovery()
	f.openCircuit(f.client.At(f.b.url))
	f.advance(firstBackoff)

	f.upstream.On("slow", hang)
	go f.client.At(f.b.url).Call("slow")
	f.awaitRequests("slow", 1)
	f.client.At(f.a.url).Call("write").Failed("circuit_open", "no")
}
