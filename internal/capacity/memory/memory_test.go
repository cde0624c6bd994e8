package memory

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
)

const mib = 1 << 20

func open(b *Budget, owner string) *Account {
	_, a := b.Open(context.Background(), owner)
	return a
}

// start returns once take has its result or is waiting.
func start(ctx context.Context, take func(context.Context, int) error, size int) <-chan error {
	result := make(chan error, 1)
	go func() { result <- take(ctx, size) }()
	synctest.Wait()
	return result
}

// requireGrantedAtOnce fails if take has to wait, or is refused.
func requireGrantedAtOnce(t *testing.T, take func(context.Context, int) error, size int) {
	t.Helper()
	result := start(t.Context(), take, size)
	require.Len(t, result, 1, "it is still waiting")
	require.NoError(t, <-result)
}

// full returns a budget of 64 MiB, and the account that holds all 32 MiB of its shared memory. A second account has 40 MiB in the requests' reserve.
func full(t *testing.T, maxWaiting int) (*Budget, *Account) {
	b := NewBudget(64*mib, maxWaiting)
	a := open(b, "first")
	require.NoError(t, a.TakeForRequest(t.Context(), 32*mib))
	require.NoError(t, open(b, "second").TakeForRequest(t.Context(), 40*mib))
	return b, a
}

func TestRequestWaitsForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, first := full(t, 10)
		waiting := start(t.Context(), open(b, "alice").TakeForRequest, mib)
		require.Equal(t, Usage{Limit: 64 * mib, Used: 72 * mib, Waiting: 1}, b.Usage())
		first.Close()
		require.NoError(t, <-waiting)
		require.Equal(t, Usage{Limit: 64 * mib, Used: 41 * mib}, b.Usage())
	})
}

func TestEveryWaitEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := full(t, 10)
		require.NoError(t, open(b, "first").Take(t.Context(), mib), "this one takes the answers' reserve")
		began := time.Now()
		request, answer := start(t.Context(), open(b, "alice").TakeForRequest, mib), start(t.Context(), open(b, "alice").Take, mib)
		ctx, hangUp := context.WithCancel(t.Context())
		abandoned := start(ctx, open(b, "alice").TakeForRequest, mib)
		hangUp()
		for _, c := range []struct {
			result <-chan error
			after  time.Duration
		}{{abandoned, 0}, {request, RequestWait}, {answer, AnswerWait}} {
			require.ErrorIs(t, <-c.result, ErrNoMemory)
			require.Equal(t, c.after, time.Since(began))
		}
		require.Zero(t, b.Usage().Waiting)
	})
}

func TestOneOwnerLeavesRoomForOthersAndForItsOwnSmallerMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(64*mib, 100)
		for range 10 {
			start(t.Context(), open(b, "noisy").TakeForRequest, 4*mib)
		}
		require.Equal(t, Usage{Limit: 64 * mib, Used: 24 * mib, Waiting: 4}, b.Usage(), "five are in the shared memory, and one in the reserve")
		require.NoError(t, open(b, "noisy").TakeForRequest(t.Context(), mib))
		require.NoError(t, open(b, "bystander").TakeForRequest(t.Context(), 4*mib))
	})
}

func TestOneOwnerLeavesRoomForAnothersLargestRequestByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(defaultLimit, 1000)
		for size := 32 * mib; size > Small; size /= 2 {
			for range 20 {
				start(t.Context(), open(b, "noisy").TakeForRequest, size)
			}
		}
		requireGrantedAtOnce(t, open(b, "bystander").TakeForRequest, Cost(wire.MaxBody))
	})
}

func TestSlowRequestNeverHoldsUpAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := full(t, 10)
		requireGrantedAtOnce(t, open(b, "bob").Take, 100*mib)
	})
}

func TestRequestLeavesTheReserveOnceItFits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(16*mib, 10)
		slow := open(b, "alice")
		require.NoError(t, slow.TakeForRequest(t.Context(), 10*mib))
		waiting := start(t.Context(), open(b, "bob").TakeForRequest, 10*mib)
		require.Empty(t, waiting)
		slow.Give(9 * mib)
		require.NoError(t, <-waiting)
		require.Equal(t, 11*mib, b.Usage().Used)
	})
}

func TestQueueIsBoundedAndShared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := full(t, 4)
		var refused []bool
		for _, owner := range []string{"noisy", "noisy", "noisy", "alice", "bob", "carol"} {
			refused = append(refused, len(start(t.Context(), open(b, owner).TakeForRequest, mib)) == 1)
		}
		require.Equal(t, []bool{false, false, true, false, false, true}, refused)
	})
}

func TestAnswersAreServedBeforeRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, first := full(t, 10)
		require.NoError(t, open(b, "first").Take(t.Context(), mib))
		request, answer := start(t.Context(), open(b, "alice").TakeForRequest, 20*mib), start(t.Context(), open(b, "bob").Take, 20*mib)
		first.Close()
		require.NoError(t, <-answer)
		require.ErrorIs(t, <-request, ErrNoMemory)
	})
}

func TestMessageLargerThanTheBudgetGetsThroughAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(MinLimit, 10)
		first := open(b, "alice")
		require.NoError(t, first.TakeForRequest(t.Context(), 32*mib))
		require.NoError(t, first.Take(t.Context(), 128*mib))
		second := start(t.Context(), open(b, "bob").TakeForRequest, 32*mib)
		require.Empty(t, second)
		first.Close()
		require.NoError(t, <-second)
	})
}

func TestRetainedAccountKeepsItsMemory(t *testing.T) {
	b := NewBudget(64*mib, 10)
	ctx, a := b.Open(t.Context(), "alice")
	require.NoError(t, Of(ctx).Take(ctx, 3*mib))
	a.Give(mib)
	a.Retain()
	a.Close()
	require.Equal(t, 2*mib, b.Usage().Used)
	a.Close()
	require.Zero(t, b.Usage().Used)
}

// Each call holds its request's memory while it waits for its answer's, which is how a plain semaphore deadlocks.
func TestCallsNeverWaitForEachOtherForever(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			b, random := NewBudget(64*mib, 1000), rand.New(rand.NewPCG(seed, 0))
			var calls sync.WaitGroup
			for range 100 {
				a, request, answer := open(b, string(rune('a'+random.IntN(4)))), random.IntN(40*mib), random.IntN(32*mib)
				calls.Go(func() {
					defer a.Close()
					err := a.TakeForRequest(t.Context(), request/2)
					time.Sleep(time.Millisecond)
					err = errors.Join(err, a.TakeForRequest(t.Context(), request/2)) // as for a body of unknown length
					time.Sleep(time.Millisecond)
					err = errors.Join(err, a.Take(t.Context(), answer))
					assert.LessOrEqual(t, b.Usage().Used, (32+40+32)*mib, "the shared memory, one request and one answer")
					time.Sleep(time.Millisecond)
					assert.NoError(t, err, "seed %d", seed)
				})
			}
			calls.Wait()
			require.Equal(t, Usage{Limit: 64 * mib}, b.Usage())
			require.Empty(t, b.byOwner)
		})
	}
}

func TestDefaultIsAQuarterOfASmallMemoryLimit(t *testing.T) {
	t.Setenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "256")
	require.Equal(t, 64*mib, DefaultLimit())
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(128 * mib))
	require.Equal(t, 32*mib, DefaultLimit())
}
