//go:build chaos

package e2e

import (
	"hash/crc32"
	"io"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/redistest"
)

// fault is something that happens to a fleet under load.
type fault struct {
	name   string
	inject func(*chaosRun)
	// failsCalls says that some calls have to fail. If none does, the fault had no effect.
	failsCalls  bool
	store       func(testing.TB) *redistest.Server
	callTimeout time.Duration
	// skew is how far apart the first and the last instance's clocks are.
	skew time.Duration
	// layout is direct unless it is set, and keys are more defaults for the upstreams.
	layout func(*chaosRun) (legacy, modern string)
	keys   string
	// long leaves it out of a short run.
	long bool
}

var faults = []fault{
	{name: "rolling restart", inject: (*chaosRun).rollingRestart},
	{name: "instances and schedulers killed", inject: (*chaosRun).killInstances, failsCalls: true},
	{name: "upstreams restart gracefully", inject: (*chaosRun).restartUpstreams},
	{name: "upstreams restart slowly", inject: (*chaosRun).restartUpstreamsSlowly, keys: "hold_timeout: 0", failsCalls: true},
	{name: "upstreams crash", inject: (*chaosRun).crashUpstreams, failsCalls: true},
	{name: "upstreams hang", inject: spoilAnswers(hang), failsCalls: true, callTimeout: 2 * time.Second},
	{name: "upstreams reset mid-stream", inject: spoilAnswers(reset), failsCalls: true},
	{name: "upstreams trickle", inject: func(s *chaosRun) { s.forbidFailures(); spoilAnswers(trickle)(s) }},
	{name: "upstreams answer garbage", inject: spoilAnswers(garble), failsCalls: true},
	{name: "Redis frozen", inject: (*chaosRun).freezeRedis},
	{name: "Redis restarted", inject: (*chaosRun).restartRedis},
	{name: "Redis full", inject: (*chaosRun).fillRedis},
	{name: "Redis emptied", inject: (*chaosRun).emptyRedis, failsCalls: true},
	{name: "Sentinel fails over", inject: (*chaosRun).failOver, store: redistest.Sentinel},
	{name: "Cluster fails over", inject: (*chaosRun).failOver, store: redistest.ClusterWithReplicas},
	{name: "clocks apart", skew: 2 * time.Second, failsCalls: true, inject: func(s *chaosRun) { s.rollingRestart(); s.restartUpstreams(); s.crashUpstreams() }},
}

func TestChaos(t *testing.T) {
	for _, f := range slices.Concat(faults, deploys) {
		if f.long && testing.Short() {
			continue
		}
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			s := newChaosRun(t, f)
			s.runUnderLoad(f)
			failed := s.audit()
			require.True(t, failed > 0 || !f.failsCalls, "the fault had no effect")
			for _, check := range s.afterwards {
				check()
			}
			s.checkForLeaks(failed)
		})
	}
}

// fullOrShort returns short if the tests run with -short, and otherwise full.
func fullOrShort[T int | time.Duration](full, short T) T {
	if testing.Short() {
		return short
	}
	return full
}

func (s *chaosRun) randomPause() {
	time.Sleep(time.Duration(300+s.random.IntN(400)) * time.Millisecond)
}

func (s *chaosRun) rollingRestart() {
	defer s.forbidFailures()()
	for round := range fullOrShort(9, 3) {
		index := round % len(s.instances)
		s.removeFromRotation(index)
		time.Sleep(150 * time.Millisecond) // as a load balancer lets requests that are on their way arrive
		s.instances[index].Signal(syscall.SIGTERM)
		require.Zero(s.t, s.instances[index].Wait())
		s.launch(index)
		s.randomPause()
	}
}

// killInstances kills schedulers too, since each instance runs one. The load balancer is slow to notice.
func (s *chaosRun) killInstances() {
	for range fullOrShort(12, 3) {
		index := s.random.IntN(len(s.instances))
		s.instances[index].Kill()
		s.randomPause()
		s.removeFromRotation(index)
		s.launch(index)
		s.randomPause()
	}
}

