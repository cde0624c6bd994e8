package statestore

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// burst makes requests of one step each, all at once, over round trips that take the given time.
// It returns the number of steps in each round trip, and the errors.
func burst(t *testing.T, requests int, tripTime time.Duration) (trips []int, errs []error) {
	var (
		mu  sync.Mutex
		all sync.WaitGroup
	)
	q := tripQueue{free: maxTrips, send: func(steps []step) (cmds []*redis.Cmd, _ error) {
		time.Sleep(tripTime)
		for _, s := range steps {
			cmds = append(cmds, redis.NewCmd(context.Background(), s.args[0]))
		}
		mu.Lock()
		defer mu.Unlock()
		trips = append(trips, len(steps))
		return cmds, nil
	}}
	for i := range requests {
		all.Go(func() {
			cmds, err := q.do([]step{{args: []string{strconv.Itoa(i)}}})
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				errs = append(errs, err)
			} else if cmds[0].Name() != strconv.Itoa(i) {
				t.Errorf("request %d has got the reply to request %s", i, cmds[0].Name())
			}
		})
	}
	all.Wait()
	synctest.Wait()
	require.Equal(t, maxTrips, q.free)
	return trips, errs
}

func TestBurstSharesRoundTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		trips, errs := burst(t, maxTrips+2*maxCost+1, 20*time.Millisecond)
		require.Empty(t, errs)
		require.ElementsMatch(t, []int{maxCost, maxCost, 1}, trips[maxTrips:])
		require.Equal(t, 40*time.Millisecond, time.Since(began))
	})
}

func TestWaitForARoundTripIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, errs := burst(t, maxTrips+maxTrips*maxCost+1, maxQueueWait*2/3)
		require.Equal(t, []error{errBacklog}, errs)
	})
}
