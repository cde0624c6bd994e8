//go:build chaos

package e2e

import (
	"hash/crc32"
	"io"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/redistest"
)

// fault is something that happens to a fleet under load.
type fault struct {
	name   string
	strike func(*storm)
	// hurts says that some calls have to fail, or else the fault has not been felt.
	hurts       bool
	store       func(testing.TB) *redistest.Server
	callTimeout time.Duration
	// skew is how far apart the first and the last instance's clocks are.
	skew time.Duration
}

var faults = []fault{
	{name: "rolling restart", strike: (*storm).rollOver},
	{name: "instances and schedulers killed", strike: (*storm).killInstances, hurts: true},
	{name: "upstreams restart gracefully", strike: (*storm).restartUpstreams},
	{name: "upstreams restart slowly", strike: (*storm).restartUpstreamsSlowly, hurts: true},
	{name: "upstreams crash", strike: (*storm).crashUpstreams, hurts: true},
	{name: "upstreams hang", strike: misbehave(hang), hurts: true, callTimeout: 2 * time.Second},
	{name: "upstreams reset mid-stream", strike: misbehave(reset), hurts: true},
	{name: "upstreams trickle", strike: func(s *storm) { s.spare(true); misbehave(trickle)(s) }},
	{name: "upstreams answer garbage", strike: misbehave(garble), hurts: true},
	{name: "Redis frozen", strike: (*storm).freezeRedis},
	{name: "Redis restarted", strike: (*storm).restartRedis},
	{name: "Redis full", strike: (*storm).fillRedis},
	{name: "Redis emptied", strike: (*storm).emptyRedis, hurts: true},
	{name: "Sentinel fails over", strike: (*storm).failOver, store: redistest.Sentinel},
	{name: "Cluster fails over", strike: (*storm).failOver, store: redistest.ClusterWithReplicas},
	{name: "clocks apart", skew: 2 * time.Second, hurts: true, strike: func(s *storm) { s.rollOver(); s.restartUpstreams(); s.crashUpstreams() }},
}

func TestChaos(t *testing.T) {
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			s := newStorm(t, f)
			s.weather(f)
			failed := s.audit()
			require.True(t, failed > 0 || !f.hurts, "the fault was not felt")
			s.sweep(failed)
		})
	}
}

// scaled returns the first for a full run, and the second for -short.
func scaled[T int | time.Duration](full, short T) T {
	if testing.Short() {
		return short
	}
	return full
}

func (s *storm) pause() { time.Sleep(time.Duration(300+s.random.IntN(400)) * time.Millisecond) }

func (s *storm) rollOver() {
	defer s.spare(true)()
	for round := range scaled(9, 3) {
		place := round % len(s.instances)
		s.withdraw(place)
		time.Sleep(150 * time.Millisecond) // as a load balancer lets requests that are on their way arrive
		s.instances[place].Signal(syscall.SIGTERM)
		require.Zero(s.t, s.instances[place].Wait())
		s.launch(place)
		s.pause()
	}
}

// killInstances kills schedulers too, since each instance is one. The load balancer is slow to notice.
func (s *storm) killInstances() {
	for range scaled(12, 3) {
		place := s.random.IntN(len(s.instances))
		s.instances[place].Kill()
		s.pause()
		s.withdraw(place)
		s.launch(place)
		s.pause()
	}
}

func (s *storm) restartUpstreams() {
	for round := range scaled(10, 2) {
		upstream := s.upstreams[round%2]
		upstream.stop(time.Second)
		time.Sleep(20 * time.Millisecond)
		upstream.start()
		stop := s.spare(true)
		time.Sleep(1500 * time.Millisecond)
		stop()
	}
}

// restartUpstreamsSlowly leaves a gap in which the circuit opens. Once its first backoff has passed, no call may fail.
func (s *storm) restartUpstreamsSlowly() {
	for round := range scaled(4, 1) {
		upstream := s.upstreams[round%2]
		upstream.stop(400 * time.Millisecond)
		time.Sleep(500 * time.Millisecond)
		upstream.start()
		time.Sleep(2 * time.Second)
		stop := s.spare(true)
		time.Sleep(time.Second)
		stop()
	}
}

func (s *storm) crashUpstreams() {
	for round := range scaled(8, 2) {
		upstream := s.upstreams[round%2]
		upstream.stop(0)
		s.pause()
		upstream.start()
		s.pause()
	}
}

// misbehave has the upstreams spoil a quarter of their answers for a while.
func misbehave(m mischief) func(*storm) {
	return func(s *storm) {
		for _, upstream := range s.upstreams {
			upstream.mischief.Store(&m)
			defer upstream.mischief.Store(nil)
		}
		time.Sleep(scaled(10*time.Second, 2*time.Second))
	}
}

func hang(_ http.ResponseWriter, r *http.Request, _ string) { <-r.Context().Done() }

func reset(w http.ResponseWriter, _ *http.Request, answer string) {
	event(w, `{"jsonrpc":"2.0","method":"notifications/progress","params":{}}`)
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
	if w.Header().Set("Content-Type", "application/json"); kind == 0 {
		w.WriteHeader(http.StatusBadGateway)
	}
	_, _ = io.WriteString(w, kinds[kind])
}

// A call that asks across the eras needs the store, so without it only the others are spared.

func (s *storm) freezeRedis() {
	s.spare(false)
	s.redis.Process.Signal(syscall.SIGSTOP)
	defer s.redis.Process.Signal(syscall.SIGCONT)
	time.Sleep(scaled(30*time.Second, 5*time.Second))
}

func (s *storm) restartRedis() {
	s.spare(false)
	s.redis.Client.ShutdownSave(s.t.Context())
	require.Zero(s.t, s.redis.Process.Wait())
	time.Sleep(scaled(30*time.Second, 2*time.Second))
	s.redis.Launch(s.t)
}

func (s *storm) fillRedis() {
	s.spare(false)
	require.NoError(s.t, s.redis.Client.ConfigSet(s.t.Context(), "maxmemory", "1").Err())
	time.Sleep(scaled(10*time.Second, 2*time.Second))
	require.NoError(s.t, s.redis.Client.ConfigSet(s.t.Context(), "maxmemory", "0").Err())
}

func (s *storm) emptyRedis() {
	for range scaled(4, 1) {
		require.NoError(s.t, s.redis.Client.FlushAll(s.t.Context()).Err())
		time.Sleep(2 * time.Second)
	}
}

func (s *storm) failOver() {
	s.spare(false)
	s.redis.KillMaster(s.t, "bw:{bw}:format")
}
