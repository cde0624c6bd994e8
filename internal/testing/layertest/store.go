package layertest

import (
	"maps"
	"sync"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/upstream/oauth"
)

// Store is the shared store in memory. It keeps as much of each contract as the request path
// relies on. Package statestore tests the real store, with its races and repeated writes.
type Store struct {
	oauth.Store // nil, since no upstream here uses OAuth

	mu          sync.Mutex
	trips       int
	unavailable bool
	lostReplies int

	upstreams map[breaker.Key]*storedUpstream
	sessions  map[session.ID]*storedSession
	mailboxes map[string]*storedMailbox
	spent     map[session.Caller][]time.Time
	wakeUps   map[string]string
	kept      map[string]keptGroup
	events    int
}

// NewStore returns an empty store.
func NewStore() *Store {
	return &Store{
		upstreams: map[breaker.Key]*storedUpstream{}, sessions: map[session.ID]*storedSession{}, mailboxes: map[string]*storedMailbox{},
		spent: map[session.Caller][]time.Time{}, wakeUps: map[string]string{}, kept: map[string]keptGroup{},
	}
}

// Stop has every round trip fail with fleet.ErrStoreUnavailable.
func (s *Store) Stop() { s.locked(func() { s.unavailable = true }) }

// Start undoes Stop.
func (s *Store) Start() { s.locked(func() { s.unavailable = false }) }

// LoseReplies has the next round trips take effect, and then fail as if they had timed out.
func (s *Store) LoseReplies(count int) { s.locked(func() { s.lostReplies = count }) }

// RoundTrips returns how many round trips are made, or attempted, while f runs.
func (s *Store) RoundTrips(f func()) (count int) {
	s.locked(func() { count = -s.trips })
	f()
	s.locked(func() { count += s.trips })
	return count
}

// Sessions returns how many sessions are stored, derived ones included.
func (s *Store) Sessions() (count int) {
	s.locked(func() { count = len(s.sessions) })
	return count
}

// Mailboxes returns how many mailboxes are stored.
func (s *Store) Mailboxes() (count int) {
	s.locked(func() { count = len(s.mailboxes) })
	return count
}

func (s *Store) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *Store) roundTrip(step func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trips++
	if s.unavailable {
		return fleet.ErrStoreUnavailable
	}
	maps.DeleteFunc(s.sessions, func(_ session.ID, stored *storedSession) bool { return expired(stored.expires) })
	maps.DeleteFunc(s.mailboxes, func(_ string, box *storedMailbox) bool { return expired(box.expires) })
	err := step()
	if s.lostReplies > 0 {
		s.lostReplies--
		return fleet.ErrStoreUnavailable
	}
	return err
}

// query is roundTrip for a step that has a result.
func query[T any](s *Store, step func() (T, error)) (T, error) {
	var result, zero T
	err := s.roundTrip(func() (err error) {
		result, err = step()
		return err
	})
	if err != nil {
		return zero, err
	}
	return result, nil
}

func expired(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }

// expiry returns the zero time for a lifetime without end.
func expiry(lifetime time.Duration) time.Time {
	if lifetime == 0 {
		return time.Time{}
	}
	return time.Now().Add(lifetime)
}
