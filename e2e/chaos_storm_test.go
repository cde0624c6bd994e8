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

var skewed = newProgram("./skewed")

const stormConfig = `
defaults: {health_check_interval: 1s, unstable_interval: 500ms, probe_timeout: 2s, max_backoff: 2s, call_timeout: %s}
mcpServers: {old: {url: "http://%s"}, new: {url: "http://%s"}}
callers: {c0: {key: k0}, c1: {key: k1}, c2: {key: k2}}`

// storm is three instances on one store, between clients of both eras and an upstream of each.
type storm struct {
	t         *testing.T
	random    *rand.Rand
	redis     *redistest.Server
	ledger    *ledger
	upstreams []*bookkeeper
	customers []*customer
	start     func(place int) instance
	instances [3]member
	// spared picks the calls that may not fail.
	spared []func(attempt) bool

	mu       sync.Mutex
	rotation []string
}

// member is an instance, with what it used before its first call.
type member struct {
	instance
	goroutines, files int
}

func newStorm(t *testing.T, f fault) *storm {
	t.Helper()
	s := &storm{t: t, random: rand.New(rand.NewPCG(*seed, 0)), ledger: &ledger{runs: map[string]int{}}}
	if f.store == nil {
		f.store = func(tb testing.TB) *redistest.Server { return redistest.Real(tb) } //nolint:thelper // only an adapter
	}
	s.redis, s.upstreams = f.store(t), []*bookkeeper{newBookkeeper(t, s.ledger, false), newBookkeeper(t, s.ledger, true)}
	config := fmt.Sprintf(stormConfig, cmp.Or(f.callTimeout, 10*time.Second), s.upstreams[0].address, s.upstreams[1].address)
	key := "BREAKWATER_SECRET_KEY=" + secret.NewKey()
	s.start = func(place int) instance {
		if f.skew == 0 {
			return serve(t, s.redis, config, key)
		}
		return skewed.serve(t, s.redis, config, key, fmt.Sprint("CLOCK_OFFSET=", f.skew*time.Duration(place-1)/2))
	}
	for place := range s.instances {
		s.launch(place)
	}
	s.awaitWell()
	for i := range 24 {
		upstream := []string{"old", "new"}[i/2%2]
		c := &customer{storm: s, legacy: i%2 == 0, crosses: i%2 != i/2%2, path: "/mcp/" + upstream, random: rand.New(rand.NewPCG(*seed, uint64(i+1)))}
		if i/4%2 == 1 {
			c.path, c.prefix = "/mcp", upstream+"__"
		}
		c.name = fmt.Sprintf("%d %s %s %s", i, map[bool]string{true: "legacy", false: "modern"}[c.legacy], c.path, c.prefix)
		c.anonymous = mcptest.NewClient(t).With("Authorization", fmt.Sprint("Bearer k", i/8))
		if c.client.Store(c.anonymous); c.legacy {
			c.open()
		}
		s.customers = append(s.customers, c)
	}
	return s
}

func (s *storm) launch(place int) {
	m := member{instance: s.start(place)}
	m.goroutines, m.files = m.usage(s.t)
	s.instances[place] = m
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rotation = append(s.rotation, m.base)
}

// withdraw takes an instance out of the load balancer.
func (s *storm) withdraw(place int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rotation = slices.DeleteFunc(s.rotation, func(base string) bool { return base == s.instances[place].base })
}

func (s *storm) anyInstance() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rotation[rand.IntN(len(s.rotation))]
}

func (m member) get(t *testing.T, path string) *mcptest.Reply {
	t.Helper()
	return mcptest.NewClient(t, m.base+path).With("Connection", "close").Do(http.MethodGet, "")
}

func (m member) usage(t *testing.T) (goroutines, files int) {
	t.Helper()
	metrics := m.get(t, "/metrics").Body
	return int(metric(t, metrics, "go_goroutines")), int(metric(t, metrics, "process_open_fds"))
}

// awaitWell returns once every instance has the store, and each upstream has passed a new check.
func (s *storm) awaitWell() {
	since := time.Now().Add(time.Second) // a clock may be ahead
	for _, m := range s.instances {
		testkit.Until(s.t, "all is well", func() bool {
			time.Sleep(50 * time.Millisecond)
			report := m.get(s.t, "/health")
			return report.Get("store.status").Str == "ok" && report.Get("upstreams.#.[connection,callable]").Raw == `[["ready",true],["ready",true]]` &&
				report.Get("upstreams.0.last_check").Time().After(since) && report.Get("upstreams.1.last_check").Time().After(since)
		})
	}
}

