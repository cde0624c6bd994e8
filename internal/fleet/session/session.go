package session

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/upstream"
)

const (
	// RankEvery is how often a session's position in its caller's eviction order is updated.
	RankEvery = 30 * time.Second
	// stampEvery is how often the time of last use, which operators see, is updated.
	stampEvery = 5 * time.Second
	// maxLightSize is the size up to which reading a whole record costs less than asking whether it has changed.
	maxLightSize = 4 << 10
)

// Session is one instance's view of one session.
type Session struct {
	Proofs Proofs

	manager    *Manager
	ref        Ref
	healLock   chan struct{} // held by the request that is healing the session
	cachedSize int           // guarded by the cache's lock
	// healFailure is why the last heal on this instance failed.
	healFailure atomic.Pointer[upstream.Error]

	mu     sync.Mutex
	ttl    time.Duration
	stored Record // as the store last had it
	record Record // stored, with the unsaved changes applied
	fresh  fleet.Freshness
	ended  bool
	// ranked and stamped are when this instance last stored the session's position, and its time of use.
	ranked, stamped time.Time

	// Changes that could not be stored yet. They apply on this instance, and are
	// written once the store is available again.
	unsavedNotes Notes
	unsavedSwap  *swap

	cookies newerCookies

	replaced       context.Context // is cancelled when the current upstream session is replaced
	signalReplaced context.CancelFunc
}

type swap struct {
	failed      Generation
	replacement UpstreamSession
}

// ID returns the id that the client knows the session by.
func (s *Session) ID() ID { return s.ref.ID }

// Record returns what is known about the session.
func (s *Session) Record() Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record
}

// Check fails with ErrUnknown if there is no such session, and with
// fleet.ErrStoreUnavailable if this instance cannot tell.
func (s *Session) Check(ctx context.Context) error {
	s.mu.Lock()
	ended, known := s.ended, s.fresh.Known()
	behind := (s.unsavedNotes != nil || s.unsavedSwap != nil) && !s.fresh.Unavailable()
	s.mu.Unlock()
	switch {
	case ended:
		return ErrUnknown
	case !known:
		return fmt.Errorf("load the session: %w", fleet.ErrStoreUnavailable)
	case behind:
		s.save(ctx)
	}
	return nil
}

// Reload is Check for a caller that has to see what other instances have just written.
func (s *Session) Reload(ctx context.Context) error { return s.load(ctx, true) }

// Refresh is Reload for a caller that accepts a record as old as fleet.CacheTTL.
func (s *Session) Refresh(ctx context.Context) error { return s.load(ctx, false) }

func (s *Session) load(ctx context.Context, force bool) error {
	if use, due := s.beginRead(s.lifetime(), force); due {
		record, err := s.manager.store.UseSession(ctx, use)
		s.endRead(use, record, err)
	}
	return s.Check(ctx)
}

// KeepAlive keeps the session from expiring until stop is called. atMost is the longest that this can take. s may be nil.
func (s *Session) KeepAlive(ctx context.Context, atMost time.Duration) (stop func()) {
	if s == nil {
		return func() {}
	}
	ttl := s.lifetime()
	if ttl == 0 || ttl > atMost { // the session has just been read, so it cannot expire before stop
		return func() {}
	}
	return clock.Every(max(ttl/3, fleet.CacheTTL), func() { _ = s.Refresh(ctx) }) // the store may be back for the next try
}

func (s *Session) lifetime() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ttl
}

// Note makes changes to the session's notes, here at once and in the store as
// soon as it can.
func (s *Session) Note(ctx context.Context, changes Notes) {
	s.mu.Lock()
	unsaved := s.record.Notes.outdated(s.manager.now())
	maps.Copy(unsaved, s.unsavedNotes)
	maps.Copy(unsaved, changes)
	if s.fresh.Unavailable() {
		// Notes that were added and removed during the outage need no write.
		maps.DeleteFunc(unsaved, func(name, value string) bool { return value == "" && s.stored.Notes[name] == "" })
	}
	s.unsavedNotes = unsaved
	s.adopt(s.stored)
	s.mu.Unlock()
	s.save(ctx)
}

// End removes the session for all instances.
func (s *Session) End(ctx context.Context) error {
	if err := s.manager.store.EndSession(ctx, s.ref); err != nil {
		return fmt.Errorf("end the session: %w", err)
	}
	s.written(Record{}, ErrUnknown)
	return nil
}

// OnReplaced calls f, on a goroutine of its own, once this instance knows
// that the upstream session has been replaced or the session has ended.
func (s *Session) OnReplaced(generation Generation, f func()) (stop func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replaced == nil {
		s.replaced, s.signalReplaced = context.WithCancel(context.Background())
	}
	if s.ended || s.record.Upstream.Generation != generation {
		go f()
		return func() bool { return false }
	}
	return context.AfterFunc(s.replaced, f)
}
