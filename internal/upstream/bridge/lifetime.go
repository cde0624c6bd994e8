package bridge

import (
	"context"
	"slices"
	"time"

	"example.com/breakwater/internal/protocol/wire"
)

const (
	// drainLimit is how long the calls in flight get to finish when their server is restarted.
	drainLimit = 30 * time.Second
	// openingGrace is how long a restart spares a new session, so that the messages which follow a handshake find it.
	openingGrace = time.Second
)

// idleFor returns how long an opened session has had no response open. s.mu must be held.
func (s *session) idleFor() time.Duration {
	hasClient := func(x *exchange) bool { return !x.orphaned() }
	if s.openedAt.IsZero() || slices.ContainsFunc(s.router.exchanges, hasClient) {
		return 0
	}
	return time.Since(s.usedAt)
}

// status is a session's state at one moment.
type status struct {
	idleFor          time.Duration
	opened, retiring bool
}

func (s *session) status() status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return status{s.idleFor(), !s.openedAt.IsZero(), s.retiring}
}

// endIfIdle ends the session if it has been idle for longer than d. No request can begin between the test and the end.
func (s *session) endIfIdle(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idleFor() > d {
		s.end(errEnded)
	}
}

// endIfDeserted ends the session if its client seems to have left without ending it, and reports whether it did.
// A client that keeps a GET stream has left when that is closed and no request is open.
func (s *session) endIfDeserted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	deserted := s.listened && s.router.audience == oneClient && len(s.router.exchanges) == 0
	if deserted {
		s.end(errEnded)
	}
	return deserted
}

// retire ends the session once its calls have finished, or after drainLimit. New calls wait, and are then sent to another session.
// A session that has not opened yet has no calls, and ends at once with errSuperseded.
func (s *session) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retireLocked()
}

func (s *session) retireLocked() {
	if s.retiring {
		return
	}
	s.retiring = true
	if s.openedAt.IsZero() {
		s.end(errSuperseded)
	}
	inFlight := func(x *exchange) bool { return x.stage == running && x.method != wire.Listen }
	drained := func() bool {
		if time.Since(s.openedAt) >= openingGrace && !slices.ContainsFunc(s.router.exchanges, inFlight) {
			s.end(errEnded)
		}
		return s.ctx.Err() != nil
	}
	if drained() {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeoutCause(s.ctx, drainLimit, errDrainOver)
		defer cancel()
		s.end(s.await(ctx, drained))
	}()
}

// endIfOnlyListed ends a modern session that falls idle before any client has called it. A modern check sends no DELETE that would end it.
func (s *session) endIfOnlyListed() {
	_ = s.await(s.ctx, func() bool { // it fails only if the session has ended
		if !s.called && s.idleFor() > briefIdle {
			s.end(errEnded)
		}
		return s.called
	})
}
