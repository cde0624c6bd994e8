package session

import (
	"context"
	"errors"
	"maps"
	"time"
)

// beginRead reports whether a read from the store is due. If so, endRead must be called with its result.
func (s *Session) beginRead(ttl time.Duration, force bool) (use Use, due bool) {
	now := s.manager.now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || !s.fresh.Begin(now, force) {
		return Use{}, false
	}
	s.ttl = ttl
	use = Use{Ref: s.ref, At: now, TTL: ttl, Known: s.stored.Revision}
	sinceRanked := now.Sub(s.ranked)
	use.Rank = sinceRanked >= RankEvery || (ttl > 0 && sinceRanked >= ttl/2)
	needsStamp := now.Sub(s.stamped) >= stampEvery && !s.ref.Derived() // a derived session is used along with its owner
	isSmallAndKnown := use.Known != "" && s.stored.size() <= maxLightSize
	use.Light = isSmallAndKnown && !use.Rank && !needsStamp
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
