package acceptance

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

// firstBackoff is the longest that a circuit stays open the first time.
const firstBackoff = 1200 * time.Millisecond

// failProbes makes an upstream fail the gateway's probes, so that failed calls count towards its circuit.
// Otherwise the gateway finds the server alive, and backs off only from the failing tool.
func failProbes(upstream *mcptest.Server) (stop func()) {
	return upstream.Override(mcptest.Status(http.StatusInternalServerError), "ping", "server/discover", "initialize")
}

// openCircuit opens the circuit with five failures, spread over the instances.
func (f *fleet) openCircuit(client *mcptest.Client) {
	f.t.Helper()
	defer failProbes(f.upstream)()
	f.upstream.On("broken", mcptest.Status(http.StatusInternalServerError))
	for range 5 {
		client.Call("broken").Failed("upstream_error", "unknown")
	}
	f.advance(propagationTime)
}

func TestFiveFailuresOpenTheCircuitOnAllInstances(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		bystander := f.newInstance()
		client.At(bystander.url).Call("warm").Result()
		f.openCircuit(client)

		for _, at := range []*instance{f.a, f.b, bystander, f.newInstance()} {
			wait := client.At(at.url).Call("write").Failed("circuit_open", "no").Get("retry_after_ms").Int()
			require.InDelta(t, 500, wait, 201)
		}
		require.Zero(t, f.upstream.Count("write"))
	})
}

func TestOneCallInTheFleetIsTheTrial(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		f.openCircuit(client)
		f.advance(firstBackoff)
		release := make(chan struct{})
		f.upstream.On("write", succeedAfter(release))

		replies := make(chan *mcptest.Reply, 100)
		for range 100 {
			go func() { replies <- client.Call("write") }()
		}
		for range 99 {
			testkit.Receive(t, replies).Failed("circuit_open", "no")
		}
		close(release)
		testkit.Receive(t, replies).Result()
		require.Equal(t, 1, f.upstream.Count("write"))

		client.Call("write").Result()
		client.Call("write").Result()
	})
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	f := newFleet(t, "max_backoff: 20s")
	f.openCircuit(f.client)
	f.advance(firstBackoff)
	client := f.client.At(f.a.url)
	failProbes(f.upstream)
	for _, seconds := range []float64{2, 4, 8, 16, 20, 20} {
		client.Call("broken").Failed("upstream_error", "unknown")
		wait := client.Call("broken").Failed("circuit_open", "no").Get("retry_after_ms").Int()
		require.InEpsilon(t, seconds*1000, wait, 0.201)
		f.advance(time.Duration(wait) * time.Millisecond)
	}

	client.Call("write").Result()
	f.openCircuit(f.client)
	f.advance(firstBackoff)
	client.Call("write").Result()
}

func TestFirstMessageOfATrialCallClosesTheCircuit(t *testing.T) {
	f := newFleet(t)
	f.openCircuit(f.client)
	f.advance(firstBackoff)
	f.upstream.On("slow", func(x *mcptest.Exchange) {
		x.Event("", mcptest.Progress)
		x.Hang()
	})
	f.client.StartCall("slow").Next()
	f.client.Call("write").Result()
	f.client.Call("write").Result()
}

func TestInconclusiveTrialLetsAnotherCallBeTheTrial(t *testing.T) {
	f := newFleet(t)
	f.openCircuit(f.client)
	f.advance(firstBackoff)

	f.upstream.On("locked", mcptest.Status(http.StatusUnauthorized))
	f.client.Call("locked").Failed("needs_reauth", "no")

	f.upstream.On("slow", hang)
	ctx, hangUp := context.WithCancel(t.Context())
	go f.client.StartContext(ctx, "tools/call", `{"name":"slow"}`)
	f.awaitRequests("slow", 1)
	hangUp()
	testkit.Until(t, "another call is the trial", func() bool { return f.client.Call("write").Reason() == "" })
}

func TestBusyUpstreamThatFailsNowAndThenStaysClosed(t *testing.T) {
	f := newSerialFleet(t)
	const calls, workers = 3000, 10
	random := rand.New(rand.NewPCG(5, 100))
	fails := make([]bool, calls)
	for i := range fails {
		fails[i] = random.Float64() < 0.05
	}
	var next, failed atomic.Int64
	f.upstream.On("flaky", func(x *mcptest.Exchange) {
		f.advance(time.Millisecond)
		if fails[next.Add(1)-1] {
			failed.Add(1)
			x.Drop()
		}
		x.Succeed()
	})

	testkit.Concurrently(workers, func() bool {
		for range calls / workers {
			f.client.Call("flaky")
		}
		return true
	})
	require.Equal(t, calls, f.upstream.Count("flaky"), "the circuit refused no call")
	require.Greater(t, failed.Load(), int64(100))
}

