package session

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

const (
	// Many clients never send DELETE, so a caller's sessions have to be bounded.
	maxPerCaller = 100_000
	// MaxBytesPerCaller bounds the total size of a caller's sessions.
	MaxBytesPerCaller = 128 << 20
	// UncountedSize is the size up to which a session does not count toward MaxBytesPerCaller, which saves a write for most sessions.
	UncountedSize = 1 << 10
	cacheBytes    = 64 << 20
)

// Manager opens sessions and finds them again, through this instance's cache.
type Manager struct {
	store Store
	now   func() time.Time
	cache *cache
}

// NewManager returns a manager whose cache is empty.
func NewManager(store Store, now func() time.Time) *Manager {
	return &Manager{store: store, now: now, cache: newCache(cacheBytes)}
}

// Opening describes a handshake that has just been accepted.
type Opening struct {
	Caller   Caller
	Upstream string
	Params   string
	Endpoint string
	Version  wire.Version
	// UpstreamSession is zero if the gateway has answered by itself.
	UpstreamSession upstream.Session
	TTL             time.Duration
}

func (o Opening) record(now time.Time) Record {
	o.UpstreamSession.Version = wire.Version(strings.Clone(string(o.UpstreamSession.Version)))
	return Record{
		Revision: rand.Text(), Params: strings.Clone(o.Params), Version: wire.Version(strings.Clone(string(o.Version))),
		Created: now, Upstream: newUpstreamSession(o.UpstreamSession),
	}
}

// Open stores a new session and returns its id.
func (m *Manager) Open(ctx context.Context, o Opening) (ID, error) {
	use := Use{Ref: Ref{ID: newID(), Caller: o.Caller, Upstream: o.Upstream, Endpoint: o.Endpoint}, At: m.now(), TTL: o.TTL}
	record := o.record(use.At)
	if err := m.store.CreateSession(ctx, use, record, maxPerCaller); err != nil {
		return "", fmt.Errorf("store the session: %w", err)
	}
	return m.cacheNew(use, record).ID(), nil
}

// cacheNew adds a session that has just been created to the cache.
func (m *Manager) cacheNew(first Use, record Record) *Session {
	s := m.newSession(first.Ref, first.TTL)
	s.ranked = first.At
	s.written(record, nil)
	return s
}

// Find returns the session that ref names, and adds a read of it to r unless
// the last read is still fresh. Once r has made its round trip, the
// session's Check says whether it exists.
func (m *Manager) Find(ref Ref, ttl time.Duration, r Reader) *Session {
	s := m.cache.get(ref)
	if s == nil {
		s = m.newSession(ref, ttl)
		s.ended = !ref.ID.WellFormed()
	}
	if use, due := s.beginRead(ttl, false); due {
		r.ReadSession(use, func(record Record, err error) { s.endRead(use, record, err) })
	}
	return s
}

func (m *Manager) newSession(ref Ref, ttl time.Duration) *Session {
	// The name may be a slice of a whole request line.
	ref.Upstream = strings.Clone(ref.Upstream)
	return &Session{manager: m, ref: ref, ttl: ttl, healLock: make(chan struct{}, 1)}
}
