package caller

import "sync"

// boundedMap is a map that drops its oldest entries, a generation at a time, so that clients cannot fill the memory.
type boundedMap[K comparable, V any] struct {
	mu       sync.Mutex
	new, old map[K]V
}

const generationSize = 10_000

func (r *boundedMap[K, V]) get(key K) (V, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	value, ok := r.new[key]
	if !ok {
		value, ok = r.old[key]
	}
	return value, ok
}

func (r *boundedMap[K, V]) put(key K, value V) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.new == nil || len(r.new) >= generationSize {
		r.new, r.old = map[K]V{}, r.new
	}
	r.new[key] = value
}
