package breaker_test

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/statestore"
)

func TestMain(m *testing.M) { testkit.SeededMain(m) }

// model is a circuit as one would write it for a single process.
type model struct {
	policy breaker.Policy

	open     bool
	epoch    int // results from an earlier epoch are ignored
	streak   int
	openings int
	retryAt  time.Time
	inTrial  bool
	paused   time.Time
}

type call struct {
	ticket *breaker.Ticket
	epoch  int
	trial  bool
}

func (m *model) admit(now time.Time) (c call, admitted bool) {
	switch {
	case now.Before(m.paused), m.open && (m.inTrial || now.Before(m.retryAt)):
		return call{}, false
	case m.open:
		m.inTrial = true
		m.epoch++
	}
	return call{epoch: m.epoch, trial: m.open}, true
}

func (m *model) succeed(c call) {
	m.streak = 0
	if c.trial {
		m.open, m.inTrial, m.openings = false, false, 0
		m.epoch++
	}
}

// fail returns the backoff, before jitter, if the failure opens the circuit.
func (m *model) fail(c call) (backoff time.Duration) {
	if c.epoch != m.epoch {
		return 0
	}
	m.streak++
	if !c.trial && m.streak != m.policy.Threshold {
		return 0
	}
	backoff = min(time.Second<<min(m.openings, 20), m.policy.MaxBackoff)
	m.open, m.inTrial, m.streak = true, false, 0
	m.openings++
	m.epoch++
	return backoff
}

func (m *model) release(c call) { m.inTrial = m.inTrial && !c.trial }

// world is three instances on one store, beside the model.
type world struct {
	model
	store     *statestore.Store
	key       breaker.Key
	clock     *testkit.Clock
	instances []*breaker.Breaker
	inFlight  []call
}

func (w *world) Admit(t *rapid.T) {
	ticket, err := w.instances[rapid.IntRange(0, len(w.instances)-1).Draw(t, "instance")].Admit(t.Context())
	c, admitted := w.admit(w.clock.Now())
	if !admitted {
		refusal, ok := errors.AsType[*breaker.Refusal](err)
		require.True(t, ok, "admitted, or failed with %v", err)
		require.Equal(t, w.clock.Now().Before(w.paused), refusal.Paused)
		require.Positive(t, refusal.RetryAfter)
		return
	}
	require.NoError(t, err)
	require.Equal(t, c.trial, ticket.Trial())
	c.ticket = ticket
	w.inFlight = append(w.inFlight, c)
}

func (w *world) take(t *rapid.T) call {
	if len(w.inFlight) == 0 {
		w.Admit(t)
	}
	if len(w.inFlight) == 0 {
		t.Skip("no call is in flight")
	}
	i := rapid.IntRange(0, len(w.inFlight)-1).Draw(t, "call")
	c := w.inFlight[i]
	w.inFlight = slices.Delete(w.inFlight, i, i+1)
	return c
}

func (w *world) Succeed(t *rapid.T) {
	c := w.take(t)
	c.ticket.Succeed(t.Context())
	c.ticket.Fail(t.Context(), &upstream.Error{Fault: upstream.Broken}) // a call counts once
	w.succeed(c)
}

func (w *world) Fail(t *rapid.T) {
	c := w.take(t)
	faults := []upstream.Fault{upstream.Unreachable, upstream.Timeout, upstream.Broken, upstream.ServerError, upstream.Malformed}
	c.ticket.Fail(t.Context(), &upstream.Error{Fault: rapid.SampledFrom(faults).Draw(t, "fault")})
	if backoff := w.fail(c); backoff > 0 {
		w.retryAt = w.stored(t).RetryAt
		require.InEpsilon(t, backoff, w.retryAt.Sub(w.clock.Now()), 0.201)
	}
}