func TestSuccessOnAnotherInstanceEndsTheStreak(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("broken", drop)
	failProbes(f.upstream)
	for range 3 {
		for range 4 {
			f.client.At(f.a.url).Call("broken").Failed("upstream_error", "unknown")
		}
		f.advance(propagationTime)
		f.client.At(f.b.url).Call("write").Result()
	}
}

func TestAnswersThatDoNotCountAsFailures(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		f.upstream.On("sorry", func(x *mcptest.Exchange) { x.Result(`{"content":[],"isError":true}`) })
		for range 1000 {
			require.True(t, client.Call("sorry").Result().Get("isError").Bool())
		}
		for tool, script := range map[string]func(*mcptest.Exchange){
			"rpc_error":    rpcError(http.StatusOK, -32603, "oops"),
			"rpc_500":      rpcError(http.StatusInternalServerError, -32603, "oops"),
			"bad_request":  mcptest.Status(http.StatusBadRequest),
			"unauthorized": mcptest.Status(http.StatusUnauthorized),
			"forbidden":    mcptest.Status(http.StatusForbidden),
			"too_large":    mcptest.Status(http.StatusRequestEntityTooLarge),
			"throttled":    mcptest.Status(http.StatusTooManyRequests),
		} {
			f.upstream.On(tool, script)
			client.Call(tool)
			f.advance(propagationTime)
			require.True(t, client.Call("write").Get("result").Exists(), "after %s", tool)
		}
	}, "failure_threshold: 1")
}

func TestAnswersThatCountAsFailures(t *testing.T) {
	f := newFleet(t, "failure_threshold: 1", "max_backoff: 1s")
	failProbes(f.upstream)
	for tool, script := range map[string]func(*mcptest.Exchange){
		"reset":      drop,
		"server":     mcptest.Status(http.StatusInternalServerError),
		"html":       func(x *mcptest.Exchange) { x.Respond(http.StatusOK, "<html>Sign in</html>") },
		"empty":      func(x *mcptest.Exchange) { x.Respond(http.StatusAccepted, "") },
		"other_id":   func(x *mcptest.Exchange) { x.Respond(http.StatusOK, `{"jsonrpc":"2.0","id":"x","result":{}}`) },
		"bad_events": func(x *mcptest.Exchange) { x.Event("", "not json") },
	} {
		f.upstream.On(tool, script)
		f.client.Call(tool).Failed("upstream_error", "unknown")
		f.advance(propagationTime)
		require.Equal(t, "circuit_open", f.client.Call("write").Reason(), "after %s", tool)
		f.advance(firstBackoff)
		f.client.Call("write").Result()
	}
}

func TestRetryAfterPausesTheFleet(t *testing.T) {
	f := newFleet(t, "failure_threshold: 1", "max_backoff: 1m")
	for _, step := range []struct {
		status           int
		header, executed string
		pause            time.Duration
	}{
		{http.StatusTooManyRequests, "30", "no", 30 * time.Second},
		{http.StatusServiceUnavailable, "86400", "unknown", time.Minute},
	} {
		f.upstream.On("busy", mcptest.Status(step.status, "Retry-After", step.header))
		require.Equal(t, step.pause.Milliseconds(), f.client.Call("busy").Failed("rate_limited", step.executed).Get("retry_after_ms").Int())
		f.advance(step.pause - time.Second)
		for range 2 {
			require.InDelta(t, 1000, f.client.Call("write").Failed("rate_limited", "no").Get("retry_after_ms").Int(), 10)
		}
		f.advance(time.Second)
		for _, reply := range testkit.Concurrently(10, func() *mcptest.Reply { return f.client.Call("write") }) {
			reply.Result()
		}
	}
}

// openCircuit checks that each of its five calls fails at the upstream, so none may be refused by an open circuit.
func TestThresholdZeroNeverOpens(t *testing.T) {
	f := newFleet(t, "failure_threshold: 0")
	f.openCircuit(f.client)
	f.openCircuit(f.client)
	f.client.Call("write").Result()
}

func TestChangedURLStartsWithAClosedCircuit(t *testing.T) {
	f := newFleet(t)
	f.openCircuit(f.client)
	f.upstream = mcptest.NewServer(t)
	f.reconfigure()
	f.client.Call("write").Result()
}

