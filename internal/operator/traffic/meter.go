package traffic

import (
	"math/bits"
	"sync"
	"time"

	"example.com/breakwater/internal/request/call"
)

// OtherTools stands for the tools that are too many to count one by one. Clients can make up names.
const OtherTools = "(other tools)"

const (
	// maxCells bounds the tools that an instance tells apart between two writes.
	maxCells = 10_000
	// flushEvery is the least time between writes, unless a write is forced. The history's records are written with the counts, and have to be stored within 10 s.
	flushEvery = 7 * time.Second
)

// Cell is the key under which calls are counted together.
type Cell struct {
	// Minute is in minutes since 1970.
	Minute int64
	// Upstream is "" for what the gateway answers by itself, and Tool for any other method than tools/call.
	Upstream, Tool string
	Result         Result
	Rescue         call.Rescue
	Bucket         int
}

// Tally is an instance's counts since its last write.
type Tally map[Cell]int64

// Meter holds an instance's counts until they are taken. The zero value is ready for use.
type Meter struct {
	mu    sync.Mutex
	tally Tally
	// since is when the oldest call in tally ended.
	since, takenAt time.Time
}

// Count adds a call that has just ended.
func (m *Meter) Count(now time.Time, r *call.Report) {
	bucket := min(bits.Len64(uint64(max(r.Took.Milliseconds(), 0))), Buckets-1)
	cell := Cell{Minute: now.Unix() / 60, Upstream: r.Upstream, Tool: r.Tool, Result: Fine, Rescue: r.Rescue(), Bucket: bucket}
	if r.WentWrong() && r.Outcome.Failed() {
		cell.Result = Failed
	} else if r.WentWrong() {
		cell.Result = ToolError
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tally == nil {
		m.tally, m.since = Tally{}, now
	}
	if len(m.tally) >= maxCells && cell.Tool != "" && m.tally[cell] == 0 {
		cell.Tool = OtherTools
	}
	m.tally[cell]++
}

// Due reports whether it is time for a write. The oldest counted call has to be at least minAge old.
func (m *Meter) Due(now time.Time, minAge time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tally != nil && now.Sub(m.since) >= minAge && now.Sub(m.takenAt) >= flushEvery
}

// Take returns the counts, and starts afresh. If their write fails, they are lost.
func (m *Meter) Take(now time.Time) (taken Tally) {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken, m.tally, m.takenAt = m.tally, nil, now
	return taken
}
