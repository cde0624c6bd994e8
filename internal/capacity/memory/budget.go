// Package memory bounds the bytes of messages that an instance holds.
//
// Each request has an Account, which takes room from the Budget before a large message is read. Most of the budget is shared, and no
// caller may fill it. The rest is a reserve that one account at a time may use for as much as it needs. Requests hold
// their room while they wait for their answers, so without the reserve all of them could wait for each other.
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
	// maxReserve is enough for the largest answer that is held whole.
	maxReserve = Copies * 64 << 20
	// bulky is the room above which a request leaves more for its caller's others.
	bulky = 2 << 20
)

// ErrNoRoom says that no room has come free in time, or that too many requests are waiting for some.
var ErrNoRoom = errors.New("there is no room for the message")

// Budget is the room of one instance. A nil Budget has no limit.
type Budget struct {
	limit, shared int
	// maxWaiting bounds the requests that wait to be read. One owner may have half of them.
	maxWaiting int

	mu      sync.Mutex
	used    int
	byOwner map[string]int
	// reserveHolder is nil while the reserve is free.
	reserveHolder *Account
	waiting       []*claim
}

// claim is an account's wish for room.
type claim struct {
	account *Account
	size    int
	// forRequest is set if the room may be held for as long as an upstream takes.
	forRequest bool
	granted    chan struct{}
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit, maxWaiting int) *Budget {
	return &Budget{limit: limit, shared: limit - min(limit/2, maxReserve), maxWaiting: maxWaiting, byOwner: map[string]int{}}
}

// Usage is a budget at one moment.
type Usage struct{ Limit, Used, Waiting int }

// Usage returns how much of the budget is taken, and how many messages wait for room.
func (b *Budget) Usage() Usage {
	b.mu.Lock()
	defer b.mu.Unlock()
	u := Usage{Limit: b.limit, Used: b.used, Waiting: len(b.waiting)}
	if b.reserveHolder != nil {
		u.Used += b.reserveHolder.inReserve
	}
	return u
}

// grant gives a claim its room if there is some. b.mu must be held.
func (b *Budget) grant(c *claim) bool {
	a := c.account
	own, free := b.byOwner[a.owner], b.shared-b.used
	eighths := 7
	if a.inShared+c.size > bulky {
		eighths = 6
	}
	fitsShare := own+c.size <= (own+free)*eighths/8 || own == 0 && c.size <= free
	mayUseReserve := !c.forRequest || c.size > b.shared
	switch {
	case fitsShare && b.reserveHolder != a:
		b.used, b.byOwner[a.owner], a.inShared = b.used+c.size, own+c.size, a.inShared+c.size
	case mayUseReserve && (b.reserveHolder == nil || b.reserveHolder == a):
		b.reserveHolder, a.inReserve = a, a.inReserve+c.size
	default:
		return false
	}
	return true
}

// enqueue reports false if too many requests are waiting. b.mu must be held.
func (b *Budget) enqueue(c *claim) bool {
	all, own := 0, 0
	for _, other := range b.waiting {
		if other.forRequest {
			all++
			if other.account.owner == c.account.owner {
				own++
			}
		}
	}
	if c.forRequest && (all >= b.maxWaiting || 2*own >= b.maxWaiting) {
		return false
	}
	c.granted = make(chan struct{})
	b.waiting = append(b.waiting, c)
	return true
}

// release takes back up to size bytes of an account's room, and passes them on. Answers come first, since
// each frees a request's room too. b.mu must be held.
func (b *Budget) release(a *Account, size int) {
	fromReserve := min(size, a.inReserve)
	fromShared := min(size-fromReserve, a.inShared)
	a.inReserve, a.inShared, b.used = a.inReserve-fromReserve, a.inShared-fromShared, b.used-fromShared
	if b.byOwner[a.owner] -= fromShared; b.byOwner[a.owner] == 0 {
		delete(b.byOwner, a.owner)
	}
	if b.reserveHolder == a && a.inReserve == 0 {
		b.reserveHolder = nil
	}
	for _, forRequest := range [...]bool{false, true} {
		b.waiting = slices.DeleteFunc(b.waiting, func(c *claim) bool {
			granted := c.forRequest == forRequest && b.grant(c)
			if granted {
				close(c.granted)
			}
			return granted
		})
	}
}
