package session

import (
	"context"
	"errors"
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
	// RankEvery is how exactly a caller's sessions are ordered by their last use.
	RankEvery = 30 * time.Second
	// stampEvery is how exact the time of use is that operators see.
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

// KeepAlive has the session count as used until stop is called, which is at most the given time from now. The session may be nil.
func (s *Session) KeepAlive(ctx context.Context, atMost time.Duration) (stop func()) {
	if s == nil {
		return func() {}
	}
	ttl := s.lifetime()
	if ttl == 0 || ttl > atMost { // it has just been read, so it outlasts the wait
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

// OnReplaced has f called, on a goroutine of its own, once this instance knows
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

func (s *Session) beginRead(ttl time.Duration, force bool) (use Use, due bool) {
	now := s.manager.now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || !s.fresh.Begin(now, force) {
		return Use{}, false
	}
	s.ttl = ttl
	use = Use{Ref: s.ref, At: now, TTL: ttl, Known: s.stored.Revision}
	use.Rank = now.Sub(s.ranked) >= RankEvery || ttl > 0 && now.Sub(s.ranked) >= ttl/2
	needsStamp := now.Sub(s.stamped) >= stampEvery && !s.ref.Derived() // a derived session is used along with its owner
	use.Light = !use.Rank && !needsStamp && use.Known != "" && s.stored.size() <= maxLightSize
	return use, true
}

func (s *Session) endRead(use Use, record Record, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if errors.Is(err, ErrUnknown) {
		s.fresh.End(use.At, nil)
		s.forget()
		return
	}
	if !s.fresh.End(use.At, err) {
		return
	}
	if use.Rank {
		s.ranked = use.At
	}
	if !use.Light {
		s.stamped = use.At
	}
	if record.Revision != use.Known {
		s.adopt(record)
	}
}

// save writes the unsaved changes. If a write fails, its changes stay unsaved.
func (s *Session) save(ctx context.Context) {
	s.mu.Lock()
	notes, pending := s.unsavedNotes, s.unsavedSwap
	s.mu.Unlock()
	if pending != nil {
		s.written(s.manager.store.ReplaceLink(ctx, s.ref, pending.failed, pending.replacement))
	}
	if notes == nil {
		return
	}
	record, err := s.manager.store.SaveNotes(ctx, s.ref, notes)
	if err == nil {
		s.mu.Lock()
		left := maps.Clone(s.unsavedNotes)
		maps.DeleteFunc(left, func(name, value string) bool {
			saved, ok := notes[name]
			return ok && saved == value
		})
		s.unsavedNotes = nil
		if len(left) > 0 {
			s.unsavedNotes = left
		}
		s.mu.Unlock()
	}
	s.written(record, err)
}

// written caches the record that a write returned.
func (s *Session) written(record Record, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case errors.Is(err, ErrUnknown):
		s.forget()
	case err == nil:
		// Only a read keeps a session alive, so a write must not postpone the next read.
		if !s.fresh.Known() {
			s.fresh.Wrote(s.manager.now())
		}
		s.fresh.IgnorePendingReads(s.manager.now())
		s.adopt(record)
	}
}

// adopt caches a stored record, and applies the unsaved changes to it. s.mu must be held.
func (s *Session) adopt(stored Record) {
	if s.ended {
		return
	}
	record := stored
	if s.unsavedSwap != nil && s.unsavedSwap.failed != stored.Upstream.Generation {
		s.unsavedSwap = nil // the swap has been saved, or another instance has healed the session first
	}
	if s.unsavedSwap != nil {
		record.Upstream = s.unsavedSwap.replacement
	}
	if s.unsavedNotes != nil {
		record.Notes = stored.Notes.with(s.unsavedNotes)
	}
	s.addCookies(&record)
	record.addRouting(s.ref.Endpoint)
	if record.Upstream.Generation != s.record.Upstream.Generation {
		s.notifyReplaced()
	}
	s.stored, s.record = stored, record
	s.manager.cache.put(s, record.size())
}

// forget marks the session as ended. s.mu must be held.
func (s *Session) forget() {
	s.ended = true
	s.notifyReplaced()
	s.manager.cache.remove(s.ref)
}

func (s *Session) notifyReplaced() {
	if s.signalReplaced != nil {
		s.signalReplaced()
		s.replaced, s.signalReplaced = nil, nil
	}
}