// spare has the calls succeed that begin from now until stop is called, and end before that.
func (s *storm) spare(withStore bool) (stop func()) {
	from, until := time.Now(), time.Now().Add(time.Hour)
	s.spared = append(s.spared, func(a attempt) bool {
		return a.began.After(from) && a.ended.Before(until) && (withStore || !a.needsStore)
	})
	return func() { until = time.Now() }
}

// weather runs the fault under load. Before it, and once the fleet has recovered by itself, no call may fail.
func (s *storm) weather(f fault) {
	calm := s.spare(true)
	ctx, stop := context.WithCancel(s.t.Context())
	var warming, load sync.WaitGroup
	defer load.Wait()
	defer stop()
	for _, c := range s.customers {
		warming.Go(func() {
			for _, m := range s.instances {
				c.write(m.base, false)
			}
		})
	}
	warming.Wait()
	for _, c := range s.customers {
		if load.Go(func() { c.work(ctx) }); c.legacy {
			load.Go(func() { c.listen(ctx) })
		}
	}
	time.Sleep(time.Second)
	calm()
	f.strike(s)
	s.awaitWell()
	s.spare(true)
	time.Sleep(time.Second)
	stop()
	load.Wait()
	for _, c := range s.customers {
		for _, retry := range c.unanswered { // or else its call is held for half an hour
			c.via(s.anyInstance()).Request("tools/call", retry)
		}
	}
}

// audit holds what the clients were told against the ledger, and returns how many calls failed.
func (s *storm) audit() (failed int) {
	fates, spared, broken := map[fate]int{}, 0, map[string][]string{}
	for _, c := range s.customers {
		for _, a := range c.attempts {
			runs, isSpared := s.ledger.count(a.token), slices.ContainsFunc(s.spared, func(picks func(attempt) bool) bool { return picks(a) })
			if fates[a.fate]++; isSpared {
				spared++
			}
			for promise, breach := range map[string]bool{
				"ran twice": runs > 1, "ran, but was reported as not run": a.fate == notRun && runs > 0, "succeeded, but did not run": a.fate == succeeded && runs == 0,
				"got another call's message": a.fate == misdelivered, "failed where none may": isSpared && a.fate != succeeded,
			} {
				if breach {
					broken[promise] = append(broken[promise], fmt.Sprint(a.token, " at ", a.began.Format("05.000"), " ", a.told))
				}
			}
		}
	}
	for promise, calls := range broken {
		s.t.Errorf("%d calls %s, such as:\n%s", len(calls), promise, strings.Join(calls[:min(len(calls), 4)], "\n"))
	}
	require.Greater(s.t, spared, 2*len(s.customers))
	s.t.Logf("succeeded: %d, not run: %d, unknown: %d; %d were not allowed to fail", fates[succeeded], fates[notRun], fates[unknown], spared)
	return fates[notRun] + fates[unknown]
}

var lastingKey = regexp.MustCompile(`^bw:\{bw\}:(format|admin|definitions|tokens|events|schedule)$`)

// sweep ends the clients' sessions, and looks for what is left behind.
func (s *storm) sweep(failedCalls int) {
	for _, c := range s.customers {
		if c.legacy {
			assert.Equal(s.t, http.StatusNoContent, c.via(s.anyInstance()).Do(http.MethodDelete, "").Status)
		}
		c.anonymous.HangUp()
	}
	// Beside the pools for the store, the checks may have a connection to each upstream, or be under way.
	const spareGoroutines, spareFiles = 6, 3
	assert.EventuallyWithT(s.t, func(t *assert.CollectT) {
		opened := 0
		for _, m := range s.instances {
			goroutines, files := m.usage(s.t)
			assert.LessOrEqual(t, goroutines, m.goroutines+spareGoroutines, "goroutines")
			opened += files - m.files - spareFiles
		}
		assert.LessOrEqual(t, opened, s.redis.Connections(s.t), "open files")
		assert.LessOrEqual(t, s.upstreams[0].open.Load()+s.upstreams[1].open.Load(), int64(2*len(s.instances)), "connections at the upstreams")
	}, testkit.Patience, 250*time.Millisecond)
	for _, key := range s.redis.Keys(s.t, "*") {
		assert.True(s.t, lastingKey.MatchString(key) || s.redis.Client.PTTL(s.t.Context(), key).Val() != -1, "%s never expires", key)
	}
	assert.LessOrEqual(s.t, len(s.redis.Keys(s.t, "bw:session:*")), 3, "only each caller's side for modern requests is left")
	assert.LessOrEqual(s.t, len(s.redis.Keys(s.t, "bw:mailbox:*")), failedCalls, "only a call that failed may leave a mailbox to expire")
}
