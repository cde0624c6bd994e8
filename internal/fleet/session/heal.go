package session

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/upstream"
)

const (
	// A healer renews its lease while it works, so only a dead one's expires.
	leaseTime = 5 * time.Second
	// Those who wait for another instance ask less and less often.
	firstPoll, slowestPoll = 10 * time.Millisecond, fleet.CacheTTL
)

// Healer makes and discards sessions on an upstream.
type Healer interface {
	// Reopen opens a session that is in the state the record describes.
	Reopen(ctx context.Context, record Record) (upstream.Session, error)
	// Discard ends a session that turned out not to be needed.
	Discard(ctx context.Context, side upstream.Session)
}

// Heal replaces the failed link, and returns the link that
// is then in place. Of all requests that find a link dead, on any instance, one
// makes the new one and the rest wait for it. The old link stays until the new
// one works. While the store is away, each instance heals for itself.
func (s *Session) Heal(ctx context.Context, failed Generation, healer Healer) (UpstreamSession, error) {
	earlier := s.healFailure.Load()
	select {
	case s.healing <- struct{}{}:
		defer func() { <-s.healing }()
	case <-ctx.Done():
		return UpstreamSession{}, context.Cause(ctx)
	}
	if failure := s.healFailure.Load(); failure != earlier && s.Record().Upstream.Generation == failed {
		return UpstreamSession{}, failure // the heal that this request waited for was its own too
	}
	lease, needed, err := s.awaitTurn(ctx, failed)
	if err != nil || !needed {
		return s.Record().Upstream, err
	}

	stopRenewing := clock.Every(leaseTime/3, func() { _, _ = s.claim(ctx, lease, leaseTime) }) // at worst, a second handshake
	side, err := healer.Reopen(ctx, s.Record())
	stopRenewing()
	if err != nil {
		_, _ = s.claim(ctx, lease, 0) // or else it expires
		if e := upstream.AsError(err); e != nil && e.Fault != upstream.Abandoned {
			s.healFailure.Store(new(*e))
		}
		return UpstreamSession{}, err
	}

	link := newLink(side)
	s.propose(failed, link)
	s.save(ctx)
	s.mu.Lock()
	current, ended := s.record.Upstream, s.ended
	s.mu.Unlock()
	if ended || current.Generation != link.Generation {
		healer.Discard(ctx, side)
	}
	if ended {
		return UpstreamSession{}, ErrUnknown
	}
	return current, nil
}

// awaitTurn returns when this request is to heal, or no longer needs to.
func (s *Session) awaitTurn(ctx context.Context, failed Generation) (lease Lease, needed bool, err error) {
	lease = Lease{Failed: failed, Holder: rand.Text()}
	for wait := firstPoll; s.Record().Upstream.Generation == failed; wait = min(2*wait, slowestPoll) {
		granted, err := s.claim(ctx, lease, leaseTime)
		s.mu.Lock()
		replaced, unshared := s.record.Upstream.Generation != failed, s.unsavedLink != nil
		s.mu.Unlock()
		switch {
		case errors.Is(err, ErrUnknown):
			return lease, false, err
		case replaced:
		case granted, unshared, err != nil:
			return lease, true, nil //nolint:nilerr // without the store, each instance heals for itself
		default:
			if err := clock.Sleep(ctx, wait); err != nil {
				return lease, false, err
			}
		}
	}
	return lease, false, nil
}

func (s *Session) claim(ctx context.Context, lease Lease, lasting time.Duration) (granted bool, err error) {
	now := s.manager.now()
	lease.Until = now.Add(lasting)
	record, granted, err := s.manager.store.ClaimHeal(ctx, s.ref, lease, now)
	s.written(record, err)
	return granted, err
}

// propose puts link in force on this instance, unless failed has been replaced meanwhile.
func (s *Session) propose(failed Generation, link UpstreamSession) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.record.Upstream.Generation == failed {
		s.unsavedLink = &swap{failed: s.stored.Upstream.Generation, link: link}
		s.adopt(s.stored)
	}
}
