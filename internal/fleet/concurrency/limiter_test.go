package concurrency

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
)

// store grants permits in the order in which they are reported. Package statestore tests the real one, with its turns.
type store struct {
	mu          sync.Mutex
	held        map[string]time.Time
	unavailable bool
	trips       int
}

func (s *store) Settle(_ context.Context, _ breaker.Key, r Report) (reply Reply, _ error) {
	time.Sleep(time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trips++
	if s.unavailable {
		return reply, fleet.ErrStoreUnavailable
	}
	for id, until := range s.held {
		if slices.Contains(r.Left, id) || !r.Now.Before(until) {
			delete(s.held, id)
		}
	}
	for _, id := range r.Holding {
		s.held[id] = r.Until
	}
	for _, ticket := range r.Waiting {
		if len(s.held) < r.Limit {
			s.held[ticket.ID], reply.Granted = r.Until, append(reply.Granted, ticket.ID)
		}
	}
	return reply, nil
}

// fixture is two instances, a and b, on one store. Each of their calls holds its permit for callTime.
type fixture struct {
	*store
	a, b  *Limiter
	calls sync.WaitGroup

	mu             sync.Mutex
	inFlight, most int
	served         []string
	failed         []error
}

const callTime = time.Second

func run(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{held: map[string]time.Time{}}
		f := &fixture{store: s, a: &Limiter{Store: s, Now: time.Now}, b: &Limiter{Store: s, Now: time.Now}}
		test(f)
		f.calls.Wait()
		f.a.Wait()
		f.b.Wait()
		require.Empty(t, f.a.Loads())
		require.Empty(t, s.held)
	})
}

func request(caller session.Caller, limit int) Request {
	return Request{Key: "docs", Limit: limit, Caller: caller, Timeout: time.Minute, Queued: context.Background}
}

func (f *fixture) call(on *Limiter, label string, r Request) {
	f.calls.Go(func() {
		permit, err := on.Take(r)
		f.mu.Lock()
		if err != nil {
			f.failed = append(f.failed, err)
			f.mu.Unlock()
			return
		}
		f.inFlight++
		f.most, f.served = max(f.most, f.inFlight), append(f.served, label)
		f.mu.Unlock()
		time.Sleep(callTime)
		f.mu.Lock()
		f.inFlight--
		f.mu.Unlock()
		permit.Leave()
	})
	synctest.Wait()
}

// mostInFlight makes 20 calls on each instance under a limit of 4, and returns how many ran at once.
func (f *fixture) mostInFlight(t *testing.T) int {
	t.Helper()
	for range 20 {
		f.call(f.a, "", request("alice", 4))
		f.call(f.b, "", request("alice", 4))
	}
	f.calls.Wait()
	require.Len(t, f.served, 40)
	return f.most
}

func TestLimitHoldsOverInstances(t *testing.T) {
	run(t, func(f *fixture) { require.Equal(t, 4, f.mostInFlight(t)) })
}

func TestEachInstanceAppliesTheLimitWithoutTheStore(t *testing.T) {
	run(t, func(f *fixture) {
		f.unavailable = true
		require.Equal(t, 8, f.mostInFlight(t))
	})
}

func TestCallersTakeTurnsAndUrgentCallsGoFirst(t *testing.T) {
	run(t, func(f *fixture) {
		f.call(f.a, "running", request("noisy", 1))
		time.Sleep(callTime / 2)
		for range 3 {
			f.call(f.a, "noisy", request("noisy", 1))
		}
		f.call(f.a, "alice", request("alice", 1))
		urgent := request("alice", 1)
		urgent.Urgent = true
		f.call(f.a, "urgent", urgent)
		require.Equal(t, map[string]Load{"docs": {Holding: 1, Waiting: 5}}, f.a.Loads())
		f.calls.Wait()
		require.Equal(t, []string{"running", "noisy", "urgent", "noisy", "alice", "noisy"}, f.served)
	})
}

func TestPermitOutlastsItsLeaseWhileItsCallRuns(t *testing.T) {
	run(t, func(f *fixture) {
		permit, err := f.a.Take(request("alice", 1))
		require.NoError(t, err)
		_, err = f.b.Take(request("bob", 1))
		require.ErrorIs(t, err, ErrTimedOut)
		permit.Leave()
	})
}

func TestCallWithoutTimeoutGetsOnlyAFreePermit(t *testing.T) {
	run(t, func(f *fixture) {
		r := request("alice", 1)
		r.Timeout = 0
		f.call(f.a, "first", r)
		f.call(f.a, "second", r)
		f.calls.Wait()
		require.Equal(t, []string{"first"}, f.served)
		require.Equal(t, []error{ErrTimedOut}, f.failed)
	})
}

func TestClientsNextCallFindsThePermitOfItsLastFree(t *testing.T) {
	run(t, func(f *fixture) {
		r := request("alice", 1)
		r.Timeout = 0
		last, err := f.a.Take(r)
		require.NoError(t, err)
		f.call(f.b, "next", r)
		time.Sleep(10 * time.Millisecond) // the first call reports its end that much later
		last.Leave()
		f.calls.Wait()
		require.Empty(t, f.failed)
	})
}

func TestLongWaitCostsFewRoundTrips(t *testing.T) {
	run(t, func(f *fixture) {
		permit, err := f.a.Take(request("alice", 1))
		require.NoError(t, err)
		_, err = f.b.Take(request("bob", 1))
		require.ErrorIs(t, err, ErrTimedOut)
		permit.Leave()
		f.a.Wait()
		f.b.Wait()
		require.Less(t, f.trips, 40+90, "in a minute, of which 40 renew the permit")
	})
}

func TestInterruptedWaitFailsWithItsCause(t *testing.T) {
	run(t, func(f *fixture) {
		ctx, cancel := context.WithCancelCause(context.Background())
		r, cause := request("alice", 1), errors.New("the client has gone")
		r.Queued = func() context.Context { return ctx }
		f.call(f.a, "first", r)
		f.call(f.a, "second", r)
		time.Sleep(callTime / 2)
		cancel(cause)
		f.calls.Wait()
		require.Equal(t, []error{cause}, f.failed)
	})
}

func TestFullQueueStillTakesOtherCallers(t *testing.T) {
	var q queue
	add := func(caller session.Caller) (added int) {
		for q.add(&Permit{Ticket: Ticket{Caller: caller}}, false) {
			added++
		}
		return added
	}
	require.Equal(t, MaxWaiting, add("noisy"))
	require.Equal(t, AlwaysWaiting, add("alice"))
}

func TestCallsAtTheSameMomentShareRoundTrips(t *testing.T) {
	run(t, func(f *fixture) {
		for range 200 {
			f.call(f.a, "", request("alice", 200))
		}
		f.calls.Wait()
		f.a.Wait()
		require.Equal(t, 200, f.most)
		require.LessOrEqual(t, f.trips, 6)
	})
}
