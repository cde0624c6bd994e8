package health

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSlowJobFreesItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := limiter{slots: make(chan struct{}, 10), maxHold: time.Second}
		var started atomic.Int64
		var jobs sync.WaitGroup
		for range 25 {
			jobs.Go(func() {
				queue.run(t.Context(), func() {
					started.Add(1)
					time.Sleep(time.Hour)
				})
			})
		}
		for _, want := range []int64{10, 20, 25} {
			synctest.Wait()
			require.Equal(t, want, started.Load())
			time.Sleep(time.Second)
		}
		jobs.Wait()
		require.Empty(t, queue.slots)
	})
}