func (s *chaosRun) restartUpstreams() {
	for round := range fullOrShort(10, 2) {
		upstream := s.upstreams[round%2]
		upstream.stop(time.Second)
		time.Sleep(20 * time.Millisecond)
		upstream.start()
		stop := s.forbidFailures()
		time.Sleep(1500 * time.Millisecond)
		stop()
	}
}

// restartUpstreamsSlowly leaves a gap in which the circuit opens. Once its first backoff has passed, no call may fail.
func (s *chaosRun) restartUpstreamsSlowly() {
	for round := range fullOrShort(4, 1) {
		upstream := s.upstreams[round%2]
		upstream.stop(400 * time.Millisecond)
		time.Sleep(500 * time.Millisecond)
		upstream.start()
		time.Sleep(2 * time.Second)
		stop := s.forbidFailures()
		time.Sleep(time.Second)
		stop()
	}
}

func (s *chaosRun) crashUpstreams() {
	for round := range fullOrShort(8, 2) {
		upstream := s.upstreams[round%2]
		upstream.stop(0)
		s.randomPause()
		upstream.start()
		s.randomPause()
	}
}

// spoilAnswers makes the upstreams apply a fault to a quarter of their answers for a while.
func spoilAnswers(spoil answerFault) func(*chaosRun) {
	return func(s *chaosRun) {
		for _, upstream := range s.upstreams {
			upstream.answerFault.Store(&spoil)
			defer upstream.answerFault.Store(nil)
		}
		time.Sleep(fullOrShort(10*time.Second, 2*time.Second))
	}
}

func hang(_ http.ResponseWriter, r *http.Request, _ string) { <-r.Context().Done() }

func reset(w http.ResponseWriter, _ *http.Request, answer string) {
	sendEvent(w, `{"jsonrpc":"2.0","method":"notifications/progress","params":{}}`)
	_, _ = io.WriteString(w, "data: "+answer[:len(answer)/2])
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

func trickle(w http.ResponseWriter, _ *http.Request, answer string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, c := range []byte("data: " + answer + "\n\n") {
		_, _ = w.Write([]byte{c})
		_ = http.NewResponseController(w).Flush()
		time.Sleep(3 * time.Millisecond)
	}
}

func garble(w http.ResponseWriter, _ *http.Request, answer string) {
	kinds := []string{"<html>Bad Gateway</html>", answer[:len(answer)-5], `{"jsonrpc":"2.0","id":"another","result":{"token":"another"}}`, "\x00\xff", ""}
	kind := int(crc32.ChecksumIEEE([]byte(answer))) % len(kinds)
	w.Header().Set("Content-Type", "application/json")
	if kind == 0 {
		w.WriteHeader(http.StatusBadGateway)
	}
	_, _ = io.WriteString(w, kinds[kind])
}

func (s *chaosRun) freezeRedis() {
	s.forbidFailuresWithoutRedis()
	s.redis.Process.Signal(syscall.SIGSTOP)
	defer s.redis.Process.Signal(syscall.SIGCONT)
	time.Sleep(fullOrShort(30*time.Second, 5*time.Second))
}

func (s *chaosRun) restartRedis() {
	s.forbidFailuresWithoutRedis()
	s.redis.Client.ShutdownSave(s.t.Context())
	require.Zero(s.t, s.redis.Process.Wait())
	time.Sleep(fullOrShort(30*time.Second, 2*time.Second))
	s.redis.Launch(s.t)
}

func (s *chaosRun) fillRedis() {
	s.forbidFailuresWithoutRedis()
	require.NoError(s.t, s.redis.Client.ConfigSet(s.t.Context(), "maxmemory", "1").Err())
	time.Sleep(fullOrShort(10*time.Second, 2*time.Second))
	require.NoError(s.t, s.redis.Client.ConfigSet(s.t.Context(), "maxmemory", "0").Err())
}

func (s *chaosRun) emptyRedis() {
	for range fullOrShort(4, 1) {
		require.NoError(s.t, s.redis.Client.FlushAll(s.t.Context()).Err())
		time.Sleep(2 * time.Second)
	}
}

func (s *chaosRun) failOver() {
	s.forbidFailuresWithoutRedis()
	s.redis.KillMaster(s.t, "bw:{bw}:format")
}
