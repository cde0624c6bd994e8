package connpool

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestKeepAliveHeaderShortensTheIdleLimit(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"timeout=3":          2 * time.Second,
		"max=100, Timeout=1": 500 * time.Millisecond,
		"timeout=0":          shortestIdle,
		"timeout=60":         4 * time.Second,
		"timeout=soon":       4 * time.Second,
		"max=1":              4 * time.Second,
	} {
		limit := IdleLimit{Max: 4 * time.Second}
		limit.Honour(http.Header{"Keep-Alive": {header}})
		require.Equal(t, want, limit.Get(), header)
	}
}

func TestEarlyCloseShortensTheIdleLimitForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := IdleLimit{Max: 4 * time.Second}
		limit.ClosedAfter(time.Millisecond)
		require.Equal(t, limit.Max, limit.Get(), "that was no idle timeout")
		limit.ClosedAfter(time.Second)
		limit.ClosedAfter(3 * time.Second)
		require.Equal(t, 500*time.Millisecond, limit.Get())
		time.Sleep(rememberFor)
		require.Equal(t, limit.Max, limit.Get())
	})
}
