package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOneRequestRenewsAndNoneActsOnAnOldValue(t *testing.T) {
	var f Freshness
	start := time.Now()
	require.True(t, f.Begin(start, false))
	require.True(t, f.End(start, nil))

	require.False(t, f.Begin(start.Add(renewAfter-1), false))
	require.True(t, f.Begin(start.Add(renewAfter), false))
	require.False(t, f.Begin(start.Add(CacheTTL-1), false), "another request is reading")
	require.True(t, f.Begin(start.Add(CacheTTL), false), "that read is too slow to wait for")

	require.True(t, f.End(start.Add(CacheTTL), nil))
	require.False(t, f.End(start.Add(renewAfter), nil), "it was overtaken")
}

func TestOnlyOneRequestWaitsForAnUnavailableStore(t *testing.T) {
	var f Freshness
	start := time.Now()
	f.Wrote(start)
	later := start.Add(time.Hour)
	require.True(t, f.Begin(later, false))
	require.False(t, f.End(later, ErrStoreUnavailable))
	require.True(t, f.Known())
	require.True(t, f.Unavailable())

	require.True(t, f.Begin(later, false))
	require.False(t, f.Begin(later, false))
}
