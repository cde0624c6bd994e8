package traffic

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// recorder is a Writer that keeps what it is given.
type recorder []Minute

func (r *recorder) AddMinute(m Minute) { *r = append(*r, m) }

func TestCallsAreCountedByMinuteAndLatency(t *testing.T) {
	var meter Meter
	meter.Count(noon, -time.Second, false)
	meter.Count(noon, time.Millisecond, true)
	meter.Count(noon.Add(59*time.Second), 3*time.Millisecond, false)
	meter.Count(noon.Add(time.Minute), 4*time.Millisecond, false)
	meter.Count(noon, time.Hour, false) // a clock that goes back adds to the latest minute

	var flushed recorder
	meter.Flush(&flushed, noon, 0)
	require.Equal(t, recorder{
		{Start: noon, Errors: 1, Calls: [buckets]int64{0: 1, 1: 1, 2: 1}},
		{Start: noon.Add(time.Minute), Calls: [buckets]int64{3: 1, buckets - 1: 1}},
	}, flushed)
}

func TestFlushWaitsForTheOldestCallAndWritesOnce(t *testing.T) {
	var meter Meter
	var flushed recorder
	meter.Count(noon, 0, false)
	meter.Count(noon.Add(3*time.Second), 0, false)
	meter.Flush(&flushed, noon.Add(3*time.Second), 4*time.Second)
	require.Empty(t, flushed)
	meter.Flush(&flushed, noon.Add(4*time.Second), 4*time.Second)
	require.Len(t, flushed, 1)
	meter.Flush(&flushed, noon.Add(time.Hour), 0)
	require.Len(t, flushed, 1)
}

func TestPointEstimatesPercentiles(t *testing.T) {
	for name, c := range map[string]struct {
		calls [buckets]int64
		want  Point
	}{
		"no calls":        {want: Point{}},
		"all below 1 ms":  {[buckets]int64{0: 10}, Point{Calls: 10, P50: 0.5, P95: 0.9}},
		"a tenth is slow": {[buckets]int64{4: 90, 11: 10}, Point{Calls: 100, P50: 12.4, P95: 1536}},
	} {
		c.want.Time, c.want.Errors = noon, 2
		require.Equal(t, c.want, Minute{Start: noon.In(time.FixedZone("", 3600)), Errors: 2, Calls: c.calls}.Point(), name)
	}
}
