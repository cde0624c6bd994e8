//go:build chaos

package e2e

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

var seed = flag.Uint64("chaos.seed", 1, "decides the calls and the faults, though not how they interleave")

const chaosConfig = `
defaults: {health_check_interval: 1s, unstable_interval: 500ms, probe_timeout: 2s, max_backoff: 2s, call_timeout: %s, %s}
mcpServers: {old: {%s}, new: {%s}}
callers: {c0: {key: k0}, c1: {key: k1}, c2: {key: k2}}`

// chaosRun is one scenario: three instances on one store, between clients of both eras and an upstream of each.
type chaosRun struct {
	t      *testing.T
	random *rand.Rand
	redis  *redistest.Server
	ledger *ledger
	// servers are all that stand behind the two upstreams, and upstreams those of them that run in this process.
	servers   []server
	upstreams []*ledgerUpstream
	nginx     *nginx
	clients   []*chaosClient
	start     func(index int) instance
	instances [3]chaosInstance
	// mustSucceed holds predicates. A call for which any of them is true may not fail.
	mustSucceed []func(attempt) bool
	// afterwards holds more checks, for when the load has ended.
	afterwards []func()

	mu         sync.Mutex
	inRotation []string
}

// chaosInstance is an instance, with its number of goroutines and open files before its first call.
type chaosInstance struct {
	instance
	goroutines, files int
}

func newChaosRun(t *testing.T, f fault) *chaosRun {
	t.Helper()
	s := &chaosRun{t: t, random: rand.New(rand.NewPCG(*seed, 0)), ledger: &ledger{entries: map[string]ledgerEntry{}}}
	if f.store == nil {
		f.store = func(tb testing.TB) *redistest.Server { return redistest.Real(tb) } //nolint:thelper // only an adapter
	}
	if f.layout == nil {
		f.layout = (*chaosRun).direct
	}
	legacy, modern := f.layout(s)
	s.redis = f.store(t)
	config := fmt.Sprintf(chaosConfig, cmp.Or(f.callTimeout, 10*time.Second), f.keys, legacy, modern)
	key := "BREAKWATER_SECRET_KEY=" + secret.NewKey()
	s.start = func(index int) instance {
		if f.skew == 0 {
			return serve(t, s.redis, config, key)
		}
		return skewed.serve(t, s.redis, config, key, fmt.Sprint("CLOCK_OFFSET=", f.skew*time.Duration(index-1)/2))
	}
	for index := range s.instances {
		s.launch(index)
	}
	s.awaitHealthy()
	for i := range 24 {
		upstream := []string{"old", "new"}[i/2%2]
		c := &chaosClient{chaosRun: s, legacy: i%2 == 0, crossesEras: i%2 != i/2%2, path: "/mcp/" + upstream}
		c.random = rand.New(rand.NewPCG(*seed, uint64(i+1)))
		if i/4%2 == 1 {
			c.path, c.prefix = "/mcp", upstream+"__"
		}
		era := []string{"legacy", "modern"}[i%2]
		c.name = fmt.Sprintf("%d %s %s %s", i, era, c.path, c.prefix)
		c.sessionless = mcptest.NewClient(t).With("Authorization", fmt.Sprint("Bearer k", i/8))
		c.client.Store(c.sessionless)
		if c.legacy {
			c.open()
		}
		s.clients = append(s.clients, c)
	}
	return s
}

func (s *chaosRun) launch(index int) {
	m := chaosInstance{instance: s.start(index)}
	m.goroutines, m.files = m.usage(s.t)
	s.instances[index] = m
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inRotation = append(s.inRotation, m.base)
}

// removeFromRotation takes an instance out of the load balancer.
func (s *chaosRun) removeFromRotation(index int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inRotation = slices.DeleteFunc(s.inRotation, func(base string) bool { return base == s.instances[index].base })
}

func (s *chaosRun) anyInstance() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inRotation[rand.IntN(len(s.inRotation))]
}

func (m chaosInstance) get(t *testing.T, path string) *mcptest.Reply {
	t.Helper()
	return mcptest.NewClient(t, m.base+path).With("Connection", "close").Do(http.MethodGet, "")
}

func (m chaosInstance) usage(t *testing.T) (goroutines, files int) {
	t.Helper()
	metrics := m.get(t, "/metrics").Body
	return int(metric(t, metrics, "go_goroutines")), int(metric(t, metrics, "process_open_fds"))
}

// awaitHealthy returns once every instance has the store, and each upstream has passed a new check.
func (s *chaosRun) awaitHealthy() {
	since := time.Now().Add(time.Second) // a clock may be ahead
	for _, m := range s.instances {
		testkit.Until(s.t, "the fleet is healthy", func() bool {
			time.Sleep(50 * time.Millisecond)
			report := m.get(s.t, "/health")
			return report.Get("store.status").Str == "ok" && report.Get("upstreams.#.[connection,callable]").Raw == `[["ready",true],["ready",true]]` &&
				report.Get("upstreams.0.last_check").Time().After(since) && report.Get("upstreams.1.last_check").Time().After(since)
		})
	}
}

// forbidFailures requires that a call succeeds if it begins from now on, and ends before stop is called.
func (s *chaosRun) forbidFailures() (stop func()) {
	return s.forbidFailuresOf(func(attempt) bool { return true })
}

// forbidFailuresWithoutRedis is like forbidFailures, but exempts the calls that need Redis, and lasts to the end of the run.
func (s *chaosRun) forbidFailuresWithoutRedis() {
	s.forbidFailuresOf(func(a attempt) bool { return !a.needsStore })
}

