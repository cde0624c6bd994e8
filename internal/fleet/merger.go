package fleet

import (
	"sync"
	"time"
)

// burstPause is how long a write waits for more to merge, once there has been a burst.
const burstPause = 25 * time.Millisecond

// Merger turns a burst of reports into a few writes to the store. A lone report is written
// at once. Those that come during a write are merged into the next. The zero value is ready for use.
type Merger[T any] struct {
	mu sync.Mutex
	// gathering is the write that still takes reports, and latest the newest write that has not finished. Either may be nil.
	gathering, latest *mergedWrite[T]
}

type mergedWrite[T any] struct {
	value T
	err   error
	done  chan struct{}
}

// Write calls add to merge a report into the next write, and returns the result of that write.
// Of the callers that share a write, only the first has its write function called.
func (m *Merger[T]) Write(add func(*T), write func(T) error) error {
	m.mu.Lock()
	w, previous, leads := m.gathering, m.latest, m.gathering == nil
	if leads {
		w = &mergedWrite[T]{done: make(chan struct{})}
		m.gathering, m.latest = w, w
	}
	add(&w.value)
	m.mu.Unlock()
	if !leads {
		<-w.done
		return w.err
	}

	if previous != nil {
		<-previous.done
		time.Sleep(burstPause)
	}
	m.mu.Lock()
	m.gathering = nil
	m.mu.Unlock()
	defer m.finish(w)
	w.err = write(w.value)
	return w.err
}

func (m *Merger[T]) finish(w *mergedWrite[T]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest == w {
		m.latest = nil
	}
	close(w.done)
}
