//go:build chaos

package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// neighbourhood is three instances that a bystander shares with a noisy caller. The upstreams "legacy" and "modern" are
// healthy, apart from their tools "fail" and "hang". The upstream "other" is scripted, and the bystander does not use it.
type neighbourhood struct {
	t          *testing.T
	redisProxy *nettest.FaultProxy
	other      *mcptest.Server
	instances  [3]instance
}

// newNeighbourhood starts the instances. keys are defaults for all upstreams, and descriptors is each instance's limit of open files.
func newNeighbourhood(t *testing.T, keys string, descriptors int) *neighbourhood {
	t.Helper()
	n, healthy := &neighbourhood{t: t, other: mcptest.NewServer(t)}, startBenchServer(t, "upstream")
	var redisURL string
	n.redisProxy, redisURL = redistest.Real(t).BehindProxy(t)
	config := fmt.Sprintf(`
defaults: {%s}
mcpServers: {legacy: {url: %q}, modern: {url: %q}, other: {url: %q}}
callers: {noisy: {key: %s}, bystander: {key: bystander}, limited: {key: limited, rate_limit: 100/h}}`, keys, healthy, healthy+"/modern", n.other.URL, benchKey)
	for i := range n.instances {
		process := testkit.Start(t, []string{"BREAKWATER_ADDR=127.0.0.1:0", "BREAKWATER_REDIS_URL=" + redisURL, "BREAKWATER_CONFIG=" + config},
			"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0" serve`, descriptors), breakwater.path(t))
		n.instances[i] = instance{process, process.Await(listeningLog)}
	}
	testkit.Until(t, "all upstreams are listed", func() bool { return n.health("").Get("status").Str == "healthy" })
	return n
}

// manyDescriptors is enough for 3,000 calls at once.
const manyDescriptors = 16384

func (n *neighbourhood) health(upstream string) *mcptest.Reply {
	return apitest.NewOperator(n.t, n.instances[0].base).Do("GET /health/" + upstream)
}

// client returns a modern client that calls each instance in turn.
func (n *neighbourhood) client(key, path string) *mcptest.Client {
	return mcptest.NewClient(n.t, n.instances[0].base+path, n.instances[1].base+path, n.instances[2].base+path).With("Authorization", "Bearer "+key)
}

// tally counts outcomes.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(reply *mcptest.Reply) {
	outcome := outcomeOf(reply.Status, reply.Body[:min(len(reply.Body), 2<<10)])
	if reply.Err != nil {
		outcome = "no answer"
	}
	t.addAll(map[string]int{outcome: 1})
}

func (t *tally) addAll(counts map[string]int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	for outcome, count := range counts {
		t.counts[outcome] += count
	}
}

func (t *tally) snapshot() map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.counts)
}

// withBystander makes trouble while a bystander keeps opening sessions and calling, in both eras, on both routes and on new connections.
func (n *neighbourhood) withBystander(t *testing.T, trouble func()) {
	t.Helper()
	var (
		stopped  atomic.Bool
		running  sync.WaitGroup
		outcomes tally
	)
	for path, tool := range map[string]string{"/mcp/legacy": "echo", "/mcp/modern": "echo", "/mcp?upstreams=legacy": "legacy__echo", "/mcp?upstreams=modern": "modern__echo"} {
		modern := n.client("bystander", path).With("Connection", "close")
		running.Go(func() {
			for ; !stopped.Load(); time.Sleep(20 * time.Millisecond) {
				outcomes.add(modern.Call(tool))
				handshake := modern.Post(mcptest.InitializeRequest(mcptest.Legacy))
				outcomes.add(handshake)
				legacy := modern.With("Mcp-Session-Id", handshake.Header.Get("Mcp-Session-Id"), "Mcp-Protocol-Version", mcptest.Legacy)
				legacy.Session = handshake.Header.Get("Mcp-Session-Id")
				outcomes.add(legacy.Call(tool))
				legacy.Do(http.MethodDelete, "")
			}
		})
	}
	defer func() {
		stopped.Store(true)
		running.Wait()
		counts := outcomes.snapshot()
		t.Log("the bystander:", counts)
		assert.Len(t, counts, 1, "no call or handshake of the bystander's may fail")
		assert.Greater(t, counts["ok"], 24)
		for _, at := range n.instances {
			assert.NotContains(t, at.Output.String(), "Redis does not answer")
		}
		assert.NotContains(t, apitest.NewOperator(t, n.instances[0].base).OK("GET /admin/events?type=circuit&upstream=legacy").Body, "has opened")
	}()
	time.Sleep(300 * time.Millisecond)
	trouble()
	time.Sleep(300 * time.Millisecond)
}

// flood calls a tool 200 times a second, and returns the outcomes. It hangs up on the calls that are open at the end.
func (n *neighbourhood) flood(tool string, lasting time.Duration) map[string]int {
	ctx, hangUp := context.WithCancel(n.t.Context())
	defer hangUp()
	var calls sync.WaitGroup
	var outcomes tally
	modern := n.client(benchKey, "/mcp/legacy")
	clients := [2]*mcptest.Client{modern, modern.Open(mcptest.Legacy)}
	began := time.Now()
	for i := range int(lasting / (5 * time.Millisecond)) {
		time.Sleep(time.Until(began.Add(time.Duration(i) * 5 * time.Millisecond)))
		calls.Go(func() { outcomes.add(clients[i%2].StartContext(ctx, "tools/call", `{"name":"`+tool+`"}`).Finish()) })
	}
	hangUp()
	calls.Wait()
	n.t.Log("the noisy caller:", outcomes.snapshot())
	return outcomes.snapshot()
}

// volley has each instance get a third of count requests at once.
func (n *neighbourhood) volley(count int, at func(instance) *load) map[string]int {
	var outcomes tally
	var running sync.WaitGroup
	for i, gateway := range n.instances {
		l := at(gateway)
		running.Go(func() { outcomes.addAll(l.volley(n.t, (count+i)/len(n.instances))) })
	}
	running.Wait()
	n.t.Log("the noisy caller:", outcomes.snapshot())
	return outcomes.snapshot()
}

func TestChaosOfAFailingTool(t *testing.T) {
	for name, c := range map[string]struct {
		tool, keys  string
		descriptors int
		refusal     string
	}{
		"it answers 500":               {"fail", "", manyDescriptors, "circuit_open"},
		"it hangs until the timeout":   {"hang", "call_timeout: 2s", manyDescriptors, "circuit_open"},
		"it hangs with no end in view": {"hang", "", 512, "overloaded descriptors"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNeighbourhood(t, c.keys, c.descriptors)
			n.withBystander(t, func() {
				assert.Greater(t, n.flood(c.tool, fullOrShort(12*time.Second, 4*time.Second))[c.refusal], 200)
			})
			if c.refusal == "circuit_open" {
				require.Equal(t, `"`+c.tool+`" is failing`, n.health("legacy").Get("health.summary").Str)
			}
		})
	}
}

func TestChaosOfCallsThatHangUnderALowDescriptorLimit(t *testing.T) {
	t.Parallel()
	n := newNeighbourhood(t, "", 1024)
	release := make(chan struct{})
	n.other.On("slow", func(x *mcptest.Exchange) {
		x.Await(release)
		x.Succeed()
	})
	n.withBystander(t, func() {
		time.AfterFunc(fullOrShort(8*time.Second, 3*time.Second), func() { close(release) })
		outcomes := n.volley(600*len(n.instances), func(at instance) *load {
			return loadSpec{clients: 1, tool: "slow"}.at(t, at.base+"/mcp/other")
		})
		assert.Equal(t, n.other.Count("slow"), outcomes["ok"])
		assert.Equal(t, 600*len(n.instances), outcomes["ok"]+outcomes["overloaded descriptors"])
		assert.Greater(t, outcomes["ok"], 200*len(n.instances))
	})
	require.Equal(t, "healthy", n.health("").Get("status").Str)
}

func TestChaosOfBurstsWhileRedisIsFarAway(t *testing.T) {
	const calls = 3000
	n := newNeighbourhood(t, "", manyDescriptors)
	n.redisProxy.Delay(20 * time.Millisecond)
	toOne := func(l *load) map[string]int {
		outcomes := l.volley(t, calls)
		t.Log("the noisy caller:", outcomes)
		return outcomes
	}
	t.Run("they arrive at once", func(t *testing.T) {
		n.withBystander(t, func() {
			assert.Equal(t, map[string]int{"ok": calls}, toOne(loadSpec{clients: 1, tool: "legacy__echo"}.at(t, n.instances[0].base+"/mcp")))
		})
	})
	t.Run("they meet a rate limit of 100", func(t *testing.T) {
		n.withBystander(t, func() {
			outcomes := n.volley(calls, func(at instance) *load {
				l := loadSpec{clients: 1, modern: true}.at(t, at.base+"/mcp/modern")
				l.requests[0][0] = []byte(strings.Replace(string(l.requests[0][0]), "Bearer "+benchKey, "Bearer limited", 1))
				return l
			})
			assert.InDelta(t, 100, outcomes["ok"], 2)
			assert.Equal(t, calls, outcomes["ok"]+outcomes["429"])
		})
	})
	t.Run("they fail at once", func(t *testing.T) {
		release := make(chan struct{})
		n.other.On("doomed", func(x *mcptest.Exchange) {
			if n.other.Count("doomed") == calls {
				close(release)
			}
			x.Await(release)
			mcptest.Status(http.StatusInternalServerError)(x)
		})
		n.withBystander(t, func() {
			assert.Equal(t, map[string]int{"upstream_error": calls}, toOne(loadSpec{clients: 1, tool: "doomed"}.at(t, n.instances[0].base+"/mcp/other")))
		})
		written := apitest.NewOperator(t, n.instances[0].base).OK("GET /admin/upstreams/other/errors?limit=100").Get("events.#").Int()
		t.Log("their errors took", written, "writes")
		assert.Less(t, written, int64(100))
		assert.Equal(t, int64(calls), n.health("other").Get("counters.failed_calls").Int())
	})
}

func TestChaosOfLargeMessagesAcrossTheEras(t *testing.T) {
	n := newNeighbourhood(t, "", manyDescriptors)
	for _, c := range []struct {
		spec  loadSpec
		count int
	}{{largeRequest, 64}, {largeJSON, 12}, {largeEvent, 12}} {
		for _, c.spec.modern = range []bool{true, false}[:fullOrShort(2, 1)] {
			n.withBystander(t, func() {
				outcomes := c.spec.acrossTheEras(t, n.instances[0]).volley(t, c.count)
				t.Log("the noisy caller:", outcomes)
				assert.Equal(t, c.count, outcomes["ok"]+outcomes["overloaded max_buffered"])
				assert.Greater(t, outcomes["ok"], c.count/2)
			})
		}
	}
	peak := peakKiB(t, n.instances[0].Process) / 1024
	t.Logf("the instance took %.0f MiB at most", peak)
	require.Less(t, peak, 700.0)
	require.Zero(t, metric(t, mcptest.NewClient(t, n.instances[0].base+"/metrics").Do(http.MethodGet, "").Body, "breakwater_buffered_bytes"))
}

func TestChaosOfAnUpstreamThatIsReallyDown(t *testing.T) {
	for name, script := range map[string]func(*mcptest.Exchange){"it answers 500": mcptest.Status(http.StatusInternalServerError), "it hangs": (*mcptest.Exchange).Hang} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNeighbourhood(t, "call_timeout: 1s, health_check_interval: 0", manyDescriptors)
			client := n.client(benchKey, "/mcp/other").Open(mcptest.Legacy)
			n.other.On(mcptest.Everything, script)
			began := time.Now()
			for range 5 {
				require.NotEqual(t, "circuit_open", client.Call("write").Reason())
			}
			t.Logf("five calls took %v", time.Since(began).Round(time.Millisecond))
			require.Equal(t, "open", n.health("other").Get("circuit").Str)
			require.False(t, n.health("other").Get("failing_tools").Exists())
		})
	}
}

func TestChaosOfMaxConcurrency(t *testing.T) {
	t.Parallel()
	n := newNeighbourhood(t, "max_concurrency: 4", manyDescriptors)
	var (
		mu             sync.Mutex
		inFlight, most int
	)
	count := func(change int) (mostSoFar int) {
		mu.Lock()
		defer mu.Unlock()
		inFlight += change
		most = max(most, inFlight)
		return most
	}
	counted := func(work func(*mcptest.Exchange)) func(*mcptest.Exchange) {
		return func(x *mcptest.Exchange) {
			func() {
				defer count(-1) // work does not return if the gateway hangs up
				count(+1)
				work(x)
			}()
			x.Succeed()
		}
	}
	n.other.On("work", counted(func(*mcptest.Exchange) { time.Sleep(20 * time.Millisecond) }))
	n.other.On("stuck", counted((*mcptest.Exchange).Hang))

	// One caller has 60 clients and the other 4, and both get about as many calls through.
	until, served := time.Now().Add(fullOrShort(10*time.Second, 3*time.Second)), map[string]*tally{benchKey: {}, "bystander": {}}
	var clients sync.WaitGroup
	for key, size := range map[string]int{benchKey: 60, "bystander": 4} {
		modern := n.client(key, "/mcp/other")
		eras := [2]*mcptest.Client{modern, modern.Open(mcptest.Legacy)}
		for i := range size {
			clients.Go(func() {
				for time.Now().Before(until) {
					served[key].add(eras[i%2].Call("work"))
				}
			})
		}
	}
	clients.Wait()
	noisy, quiet := served[benchKey].snapshot(), served["bystander"].snapshot()
	t.Log("the noisy caller:", noisy, "the bystander:", quiet)
	require.Equal(t, [2]int{1, 1}, [2]int{len(noisy), len(quiet)}, "no call fails")
	require.Greater(t, 2*quiet["ok"], noisy["ok"])

	victim := n.client(benchKey, "/mcp/other").At(n.instances[2].base + "/mcp/other")
	for range 4 {
		go victim.Call("stuck")
	}
	testkit.Until(t, "one instance runs all four calls", func() bool { return n.other.Count("stuck") == 4 })
	n.instances[2].Kill()
	killed := time.Now()
	n.client("bystander", "").At(n.instances[0].base + "/mcp/other").Call("work").Result()
	t.Logf("a killed instance's calls stopped counting towards max_concurrency after %v", time.Since(killed).Round(100*time.Millisecond))
	require.Equal(t, 4, count(0))
}