func (s *chaosRun) forbidFailuresOf(applies func(attempt) bool) (stop func()) {
	from, until := time.Now(), time.Now().Add(time.Hour)
	s.mustSucceed = append(s.mustSucceed, func(a attempt) bool {
		return a.began.After(from) && a.ended.Before(until) && applies(a)
	})
	return func() { until = time.Now() }
}

// runUnderLoad injects the fault under load. No call may fail before the fault, or once the fleet has recovered by itself.
func (s *chaosRun) runUnderLoad(f fault) {
	endWarmUp := s.forbidFailures()
	ctx, stop := context.WithCancel(s.t.Context())
	var warming, load sync.WaitGroup
	defer load.Wait()
	defer stop()
	for _, c := range s.clients {
		warming.Go(func() {
			for _, m := range s.instances {
				c.write(m.base, "write")
			}
		})
	}
	warming.Wait()
	for _, c := range s.clients {
		load.Go(func() { c.writeUntilDone(ctx) })
		if c.legacy {
			load.Go(func() { c.listen(ctx) })
		}
	}
	time.Sleep(time.Second)
	endWarmUp()
	f.inject(s)
	s.awaitHealthy()
	s.forbidFailures()
	time.Sleep(time.Second)
	stop()
	load.Wait()
	for _, c := range s.clients {
		for _, retry := range c.undeliveredAnswers { // otherwise the detached call would wait for half an hour
			c.via(s.anyInstance()).Request("tools/call", retry)
		}
	}
}

// audit compares what the clients were told with the ledger, and returns how many calls failed.
func (s *chaosRun) audit() (failed int) {
	outcomes, mustSucceed, broken := map[outcome]int{}, 0, map[string][]string{}
	for _, c := range s.clients {
		for _, a := range c.attempts {
			runs, mayNotFail := s.ledger.of(a.token).runs, slices.ContainsFunc(s.mustSucceed, func(covers func(attempt) bool) bool { return covers(a) })
			outcomes[a.outcome]++
			if mayNotFail {
				mustSucceed++
			}
			for violation, violated := range map[string]bool{
				"ran twice":                        runs > 1,
				"ran, but was reported as not run": a.outcome == notRun && runs > 0,
				"succeeded, but did not run":       a.outcome == succeeded && runs == 0,
				"got another call's message":       a.outcome == misdelivered,
				"failed where none may":            mayNotFail && a.outcome != succeeded,
			} {
				if violated {
					broken[violation] = append(broken[violation], fmt.Sprint(a.token, " at ", a.began.Format("05.000"), " ", a.reply))
				}
			}
		}
	}
	for violation, calls := range broken {
		s.t.Errorf("%d calls %s, such as:\n%s", len(calls), violation, strings.Join(calls[:min(len(calls), 4)], "\n"))
	}
	require.Greater(s.t, mustSucceed, 2*len(s.clients))
	s.t.Logf("succeeded: %d, not run: %d, unknown: %d; %d were not allowed to fail", outcomes[succeeded], outcomes[notRun], outcomes[unknown], mustSucceed)
	return outcomes[notRun] + outcomes[unknown]
}

// permanentKey matches the keys that have no lifetime. The events and the history are bounded by a count instead.
var permanentKey = regexp.MustCompile(`^bw:(\{bw\}:(format|admin|definitions|tokens|events|schedule)|\{traffic\}:calls(:totals)?)$`)

// checkForLeaks ends the clients' sessions, and looks for what is left behind.
func (s *chaosRun) checkForLeaks(failedCalls int) {
	for _, c := range s.clients {
		if c.legacy {
			assert.Equal(s.t, http.StatusNoContent, c.via(s.anyInstance()).Do(http.MethodDelete, "").Status)
		}
		c.sessionless.CloseIdleConnections()
	}
	for _, u := range s.upstreams {
		u.endGatewayStreams() // the gateway would keep them for 5 min, to answer pings for modern clients
	}
	if len(s.servers) > len(s.upstreams) { // only a restart ends those of a server in another process
		s.servers[0].stop(0)
		time.Sleep(2 * grace)
		s.servers[0].start()
	}
	// Apart from its pool for Redis, an instance may have a check under way, or a connection to each server for the checks.
	spareGoroutines, spareFiles := 3*len(s.servers), len(s.servers)+1
	assert.EventuallyWithT(s.t, func(t *assert.CollectT) {
		opened := 0
		for _, m := range s.instances {
			goroutines, files := m.usage(s.t)
			assert.LessOrEqual(t, goroutines, m.goroutines+spareGoroutines, "goroutines")
			opened += files - m.files - spareFiles
		}
		assert.LessOrEqual(t, opened, s.redis.Connections(s.t), "open files")
		connections := 0
		for _, u := range s.upstreams {
			connections += int(u.connections.Load())
		}
		assert.LessOrEqual(t, connections, len(s.servers)*len(s.instances), "connections at the upstreams")
	}, testkit.WaitLimit, 250*time.Millisecond)
	for _, key := range s.redis.Keys(s.t, "*") {
		assert.True(s.t, permanentKey.MatchString(key) || s.redis.Client.PTTL(s.t.Context(), key).Val() != -1, "%s never expires", key)
	}
	assert.LessOrEqual(s.t, len(s.redis.Keys(s.t, "bw:session:*")), 3, "only each caller's derived session for modern requests is left")
	assert.LessOrEqual(s.t, len(s.redis.Keys(s.t, "bw:mailbox:*")), failedCalls, "only a call that failed may leave a mailbox to expire")
}
