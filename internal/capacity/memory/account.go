package memory

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"
)

// How long a message waits for memory. An answer waits longer, since its call has run.
const (
	RequestWait = 20 * time.Second
	AnswerWait  = time.Minute
)

// Account is the memory that one request or one check holds. It is safe for concurrent use, and a nil Account has no limit.
type Account struct {
	budget *Budget
	owner  string
	users  atomic.Int32
	// hasTaken stays clear for a request with only small messages, which then never takes the budget's lock.
	hasTaken atomic.Bool
	// These are guarded by the budget's lock.
	inShared  int
	inReserve [kinds]int
}

type key struct{}

// Open returns a context with a new account, which must be closed. owner is who the memory counts against.
func (b *Budget) Open(ctx context.Context, owner string) (context.Context, *Account) {
	if b == nil {
		return ctx, nil
	}
	a := &Account{budget: b, owner: owner}
	a.users.Store(1)
	return context.WithValue(ctx, key{}, a), a
}

// Of returns the account in a context, or nil.
func Of(ctx context.Context) *Account {
	a, _ := ctx.Value(key{}).(*Account)
	return a
}

// Retain keeps the account open until one more Close, for work that outlasts its request.
func (a *Account) Retain() {
	if a != nil {
		a.users.Add(1)
	}
}

// Close gives back all memory, unless the account has been retained.
func (a *Account) Close() {
	if a != nil && a.users.Add(-1) == 0 && a.hasTaken.Load() {
		a.Give(math.MaxInt)
	}
}

// TakeForRequest waits for memory for a client's message. It fails with ErrNoMemory, also if ctx ends.
func (a *Account) TakeForRequest(ctx context.Context, size int) error {
	return a.take(ctx, &claim{account: a, size: size, kind: request}, RequestWait)
}

// Take is like TakeForRequest, for memory that is given back without another wait for an upstream, such as the memory for an answer.
func (a *Account) Take(ctx context.Context, size int) error {
	return a.take(ctx, &claim{account: a, size: size, kind: answer}, AnswerWait)
}

func (a *Account) take(ctx context.Context, c *claim, timeout time.Duration) error {
	if a == nil || c.size == 0 {
		return nil
	}
	b := a.budget
	a.hasTaken.Store(true)
	b.mu.Lock()
	granted := b.grant(c)
	waits := !granted && b.enqueue(c)
	b.mu.Unlock()
	if waits {
		granted = b.await(ctx, c, timeout)
	}
	if !granted {
		return ErrNoMemory
	}
	return nil
}

func (b *Budget) await(ctx context.Context, c *claim, timeout time.Duration) (granted bool) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case <-c.granted:
		return true
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.Index(b.waiting, c)
	if i >= 0 {
		b.waiting = slices.Delete(b.waiting, i, i+1)
	}
	return i < 0
}

// Give gives back memory before the account is closed.
func (a *Account) Give(size int) {
	if a == nil || size == 0 {
		return
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.budget.release(a, size)
}

// Cost returns the bytes of the budget that a message of the given size needs if it may be edited.
func Cost(size int) int {
	if size <= Small {
		return 0
	}
	return Copies * size
}

// CostOfOneCopy is Cost for bytes that are never edited.
func CostOfOneCopy(size int) int { return Cost(size) / Copies }
