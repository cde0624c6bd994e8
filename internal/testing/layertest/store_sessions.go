package layertest

import (
	"context"
	"crypto/rand"
	"maps"
	"time"

	"example.com/breakwater/internal/fleet/session"
)

type storedSession struct {
	session.Record
	ref     session.Ref
	expires time.Time
	lease   session.Lease
}

func (s *Store) editSession(ref session.Ref, edit func(*storedSession)) (session.Record, error) {
	stored := s.sessions[ref.ID]
	if stored == nil || stored.ref != ref {
		return session.Record{}, session.ErrUnknown
	}
	edit(stored)
	return stored.Record, nil
}

func (s *Store) onSession(ref session.Ref, edit func(*storedSession)) (session.Record, error) {
	return query(s, func() (session.Record, error) { return s.editSession(ref, edit) })
}

func (s *Store) useSession(use session.Use) (session.Record, error) {
	return s.editSession(use.Ref, func(stored *storedSession) { stored.expires = expiry(use.TTL) })
}

// CreateSession implements session.Store.
func (s *Store) CreateSession(_ context.Context, first session.Use, record session.Record, _ int) error {
	return s.roundTrip(func() error {
		if s.sessions[first.ID] == nil {
			s.sessions[first.ID] = &storedSession{Record: record, ref: first.Ref, expires: expiry(first.TTL)}
		}
		return nil
	})
}

// UseSession implements session.Store.
func (s *Store) UseSession(_ context.Context, use session.Use) (session.Record, error) {
	return query(s, func() (session.Record, error) { return s.useSession(use) })
}

// EndSession implements session.Store.
func (s *Store) EndSession(_ context.Context, ref session.Ref) error {
	return s.roundTrip(func() error {
		delete(s.sessions, ref.ID)
		return nil
	})
}

// SaveNotes implements session.Store.
func (s *Store) SaveNotes(_ context.Context, ref session.Ref, changes session.Notes) (session.Record, error) {
	return s.onSession(ref, func(stored *storedSession) {
		notes := session.Notes{} // the records that were handed out share the old map
		maps.Copy(notes, stored.Notes)
		maps.Copy(notes, changes)
		maps.DeleteFunc(notes, func(_, value string) bool { return value == "" })
		stored.Notes, stored.Revision = notes, rand.Text()
	})
}

// ClaimHeal implements session.Store.
func (s *Store) ClaimHeal(_ context.Context, ref session.Ref, lease session.Lease, now time.Time) (session.Record, bool, error) {
	granted := false
	record, err := s.onSession(ref, func(stored *storedSession) {
		free := stored.lease.Holder == lease.Holder || !now.Before(stored.lease.Until)
		granted = free && stored.Upstream.Generation == lease.Failed
		if granted {
			stored.lease = lease
		}
	})
	return record, granted, err
}

// ReplaceLink implements session.Store.
func (s *Store) ReplaceLink(_ context.Context, ref session.Ref, failed session.Generation, replacement session.UpstreamSession) (session.Record, error) {
	return s.onSession(ref, func(stored *storedSession) {
		if stored.Upstream.Generation == failed {
			stored.Upstream, stored.Revision, stored.lease = replacement, rand.Text(), session.Lease{}
		}
	})
}
