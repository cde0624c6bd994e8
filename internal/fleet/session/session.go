package session

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/upstream"
)

// RankEvery is how exactly a caller's sessions are ordered by their last use.
const RankEvery = 10 * time.Second

// Session is one instance's view of one session.
type Session struct {
	manager *Manager
	ref     Ref
	healing chan struct{} // held by the request that is replacing the link
	// healFailure is why the last heal on this instance failed.
	healFailure atomic.Pointer[upstream.Error]

	mu     sync.Mutex
	ttl    time.Duration
	stored Record // as the store last had it
	record Record // stored, with what is unsaved laid over it
	fresh  fleet.Freshness
	ended  bool
	ranked time.Time

	// Changes that the store was not there to take. They are in force here, and
	// are written once it is back.
	unsavedNotes Notes
	unsavedLink  *swap

	linked context.Context // ends with the current link
	unlink context.CancelFunc
}

type swap struct {
	failed Generation
	link   UpstreamSession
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
// fleet.ErrStoreAway if this instance cannot tell.
func (s *Session) Check(ctx context.Context) error {
	s.mu.Lock()
	ended, known := s.ended, s.fresh.Known()
	behind := (s.unsavedNotes != nil || s.unsavedLink != nil) && !s.fresh.Away()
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

// Refresh is Reload for a caller that can wait for as long as a reading is trusted.
func (s *Session) Refresh(ctx context.Context) error { return s.load(ctx, false) }

func (s *Session) load(ctx context.Context, force bool) error {
	s.mu.Lock()
	ttl := s.ttl
	s.mu.Unlock()
	if use, due := s.beginRead(ttl, force); due {
		record, err := s.manager.store.UseSession(ctx, use)
		s.endRead(use, record, err)
	}
	return s.Check(ctx)
}

// Note makes changes to the session's notes, here at once and in the store as
// soon as it can.
func (s *Session) Note(ctx context.Context, changes Notes) {
	s.mu.Lock()
	unsaved := s.record.Notes.outdated(s.manager.now())
	maps.Copy(unsaved, s.unsavedNotes)
	maps.Copy(unsaved, changes)
	if s.fresh.Away() {
		// The store need not hear of notes that came and went while it was away.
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
// that the link has been replaced or the session has ended.
func (s *Session) OnReplaced(link Generation, f func()) (stop func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.linked == nil {
		s.linked, s.unlink = context.WithCancel(context.Background())
	}
	if s.ended || s.record.Upstream.Generation != link {
		go f()
		return func() bool { return false }
	}
	return context.AfterFunc(s.linked, f)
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
	if record.Revision != use.Known {
		s.adopt(record)
	}
}

// save writes what is unsaved. What the store does not take stays unsaved.
func (s *Session) save(ctx context.Context) {
	s.mu.Lock()
	notes, pending := s.unsavedNotes, s.unsavedLink
	s.mu.Unlock()
	if pending != nil {
		s.written(s.manager.store.ReplaceLink(ctx, s.ref, pending.failed, pending.link))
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
		if s.unsavedNotes = nil; len(left) > 0 {
			s.unsavedNotes = left
		}
		s.mu.Unlock()
	}
	s.written(record, err)
}

// written takes the record that a write returned.
func (s *Session) written(record Record, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case errors.Is(err, ErrUnknown):
		s.forget()
	case err == nil:
		// Only a read keeps a session alive, so a write must not put the next one off.
		if !s.fresh.Known() {
			s.fresh.Wrote(s.manager.now())
		}
		s.fresh.Outdate(s.manager.now())
		s.adopt(record)
	}
}

// adopt takes a record from the store. s.mu must be held.
func (s *Session) adopt(stored Record) {
	if s.ended {
		return
	}
	record := stored
	if s.unsavedLink != nil && s.unsavedLink.failed != stored.Upstream.Generation {
		s.unsavedLink = nil // it has been saved, or another instance's came first
	}
	if s.unsavedLink != nil {
		record.Upstream = s.unsavedLink.link
	}
	if s.unsavedNotes != nil {
		record.Notes = stored.Notes.with(s.unsavedNotes)
	}
	if record.Upstream.Generation != s.record.Upstream.Generation {
		s.wakeLinked()
	}
	s.stored, s.record = stored, record
	s.manager.cache.put(s, record.size())
}

// forget marks the session as ended. s.mu must be held.
func (s *Session) forget() {
	s.ended = true
	s.wakeLinked()
	s.manager.cache.remove(s.ref)
}

func (s *Session) wakeLinked() {
	if s.unlink != nil {
		s.unlink()
		s.linked, s.unlink = nil, nil
	}
}
