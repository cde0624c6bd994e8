package changefeed_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/upstream/state"
)

func disabled(in *layertest.Instance) bool { return in.Upstream("docs").Blocked() != nil }

func TestRefreshAcceptsWhatIsCachedAndReloadDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "docs")
		other := in.Another()
		in.Feed.Refresh(t.Context())
		other.SetAdmin("docs", state.Disabled)
		layertest.Advance(fleet.CacheTTL - time.Millisecond)
		require.Zero(t, in.Store.RoundTrips(func() { in.Feed.Refresh(t.Context()) }))
		layertest.Advance(time.Millisecond)
		in.Feed.Refresh(t.Context())
		require.True(t, disabled(in))

		other.SetAdmin("docs", state.Active)
		in.Feed.Reload(t.Context())
		require.False(t, disabled(in))
	})
}

func TestStatusesAreReadOnlyAfterAnEventOrTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "docs", "wiki")
		reload := func() int { return in.Store.RoundTrips(func() { in.Feed.Reload(t.Context()) }) }
		require.Equal(t, 2, reload())
		layertest.Advance(10 * time.Second)
		require.Equal(t, 1, reload())
		layertest.Advance(time.Millisecond)
		require.Equal(t, 2, reload())
		in.SetAdmin("wiki", state.Disabled)
		require.Equal(t, 2, reload())
	})
}

// subscriber counts how often the feed has called it, for events and for wake-ups.
type subscriber struct {
	events, wakeUps atomic.Int64
	stop            func()
}

// subscribe returns a subscriber that has seen the first poll.
func subscribe(t *testing.T, in *layertest.Instance, topic string) *subscriber {
	s := new(subscriber)
	s.stop = in.Feed.Subscribe(topic, func(woken bool) {
		if woken {
			s.wakeUps.Add(1)
		} else {
			s.events.Add(1)
		}
	})
	t.Cleanup(s.stop)
	layertest.Advance(fleet.CacheTTL)
	s.events.Store(0)
	return s
}

func TestSubscriberHearsOfEachEventOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "docs")
		s := subscribe(t, in, "topic")
		in.Another().SetAdmin("docs", state.Disabled)
		in.Store.Stop()
		layertest.Advance(time.Minute)
		require.Zero(t, s.events.Load())

		in.Store.Start()
		layertest.Advance(fleet.CacheTTL)
		require.EqualValues(t, 1, s.events.Load())
		require.True(t, disabled(in))
		layertest.Advance(time.Minute)
		require.EqualValues(t, 1, s.events.Load())
	})
}

func TestWakeReachesOnlyItsTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "docs")
		other := in.Another()
		here, there, unrelated := subscribe(t, in, "topic"), subscribe(t, other, "topic"), subscribe(t, other, "other topic")
		for wakeUps := range 2 {
			in.Feed.Wake(t.Context(), "topic")
			layertest.Advance(fleet.CacheTTL)
			require.EqualValues(t, wakeUps+1, there.wakeUps.Load())
		}
		require.Zero(t, unrelated.wakeUps.Load()+unrelated.events.Load())
		in.Feed.Wake(t.Context(), "other topic")
		layertest.Advance(fleet.CacheTTL)
		require.EqualValues(t, 2, there.wakeUps.Load(), "a wake-up that is still stored is not delivered again")

		in.Store.Stop()
		here.wakeUps.Store(0)
		in.Feed.Wake(t.Context(), "topic")
		synctest.Wait()
		require.EqualValues(t, 1, here.wakeUps.Load(), "on its own instance it needs neither a poll nor the store")
	})
}

func TestSubscribersShareOnePollerThatEndsWithThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "docs")
		pollsPerSecond := func() int { return in.Store.RoundTrips(func() { layertest.Advance(time.Second) }) }
		require.Zero(t, pollsPerSecond())
		first, second := subscribe(t, in, "a"), subscribe(t, in, "b")
		require.Equal(t, 4, pollsPerSecond())

		first.stop()
		in.SetAdmin("docs", state.Disabled)
		layertest.Advance(fleet.CacheTTL)
		require.Zero(t, first.events.Load())
		require.EqualValues(t, 1, second.events.Load())
		second.stop()
		require.Zero(t, pollsPerSecond())
	})
}
