package backoff

import (
	"hash/maphash"
	"sync/atomic"
)

// Successes remembers, on one instance, when each caller's tool last succeeded. A failure is known later than a success, since
// the upstream is probed first. So scattered failures would seem to come in a row, unless a failure is ignored when a later call has succeeded meanwhile.
//
// Every call uses it, so it is a fixed table without a lock. If two tools share a slot, the only harm is that the success of one is forgotten.
type Successes struct {
	count atomic.Uint64
	// Each slot holds the upper bits of a hash, and in the lower countBits the count at the last success.
	slots [64]atomic.Uint64
}

const (
	countBits = 44
	countMask = 1<<countBits - 1
)

var seed = maphash.MakeSeed()

// Name is a caller, a method, and the tool, prompt or resource that it names.
type Name struct{ Caller, Method, Target string }

// Mark is a point in the order of successes.
type Mark uint64

// Mark returns the present point.
func (s *Successes) Mark() Mark { return Mark(s.count.Load() & countMask) }

func (s *Successes) slotOf(name Name) (slot *atomic.Uint64, tag uint64) {
	hash := maphash.Comparable(seed, name)
	return &s.slots[hash%uint64(len(s.slots))], hash &^ countMask
}

// Add notes a success.
func (s *Successes) Add(name Name) {
	slot, tag := s.slotOf(name)
	slot.Store(tag | s.count.Add(1)&countMask)
}

// Since reports whether there has been a success after the mark.
func (s *Successes) Since(name Name, mark Mark) bool {
	slot, tag := s.slotOf(name)
	last := slot.Load()
	return last&^countMask == tag && Mark(last&countMask) > mark
}
