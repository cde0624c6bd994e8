package session

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"strings"
)

// A side is a session that the gateway keeps with one upstream for something that
// is not that session's client: a session on /mcp, or a caller's modern requests.
// It is stored, shared and healed like any other.

// All stands in place of the upstream in a session on /mcp.
const All = "*"

// sideMark follows the upstream's name, so that no client can name a side as its session.
const sideMark = "+"

// DerivedRef names the side that is kept for an owner. Every instance derives the same.
func DerivedRef(owner string, caller Caller, upstream, target string) Ref {
	sum := sha256.Sum256([]byte(owner + "\x00" + upstream + "\x00" + string(caller)))
	return Ref{ID: ID(base32.StdEncoding.EncodeToString(sum[:20])[:idLength]), Caller: caller, Upstream: upstream + sideMark, Endpoint: target}
}

// Derived reports whether the session is a side.
func (r Ref) Derived() bool { return strings.HasSuffix(r.Upstream, sideMark) }

// Ensure returns a side that has been looked for, and stores it first if there is none.
// Without the store, the instance keeps one for itself.
func (m *Manager) Ensure(ctx context.Context, found *Session, o Opening) *Session {
	if found.Check(ctx) == nil {
		return found
	}
	now := m.now()
	use, record := Use{Ref: found.ref, At: now, TTL: o.TTL}, o.record(now)
	if m.store.CreateSession(ctx, use, record, maxPerCaller) == nil {
		if stored, err := m.store.UseSession(ctx, use); err == nil {
			record = stored // another request may have been first
		}
	}
	if s := m.cache.get(found.ref); s != nil {
		return s
	}
	s := m.newSession(found.ref, o.TTL)
	s.ranked = now
	s.written(record, nil)
	return s
}
