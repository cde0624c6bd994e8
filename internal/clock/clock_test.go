package clock

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var errCause = errors.New("the cause")

func TestEveryCountsFromTheEndOfEachCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, calls := time.Now(), make(chan time.Duration, 10)
		stop := Every(10*time.Second, func() {
			calls <- time.Since(began)
			time.Sleep(time.Second)
		})
		time.Sleep(35 * time.Second)
		stop()
		stop()
		time.Sleep(time.Hour)
		require.Len(t, calls, 3)
		require.Equal(t, []time.Duration{10 * time.Second, 21 * time.Second, 32 * time.Second}, []time.Duration{<-calls, <-calls, <-calls})
	})
}

// synctest's clock stands still while a goroutine waits for a mutex, so this test uses the real clock.
func TestStopWaitsForACallInProgress(t *testing.T) {
	var finished atomic.Bool
	running := make(chan struct{}, 1)
	stop := Every(time.Nanosecond, func() {
		if !finished.Load() {
			running <- struct{}{}
			for range 10_000 {
				runtime.Gosched()
			}
			finished.Store(true)
		}
	})
	<-running
	stop()
	require.True(t, finished.Load())
}

func TestSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), 90*time.Second, errCause)
		defer cancel()
		began := time.Now()
		require.NoError(t, Sleep(ctx, time.Minute))
		require.Equal(t, time.Minute, time.Since(began))
		require.ErrorIs(t, Sleep(ctx, time.Minute), errCause)
		require.Equal(t, 90*time.Second, time.Since(began))
	})
}

func TestPollSlowsDownToFourTimesASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waits []int64
		last := time.Now()
		require.NoError(t, Poll(t.Context(), func() bool {
			waits, last = append(waits, time.Since(last).Milliseconds()), time.Now()
			return len(waits) == 9
		}))
		require.Equal(t, []int64{0, 5, 10, 20, 40, 80, 160, 250, 250}, waits)
	})
}

func TestPollTriesOnceEvenIfItsContextHasEnded(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errCause)
	require.NoError(t, Poll(ctx, func() bool { return true }))
	require.ErrorIs(t, Poll(ctx, func() bool { return false }), errCause)
}
