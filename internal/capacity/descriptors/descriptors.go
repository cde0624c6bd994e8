// Package descriptors shares out an instance's file descriptors, so that connections
// that hang for one upstream, caller or tool leave enough for everyone else.
//
// No share is fixed. Each party may hold a fraction of what the others at its level have left free,
// so a second party that hangs gets less than the first, and something always remains.
package descriptors

import (
	"fmt"
	"hash/maphash"
	"sync"
)

const (
	// reserved descriptors are never shared out. They are for Redis, files, checks and requests that are just arriving.
	reserved = 64
	// low is the limit below which an instance is short of descriptors for everyday use.
	low = 8192
)

// Advice says what to do about a limit that is low, and is "" for any other.
func Advice(limit int) string {
	if limit >= low {
		return ""
	}
	const perCall = 2
	calls, pool := 0, NewPool(limit)
	for pool.Take(Holder{}, perCall) {
		calls++
	}
	return fmt.Sprintf("This process may open only %d file descriptors, so one caller's tool gets at most %d calls at once. "+
		"Raise the hard limit to %d or more, with ulimit -n, LimitNOFILE or the container's nofile.", limit, calls, low)
}

// eighths is how much of what is free an upstream may hold, then a caller within that, and then a tool.
var eighths = [levels]int{6, 7, 7}

const levels = 3

// Holder is who a descriptor is held for.
type Holder struct {
	Upstream, Caller string
	// Purpose is the tool, or the method of any other request. It is "" for a notification stream.
	Purpose string
}

// party is the hash of an upstream, of a caller within that, or of a purpose within that.
// The texts would be slower to look up, and a purpose may be a slice of a whole message.
type party uint64

var seed = maphash.MakeSeed()

func (h Holder) parties() (parties [levels]party) {
	var above uint64
	for level, name := range [levels]string{h.Upstream, h.Caller, h.Purpose} {
		above = maphash.Comparable(seed, [2]uint64{above, maphash.String(seed, name)})
		parties[level] = party(above)
	}
	return parties
}

// Pool counts the descriptors in use. A nil Pool has no limit.
type Pool struct {
	limit int

	mu    sync.Mutex
	total int
	held  map[party]int
}

// NewPool returns a pool for a process that may have limit descriptors open.
func NewPool(limit int) *Pool { return &Pool{limit: limit, held: map[party]int{}} }

// Limit returns the limit of the process.
func (p *Pool) Limit() int { return p.limit }

// Take counts n more descriptors for a holder, unless that would exceed one of its shares. After true, Release must follow.
func (p *Pool) Take(h Holder, n int) bool {
	if p == nil {
		return true
	}
	parties := h.parties()
	p.mu.Lock()
	defer p.mu.Unlock()
	share, heldByAll := max(p.limit-reserved, p.limit/2), p.total
	for level, party := range parties {
		held := p.held[party]
		share = (share - (heldByAll - held)) * eighths[level] / 8
		if held+n > share {
			return false
		}
		heldByAll = held
	}
	p.add(parties, n)
	return true
}

// Release undoes Take.
func (p *Pool) Release(h Holder, n int) {
	if p == nil {
		return
	}
	parties := h.parties()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(parties, -n)
}

func (p *Pool) add(parties [levels]party, n int) {
	p.total += n
	for _, party := range parties {
		if held := p.held[party] + n; held > 0 {
			p.held[party] = held
		} else {
			delete(p.held, party)
		}
	}
}

// HeldFor returns how many descriptors are held for an upstream.
func (p *Pool) HeldFor(upstream string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.held[Holder{Upstream: upstream}.parties()[0]]
}
