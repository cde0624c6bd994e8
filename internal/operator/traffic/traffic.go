// Package traffic counts the whole fleet's calls by the minute, for the dashboard.
package traffic

import (
	"math/bits"
	"sync"
	"time"
)

// Window is how many minutes are kept.
const Window = 60

// Latency is counted in buckets, so that instances' counts can be added. The first ends at 1 ms, and the limits then double.
const buckets = 20

// Minute counts the calls that ended in one minute.
type Minute struct {
	Start  time.Time
	Errors int64
	// Calls has a count for each bucket of latency.
	Calls [buckets]int64
}

// Point is a minute as it is shown.
type Point struct {
	Time   time.Time `json:"time"`
	Calls  int64     `json:"calls"`
	Errors int64     `json:"errors"`
	// The percentiles are estimates, within a factor of two.
	P50 float64 `json:"p50_ms"`
	P95 float64 `json:"p95_ms"`
}

// Point returns the minute's totals and latency percentiles.
func (m Minute) Point() Point {
	p := Point{Time: m.Start.UTC(), Errors: m.Errors}
	for _, n := range m.Calls {
		p.Calls += n
	}
	p.P50, p.P95 = m.latencyOf(0.5*float64(p.Calls)), m.latencyOf(0.95*float64(p.Calls))
	return p
}

// latencyOf estimates the latency of the call at a rank, assuming an even spread within each bucket.
func (m Minute) latencyOf(rank float64) (ms float64) {
	for i, n := range m.Calls {
		from, to := float64(int(1)<<i/2), float64(int(1)<<i)
		if n > 0 && rank <= float64(n) {
			return float64(int((from+(to-from)*rank/float64(n))*10)) / 10
		}
		rank -= float64(n)
	}
	return 0
}

// Writer adds to the shared counts as part of a round trip.
type Writer interface{ AddMinute(Minute) }

// Meter holds an instance's counts until they are flushed. The zero value is ready for use.
type Meter struct {
	mu        sync.Mutex
	unflushed []Minute
	since     time.Time // when the oldest unflushed call ended
	flushedAt time.Time
}

// Count adds a call that has just ended.
func (m *Meter) Count(now time.Time, took time.Duration, failed bool) {
	start := now.Truncate(time.Minute)
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.unflushed) == 0 {
		m.since = now
	}
	if len(m.unflushed) == 0 || m.unflushed[len(m.unflushed)-1].Start.Before(start) {
		m.unflushed = append(m.unflushed, Minute{Start: start})
	}
	last := &m.unflushed[len(m.unflushed)-1]
	bucket := bits.Len64(uint64(max(took.Milliseconds(), 0)))
	last.Calls[min(bucket, buckets-1)]++
	if failed {
		last.Errors++
	}
}

// flushEvery is the least time between writes, unless one is asked for.
const flushEvery = 5 * time.Second

// Flush writes the counts if the oldest is at least minAge old, and with zero in any case. If the store fails, the counts are lost.
func (m *Meter) Flush(w Writer, now time.Time, minAge time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	due := len(m.unflushed) > 0 && now.Sub(m.since) >= minAge && now.Sub(m.flushedAt) >= flushEvery
	if minAge == 0 || due {
		for _, minute := range m.unflushed {
			w.AddMinute(minute)
		}
		m.unflushed, m.flushedAt = nil, now
	}
}
