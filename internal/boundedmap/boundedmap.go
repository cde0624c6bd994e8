// Package boundedmap has a map for keys that clients or upstreams choose, so that they cannot fill the memory.
package boundedmap

import "sync"

// Kept is how many of the latest entries a Map holds at least. It never holds more than twice as many.
const Kept = 10_000

// Map drops its oldest entries, a generation at a time. It is safe for concurrent use, and the zero value is empty.
type Map[K comparable, V any] struct {
	mu sync.Mutex
	// When recent is full it becomes earlier, whose entries are dropped.
	recent, earlier map[K]V
}

// Get returns the value under a key, and whether there is one.
func (m *Map[K, V]) Get(key K) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, ok := m.recent[key]
	if !ok {
		value, ok = m.earlier[key]
	}
	return value, ok
}

// Put sets the value under a key, which makes that entry the latest.
func (m *Map[K, V]) Put(key K, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.recent == nil || len(m.recent) >= Kept {
		m.recent, m.earlier = map[K]V{}, m.recent
	}
	m.recent[key] = value
}
