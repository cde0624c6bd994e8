// Package memory bounds the bytes of messages that an instance holds.
//
// Each request has an Account, which takes memory from the Budget before a large message is read. Half of the budget or more is shared, and
// no caller may fill that. The rest is two reserves, one for requests and one for answers. One account at a time may use a reserve, for as much as it needs.
// Calls wait for more memory while they hold some, so without the reserves all of them could wait for each other.
package memory

import (
	"errors"
	"slices"
	"sync"
)

const (
	// Small is the size up to which a message is not counted, and so never waits.
	Small = 32 << 10
	// Copies is how often a message is in memory at once: as it came, and as it has been edited.
	Copies = 2
	// maxReserved is enough for the largest answer that is held whole.
	maxReserved = Copies * 64 << 20
)

// One caller may use 6/8 of the shared memory that other callers are not using. Under the default limit, the remaining 2/8 are
// enough for another caller's largest request. Bulky calls may use only 5/8, so that they do not shut out their caller's smaller calls.
const (
	callerEighths = 6
	bulkyEighths  = 5
	bulky         = 2 << 20
)

// ErrNoMemory says that no memory has come free in time, or that too many requests are waiting for some.
var ErrNoMemory = errors.New("there is no memory for the message")

// kind says how long memory is held, and so which reserve it may come from.
type kind int

const (
	// answer is for memory that is given back without waiting for a tool. It is served first, since an answer frees its request's memory too.
	answer kind = iota
	// request is for memory that is held for as long as a tool takes.
	request
	kinds
)

// Budget is the memory of one instance. A nil Budget has no limit.
type Budget struct {
	limit, shared int
	// maxWaiting bounds the requests that wait to be read. One owner may have half of them.
	maxWaiting int

	mu      sync.Mutex
	used    int
	byOwner map[string]int
	// reserves has the account that is using each reserve, or nil.
	reserves [kinds]*Account
	waiting  []*claim
}

// claim is an account's request for memory. granted is closed when a claim that has waited gets it.
type claim struct {
	account *Account
	size    int
	kind    kind
	granted chan struct{}
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit, maxWaiting int) *Budget {
	return &Budget{limit: limit, shared: limit - min(limit/2, maxReserved), maxWaiting: maxWaiting, byOwner: map[string]int{}}
}

// Usage is a budget at one moment.
type Usage struct{ Limit, Used, Waiting int }

// Usage returns how much of the budget is taken, and how many messages wait for memory.
func (b *Budget) Usage() Usage {
	b.mu.Lock()
	defer b.mu.Unlock()
	u := Usage{Limit: b.limit, Used: b.used, Waiting: len(b.waiting)}
	for k, holder := range b.reserves {
		if holder != nil {
			u.Used += holder.inReserve[k]
		}
	}
	return u
}

// grant gives a claim its memory if there is some. b.mu must be held.
func (b *Budget) grant(c *claim) bool {
	a, holder := c.account, b.reserves[c.kind]
	if holder != a && b.takeShared(a, c.size) {
		return true
	}
	if holder != a && holder != nil {
		return false
	}
	b.reserves[c.kind] = a
	a.inReserve[c.kind] += c.size
	if c.kind == request { // a body that has outgrown the shared memory leaves it to others
		a.inReserve[request] += b.releaseShared(a, a.inShared)
	}
	return true
}

// takeShared gives an account some of the shared memory. It reports false if that would exceed the share of the account's owner. b.mu must be held.
func (b *Budget) takeShared(a *Account, size int) bool {
	own, free := b.byOwner[a.owner], b.shared-b.used
	eighths := callerEighths
	if a.inShared+size > bulky {
		eighths = bulkyEighths
	}
	withinShare, firstMessage := own+size <= (own+free)*eighths/8, own == 0 && size <= free
	if !withinShare && !firstMessage {
		return false
	}
	b.used, b.byOwner[a.owner], a.inShared = b.used+size, own+size, a.inShared+size
	return true
}

// enqueue makes a claim wait. It reports false if too many requests are waiting. b.mu must be held.
func (b *Budget) enqueue(c *claim) bool {
	all, own := 0, 0
	for _, other := range b.waiting {
		if other.kind == request {
			all++
			if other.account.owner == c.account.owner {
				own++
			}
		}
	}
	if c.kind == request && (all >= b.maxWaiting || 2*own >= b.maxWaiting) {
		return false
	}
	c.granted = make(chan struct{})
	b.waiting = append(b.waiting, c)
	return true
}

// release takes back up to size bytes of an account's memory, and passes them on. b.mu must be held.
func (b *Budget) release(a *Account, size int) {
	for k := range kinds {
		size -= b.releaseReserve(a, k, size)
	}
	b.releaseShared(a, size)
	b.serve(answer)
	// A slow call must not keep the reserve from others once it fits the shared memory.
	if holder := b.reserves[request]; holder != nil {
		held := holder.inReserve[request]
		if moved := b.takeShared(holder, held); moved {
			b.releaseReserve(holder, request, held)
		}
	}
	b.serve(request)
}

// releaseShared returns how much it has released. b.mu must be held.
func (b *Budget) releaseShared(a *Account, size int) int {
	size = min(size, a.inShared)
	a.inShared, b.used, b.byOwner[a.owner] = a.inShared-size, b.used-size, b.byOwner[a.owner]-size
	if b.byOwner[a.owner] == 0 {
		delete(b.byOwner, a.owner)
	}
	return size
}

// releaseReserve returns how much it has released. b.mu must be held.
func (b *Budget) releaseReserve(a *Account, k kind, size int) int {
	size = min(size, a.inReserve[k])
	a.inReserve[k] -= size
	if b.reserves[k] == a && a.inReserve[k] == 0 {
		b.reserves[k] = nil
	}
	return size
}

// serve grants the waiting claims of one kind for which there is memory. b.mu must be held.
func (b *Budget) serve(k kind) {
	b.waiting = slices.DeleteFunc(b.waiting, func(c *claim) bool {
		if c.kind != k || !b.grant(c) {
			return false
		}
		close(c.granted)
		return true
	})
}
