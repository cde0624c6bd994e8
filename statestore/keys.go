package statestore

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/session"
)

// keyspace builds every key. The part in braces picks the slot on a Redis
// Cluster. Everything about upstreams shares one, so that a script can change
// several things at once; sessions, which are many, spread over all.
type keyspace struct{ prefix string }

// circuitLifetime starts again with each read, so only a circuit that no
// instance has a use for expires.
const circuitLifetime = 7 * 24 * time.Hour

func (k keyspace) shared(name string) string { return k.prefix + ":{" + k.prefix + "}:" + name }

// format is a string without a lifetime.
func (k keyspace) format() []string { return []string{k.shared("format")} }

// circuit is a hash and a sorted set, which last for circuitLifetime.
func (k keyspace) circuit(key breaker.Key) []string {
	return []string{k.shared("circuit:" + string(key)), k.shared("streak:" + string(key))}
}

// session is a hash that lasts for session_ttl after its last use.
func (k keyspace) session(id session.ID) []string {
	return []string{k.prefix + ":session:{" + string(id) + "}"}
}

// queue is two sorted sets of a caller's sessions, bounded by the limit on
// those and lasting as long as they do. A caller's name is free text, so it is hashed.
func (k keyspace) queue(caller session.Caller) []string {
	sum := sha256.Sum256([]byte(caller))
	base := k.prefix + ":caller:{" + hex.EncodeToString(sum[:12]) + "}:"
	return []string{base + "by_use", base + "by_expiry"}
}