func TestHungUpstreamDelaysNoOther(t *testing.T) {
	f := newFleet(t)
	other := mcptest.NewServer(t)
	f.writeConfig("mcpServers: {docs: {url: " + f.upstream.URL + "}, other: {url: " + other.URL + "}}")
	f.reload()
	f.upstream.On("slow", hang)
	for range 50 {
		go f.client.Call("slow")
	}
	f.awaitRequests("slow", 50)
	f.openCircuit(f.client)
	f.clientAt("/mcp/other").Open(mcptest.Legacy).Call("write").Result()
}

func TestHotPathBarelyTouchesRedis(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		client = client.At(f.a.url)
		client.Call("write").Result()
		f.flush() // so that Redis has the scripts
		f.advance(propagationTime)
		client.Call("write").Result()
		trips := func(calls int) int {
			before := f.redisProxy.RoundTrips()
			for range calls {
				client.Call("write").Result()
			}
			return f.redisProxy.RoundTrips() - before
		}
		require.Zero(t, trips(100), "while the cache is fresh")
		f.advance(250 * time.Millisecond)
		require.Equal(t, 1, trips(100), "after the cache has expired")
	})
}

func TestCancelledTrialLetsAnotherCallBeTheTrial(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	f.openCircuit(client)
	f.advance(firstBackoff)
	f.upstream.On("slow", hang)
	trial := testkit.Go(func() *mcptest.Reply {
		return client.Post(`{"jsonrpc":"2.0","id":"t","method":"tools/call","params":{"name":"slow"}}`)
	})
	f.awaitRequests("slow", 1)
	client.Post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"t"}}`)
	testkit.Receive(t, trial).Unanswered()
	client.Call("write").Result()
}

func TestResumedCallsCountForTheCircuit(t *testing.T) {
	const threshold = "failure_threshold: 2"
	f := newFleet(t, threshold)
	client := f.openSession().At(f.a.url)
	f.upstream.On("broken", drop)
	failProbes(f.upstream)
	f.upstream.On("polled", func(x *mcptest.Exchange) { x.Event(x.Get("id").Raw, "") })
	begin := func() (eventID string) { return client.Call("polled").Events[0].ID }
	resume := func(eventID string) *mcptest.Reply {
		return client.With("Last-Event-Id", eventID).Do(http.MethodGet, "")
	}
	answer := func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","id":`+x.Header.Get("Last-Event-Id")+`,"result":{}}`)
	}

	f.upstream.On(mcptest.Get, answer)
	client.Call("broken")
	resume(begin()).Result()
	client.Call("broken")

	f.upstream.On(mcptest.Get, func(x *mcptest.Exchange) {
		x.Stream("")
		x.Hang()
	})
	eventID := begin()
	f.reconfigure(threshold, "call_timeout: 500ms")
	resume(eventID).Failed("timeout", "unknown")
	f.awaitRequests("notifications/cancelled", 1)
	client.Call("write").Failed("circuit_open", "no")

	f.reconfigure(threshold)
	f.advance(firstBackoff)
	f.upstream.On(mcptest.Get, answer)
	resume(begin()).Result()
	client.Call("broken")
	client.Call("write").Result()
}

func TestPooledConnectionsThatCloseTogetherCountOnce(t *testing.T) {
	inBothEras(t, func(_ *testing.T, f *fleet, client *mcptest.Client) {
		const calls = 12
		failProbes(f.upstream)
		client = client.At(f.a.url)
		// together starts all the calls, each on its own connection, before it lets any of them end.
		together := func(tool string, end func(*mcptest.Exchange)) {
			release := make(chan struct{})
			f.upstream.On(tool, func(x *mcptest.Exchange) { x.Await(release); end(x) })
			var running sync.WaitGroup
			for range calls {
				running.Go(func() { client.Call(tool) })
			}
			f.awaitRequests(tool, calls)
			close(release)
			running.Wait()
		}
		together("warm", func(x *mcptest.Exchange) { x.Respond(http.StatusOK, x.ResultMessage(`{}`)) })
		together("closed", drop)
		f.upstream.On("broken", drop)
		for range 4 {
			client.Call("broken").Failed("upstream_error", "unknown")
		}
		client.Call("write").Failed("circuit_open", "no")

		f.advance(firstBackoff)
		client.Call("write").Result()
		together("reset", drop) // on new connections, each counts
		client.Call("write").Failed("circuit_open", "no")
	})
}
