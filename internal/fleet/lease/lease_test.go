package lease

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

const length = 3 * time.Second

// store grants one lease by the same rule as the scripts in statestore.
type store struct {
	mu     sync.Mutex
	holder string
	until  time.Time
	claims int
}

// contender returns a new lease, and the function that claims it.
func (s *store) contender() (Lease, ClaimFunc) {
	l := New(length, time.Now)
	return l, func(now, until time.Time) (bool, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.claims++
		if s.holder != l.Holder && now.Before(s.until) {
			return false, nil
		}
		s.holder, s.until = l.Holder, until
		return true, nil
	}
}

// acquire returns a new contender once it holds the lease, and how long it has waited.
func (s *store) acquire(t *testing.T) (Lease, ClaimFunc, time.Duration) {
	t.Helper()
	began := time.Now()
	l, claim := s.contender()
	granted, err := l.Acquire(t.Context(), always, claim)
	require.NoError(t, err)
	require.True(t, granted)
	return l, claim, time.Since(began)
}

func always() bool { return true }

func TestLeaseOfADeadHolderExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s store
		_, _, waited := s.acquire(t)
		require.Zero(t, waited)
		_, _, waited = s.acquire(t)
		require.GreaterOrEqual(t, waited, length)
		require.LessOrEqual(t, waited, length+250*time.Millisecond)
		require.Less(t, s.claims, 25, "a waiter backs off")
	})
}

func TestLeaseIsKeptAliveUntilItIsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s store
		l, claim, _ := s.acquire(t)
		renewals := 0
		stop := l.KeepAlive(func(now, until time.Time) {
			renewals++
			if renewals%2 == 0 { // every other renewal is lost
				_, _ = claim(now, until)
			}
		})
		time.AfterFunc(time.Minute+time.Millisecond, func() {
			stop()
			l.Release(claim)
		})
		_, _, waited := s.acquire(t)
		require.Greater(t, waited, time.Minute)
		require.Less(t, waited, time.Minute+time.Second)
		time.Sleep(time.Hour)
		require.Equal(t, 60, renewals)
	})
}

func TestReleaseLeavesAnotherHoldersLeaseAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s store
		expired, claim, _ := s.acquire(t)
		s.acquire(t)
		expired.Release(claim)
		_, _, waited := s.acquire(t)
		require.GreaterOrEqual(t, waited, length)
	})
}

func TestAcquireGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s store
		s.acquire(t)
		l, claim := s.contender()

		granted, err := l.Acquire(t.Context(), func() bool { return s.claims < 4 }, claim)
		require.NoError(t, err)
		require.False(t, granted)
		granted, err = l.Acquire(t.Context(), func() bool { return false }, claim)
		require.NoError(t, err)
		require.False(t, granted)
		require.Equal(t, 4, s.claims, "work that is not needed is not claimed")

		cause := errors.New("the client has gone")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, cause)
		defer cancel()
		_, err = l.Acquire(ctx, always, claim)
		require.ErrorIs(t, err, cause)

		unavailable := errors.New("the store is unavailable")
		_, err = l.Acquire(t.Context(), always, func(_, _ time.Time) (bool, error) { return false, unavailable })
		require.ErrorIs(t, err, unavailable)
	})
}
