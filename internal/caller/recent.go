package caller

import "sync"

// recent is a map that forgets what has not been put for a long while, so that strangers cannot fill the memory.
type recent[K comparable, V any] struct {
	mu       sync.Mutex
	new, old map[K]V
}

const generationSize = 10_000

func (r *recent[K, V]) get(key K) (V, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	value, ok := r.new[key]
	if !ok {
		value, ok = r.old[key]
	}
	return value, ok
}

func (r *recent[K, V]) put(key K, value V) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.new == nil || len(r.new) >= generationSize {
		r.new, r.old = map[K]V{}, r.new
	}
	r.new[key] = value
}
