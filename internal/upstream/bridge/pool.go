package bridge

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"example.com/breakwater/internal/clock"
)

// pool holds a bridge's sessions, from before their server starts until it is gone.
type pool struct {
	limit int

	mu       sync.Mutex
	sessions map[string]*session
	// draining holds the retired sessions that a new session has to wait for.
	draining []*session
	closed   bool
	running  sync.WaitGroup
}

// find returns nil unless the session exists and has not ended.
func (p *pool) find(id string) *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.sessions[id]; s != nil && s.ctx.Err() == nil {
		return s
	}
	return nil
}

// add admits a new session. Some servers take a lock that only one process can hold, so add first waits for the processes that are ending.
func (p *pool) add(ctx context.Context, s *session) error {
	for {
		if added, err := p.tryAdd(s); added || err != nil {
			return err
		}
		if err := clock.Sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
}

// tryAdd ends the session that has been idle longest if the pool is full. The caller then tries again.
func (p *pool) tryAdd(s *session) (added bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false, &httpError{http.StatusServiceUnavailable, "the bridge is shutting down"}
	}
	var idlest *session
	var longest time.Duration
	for _, other := range p.sessions {
		if other.ctx.Err() != nil || slices.Contains(p.draining, other) {
			return false, nil
		}
		if idle := other.status().idleFor; idle > longest {
			idlest, longest = other, idle
		}
	}
	switch {
	case len(p.sessions) < p.limit:
		p.sessions[s.id] = s
		p.running.Add(1)
		return true, nil
	case idlest != nil:
		idlest.endIfIdle(0)
		return false, nil
	default:
		return false, &httpError{http.StatusServiceUnavailable, fmt.Sprintf("all %d sessions of the bridge are in use (--max-sessions)", p.limit)}
	}
}

// remove is called once a session's process or stream is gone.
func (p *pool) remove(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.sessions, s.id)
	p.draining = slices.DeleteFunc(p.draining, func(other *session) bool { return other == s })
	p.running.Done()
}

func (p *pool) endIdle(limit time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.sessions {
		s.endIfIdle(limit)
	}
}

// endLockHolder ends the only running session if its client has left, and reports whether it did.
// If several sessions are running, the server evidently takes no lock, and none of them is ended.
func (p *pool) endLockHolder() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	var running []*session
	for _, s := range p.sessions {
		if s.ctx.Err() == nil && s.status().opened {
			running = append(running, s)
		}
	}
	return len(running) == 1 && running[0].endIfDeserted()
}

// retireAll retires every session, and returns a function that reports whether they are all gone.
// New sessions wait until they are, unless the server has shown that it can run more than once at a time.
func (p *pool) retireAll() (gone func() bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var retired []*session
	opened := 0
	for _, s := range p.sessions {
		if s.status().opened {
			opened++
		}
		s.retire()
		retired = append(retired, s)
	}
	if opened < 2 {
		p.draining = slices.Clone(retired)
	}
	return func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return !slices.ContainsFunc(retired, func(s *session) bool { return p.sessions[s.id] != nil })
	}
}

// close ends every session, refuses new ones, and returns once all are gone.
func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	for _, s := range p.sessions {
		s.end(errEnded)
	}
	p.mu.Unlock()
	p.running.Wait()
}
