package session

import (
	"context"
	"errors"
	"time"

	"example.com/breakwater/internal/fleet/lease"
	"example.com/breakwater/internal/upstream"
)

// A heal renews its lease while it runs, so only the lease of a dead instance expires.
const leaseTime = 5 * time.Second

// Healer opens and discards sessions on an upstream.
type Healer interface {
	// Reopen opens a session that is in the state the record describes.
	Reopen(ctx context.Context, record Record) (upstream.Session, error)
	// Discard ends a session that turned out not to be needed.
	Discard(ctx context.Context, opened upstream.Session)
}

// Heal replaces the failed upstream session, and returns the current one. Of all
// requests that find the failure, on any instance, one opens a new upstream session
// and the rest wait. The old upstream session stays until the new one works. While
// the store is unavailable, each instance heals for itself.
func (s *Session) Heal(ctx context.Context, failed Generation, healer Healer) (UpstreamSession, error) {
	needed := func() bool { return s.Record().Upstream.Generation == failed }
	earlier := s.healFailure.Load()
	select {
	case s.healLock <- struct{}{}:
		defer func() { <-s.healLock }()
	case <-ctx.Done():
		return UpstreamSession{}, context.Cause(ctx)
	}
	if failure := s.healFailure.Load(); failure != earlier && needed() {
		return UpstreamSession{}, failure // this request shares the failure of the heal that it has waited for
	}
	l := lease.New(leaseTime, s.manager.now)
	claim := func(now, until time.Time) (bool, error) {
		return s.claim(ctx, Lease{Failed: failed, Holder: l.Holder, Until: until}, now)
	}
	if granted, err := l.Acquire(ctx, needed, claim); !granted {
		return s.Record().Upstream, err
	}

	stopRenewing := l.KeepAlive(func(now, until time.Time) { _, _ = claim(now, until) }) // if the lease expires, another instance makes a needless handshake
	opened, err := healer.Reopen(ctx, s.Record())
	stopRenewing()
	if err != nil {
		l.Release(claim)
		if e := upstream.AsError(err); e != nil && !e.CausedByGateway() {
			s.healFailure.Store(new(*e))
		}
		return UpstreamSession{}, err
	}

	replacement := newUpstreamSession(opened)
	s.propose(failed, replacement)
	s.save(ctx)
	s.mu.Lock()
	current, ended := s.record.Upstream, s.ended
	s.mu.Unlock()
	if ended || current.Generation != replacement.Generation {
		healer.Discard(ctx, opened)
	}
	if ended {
		return UpstreamSession{}, ErrUnknown
	}
	return current, nil
}

// claim reports whether this request is to heal the session. It fails only if the session has ended.
func (s *Session) claim(ctx context.Context, l Lease, now time.Time) (bool, error) {
	record, granted, err := s.manager.store.ClaimHeal(ctx, s.ref, l, now)
	s.written(record, err)
	if errors.Is(err, ErrUnknown) {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// The store cannot arbitrate if it is unavailable, or has never seen the failed upstream session.
	alone := err != nil || s.unsavedSwap != nil
	return s.record.Upstream.Generation == l.Failed && (granted || alone), nil
}

// propose makes this instance use the replacement, unless failed has been replaced meanwhile.
func (s *Session) propose(failed Generation, replacement UpstreamSession) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.record.Upstream.Generation == failed {
		s.unsavedSwap = &swap{failed: s.stored.Upstream.Generation, replacement: replacement}
		s.adopt(s.stored)
	}
}