func (w *world) ProveNothing(t *rapid.T) {
	c := w.take(t)
	faults := []upstream.Fault{upstream.Abandoned, upstream.Unauthorized, upstream.Rejected, upstream.Throttled}
	c.ticket.Fail(t.Context(), &upstream.Error{Fault: rapid.SampledFrom(faults).Draw(t, "fault")})
	w.release(c)
}

func (w *world) Pause(t *rapid.T) {
	c, asked := w.take(t), time.Duration(rapid.IntRange(1, 20).Draw(t, "seconds"))*time.Second+fleet.CacheTTL/2
	c.ticket.Fail(t.Context(), &upstream.Error{Fault: upstream.ServerError, RetryAfter: asked})
	w.release(c)
	if until := w.clock.Now().Add(min(asked, w.policy.MaxBackoff)); until.After(w.paused) {
		w.paused = until
	}
}

func (w *world) Wait(t *rapid.T) {
	w.clock.Advance(time.Duration(rapid.IntRange(1, 12).Draw(t, "seconds")) * time.Second)
}

// Check lets every instance catch up, and compares the store with the model.
func (w *world) Check(t *rapid.T) {
	w.clock.Advance(fleet.CacheTTL)
	for _, instance := range w.instances {
		reads := w.store.Batch()
		instance.Refresh(reads)
		reads.Send(t.Context())
	}
	stored := w.stored(t)
	if w.inTrial && !w.clock.Now().Before(stored.RetryAt) {
		// The trial's lease has expired, since renewals follow the real clock and only the test's has moved. End the trial in the model too.
		i := slices.IndexFunc(w.inFlight, func(c call) bool { return c.trial })
		w.inFlight[i].ticket.Release(t.Context())
		w.inFlight, w.inTrial = slices.Delete(w.inFlight, i, i+1), false
	}
	require.Equal(t, w.open, stored.State != breaker.Closed)
	require.Equal(t, w.openings, stored.Openings)
	if w.policy.Threshold > 0 {
		require.Equal(t, w.streak, stored.Failures)
	}
}

func (w *world) stored(t *rapid.T) (c breaker.Circuit) {
	reads := w.store.Batch()
	reads.ReadCircuit(w.key, time.Time{}, func(read breaker.Circuit, err error) {
		require.NoError(t, err)
		c = read
	})
	reads.Send(t.Context())
	return c
}

func TestFleetBehavesLikeOneBreaker(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	store, err := statestore.Open(t.Context(), statestore.Options{URL: redistest.Start(t).URL, Prefix: "bw", Log: log})
	require.NoError(t, err)
	defer store.Close()

	rapid.Check(t, func(t *rapid.T) {
		w := &world{store: store, key: breaker.Key(rand.Text()), clock: testkit.NewClock()}
		w.policy = breaker.Policy{
			Threshold:  rapid.SampledFrom([]int{2, 1, 3, 0}).Draw(t, "threshold"),
			MaxBackoff: time.Duration(rapid.IntRange(1, 10).Draw(t, "max_backoff"))*time.Second + fleet.CacheTTL/2,
		}
		for range 3 {
			w.instances = append(w.instances, breaker.New(w.key, w.policy, store, w.clock.Now))
		}
		defer func() {
			for _, c := range w.inFlight {
				c.ticket.Release(t.Context())
			}
		}()
		t.Repeat(map[string]func(*rapid.T){
			"": w.Check, "admit": w.Admit, "succeed": w.Succeed, "fail": w.Fail, "fail again": w.Fail,
			"prove nothing": w.ProveNothing, "pause": w.Pause, "wait": w.Wait,
		})
	})
}

func TestBackoffDoublesWithinItsJitter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := breaker.Backoff{First: time.Second, Max: time.Duration(rapid.Int64Range(1e6, 1e15).Draw(t, "max"))}
		n := rapid.IntRange(0, 1000).Draw(t, "n")
		require.InEpsilon(t, min(time.Second<<min(n, 30), b.Max), b.Wait(n), 0.2)
	})
}
