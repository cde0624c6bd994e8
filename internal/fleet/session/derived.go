package session

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"strings"
)

// A derived session holds an upstream session for an owner that has no session with that
// upstream itself: a session on /mcp, or a caller's modern requests. Every instance derives
// the same id, which no client knows. It is stored, shared and healed like any other session.

// All stands in place of the upstream in a session on /mcp.
const All = "*"

// derivedSuffix follows the upstream's name, so that no client can present a derived session as its own.
const derivedSuffix = "+"

// DerivedRef names an owner's derived session with an upstream.
func DerivedRef(owner string, caller Caller, upstream, endpoint string) Ref {
	var encoded [32]byte // each call on /mcp comes here twice, so this stays off the heap
	sum := sha256.Sum256([]byte(owner + "\x00" + upstream + "\x00" + string(caller)))
	id := ID(base32.StdEncoding.AppendEncode(encoded[:0], sum[:20])[:idLength])
	return Ref{ID: id, Caller: caller, Upstream: upstream + derivedSuffix, Endpoint: endpoint}
}

// Derived reports whether r names a derived session.
func (r Ref) Derived() bool { return strings.HasSuffix(r.Upstream, derivedSuffix) }

// Ensure returns the derived session that Find has looked for, and creates it if it does
// not exist. While the store is unavailable, the session exists only on this instance.
func (m *Manager) Ensure(ctx context.Context, found *Session, o Opening) *Session {
	if found.Check(ctx) == nil {
		return found
	}
	now := m.now()
	use, record := Use{Ref: found.ref, At: now, TTL: o.TTL}, o.record(now)
	if err := m.store.CreateSession(ctx, use, record, maxPerCaller); err == nil {
		if stored, err := m.store.UseSession(ctx, use); err == nil {
			record = stored // another request may have created the session first
		}
	}
	if s := m.cache.get(found.ref); s != nil {
		return s
	}
	return m.cacheNew(use, record)
}
