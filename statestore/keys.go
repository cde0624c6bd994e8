package statestore

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet/session"
)

// keyspace builds every key. The part in braces picks the slot on a Redis
// Cluster. Everything about upstreams shares one slot, so that a script can change
// several things at once; sessions, which are many, spread over all slots.
type keyspace struct{ prefix string }

const (
	// upstreamLifetime starts again with each call and check, so only the keys
	// of an upstream that no instance uses expire.
	upstreamLifetime = 7 * 24 * time.Hour
	// wakeUpLifetime spans many polls, and clocks that differ.
	wakeUpLifetime = 5 * time.Second
	// deliveryLifetime is how long the webhook's cursor is kept while no scheduler has a notify_url.
	deliveryLifetime = 24 * time.Hour
)

func (k keyspace) shared(name string) string { return k.prefix + ":{" + k.prefix + "}:" + name }

// These keys have no lifetime, so a volatile-* eviction policy never evicts them.

func (k keyspace) format() string { return k.shared("format") }

// admin holds the admin states by name, and the approved tools by key.
func (k keyspace) admin() string       { return k.shared("admin") }
func (k keyspace) definitions() string { return k.shared("definitions") }

// tokens is a hash whose fields begin with an upstream's key and the owner "shared". Callers' own tokens are in callerRecords.
func (k keyspace) tokens() string { return k.shared("tokens") }

// These keys have no lifetime either, but are bounded: by maxEvents, and by the number of upstreams.

func (k keyspace) events() string   { return k.shared("events") }
func (k keyspace) schedule() string { return k.shared("schedule") }

// minute holds the counts of one upstream, or with "" those of the whole gateway. It lasts for a little more than traffic.Window, and its receipt for seconds.
func (k keyspace) minute(minute int64, upstream string) string {
	return strings.TrimSuffix(k.prefix+":{traffic}:"+decimal(minute)+":"+upstream, ":")
}
func (k keyspace) minuteReceipt(id string) string { return k.prefix + ":{traffic}:receipt:" + id }

// calls is the history's stream and its totals. They have no lifetime, and history.limit bounds the stream.
func (k keyspace) calls() []string {
	return []string{k.prefix + ":{traffic}:calls", k.prefix + ":{traffic}:calls:totals"}
}

// audit is a stream of audit.MaxEntries. Its receipt lasts for seconds.
func (k keyspace) audit() string                 { return k.prefix + ":{audit}:entries" }
func (k keyspace) auditReceipt(id string) string { return k.prefix + ":{audit}:receipt:" + id }

// wakeUps lasts for wakeUpLifetime.
func (k keyspace) wakeUps() string { return k.shared("nudges") }

// mailbox is a hash that lasts no longer than a call may.
func (k keyspace) mailbox(id string) []string { return []string{k.prefix + ":mailbox:{" + id + "}"} }

// delivery lasts for deliveryLifetime.
func (k keyspace) delivery() string { return k.shared("delivery") }

// These keys last for upstreamLifetime.

func (k keyspace) pulse() string                    { return k.shared("pulse") }
func (k keyspace) circuit(key breaker.Key) string   { return k.shared("circuit:" + string(key)) }
func (k keyspace) streak(key breaker.Key) string    { return k.shared("streak:" + string(key)) }
func (k keyspace) checks(key breaker.Key) string    { return k.shared("checks:" + string(key)) }
func (k keyspace) errors(key breaker.Key) string    { return k.shared("errors:" + string(key)) }
func (k keyspace) catalogue(key breaker.Key) string { return k.shared("catalogue:" + string(key)) }

func (k keyspace) status(key breaker.Key) []string {
	return []string{k.circuit(key), k.streak(key), k.checks(key), k.catalogue(key)}
}

// statuses is the keys of lua/status/read.lua.
func (k keyspace) statuses(keys []breaker.Key) []string {
	all := []string{k.admin(), k.tokens()}
	for _, key := range keys {
		all = append(all, k.status(key)...)
	}
	return all
}

// upstream is the keys of lua/upstream. The receipt lasts for seconds.
func (k keyspace) upstream(key breaker.Key, receipt string) []string {
	return append(k.status(key), k.errors(key), k.admin(), k.definitions(), k.tokens(), k.events(), k.schedule(), k.receipt(receipt))
}

func (k keyspace) receipt(id string) string { return k.shared("receipt:" + id) }

// session is a hash that lasts for session_ttl after its last use.
func (k keyspace) session(id session.ID) []string {
	return []string{k.prefix + ":session:{" + string(id) + "}"}
}

// queue is two sorted sets of a caller's sessions, bounded by the limit on
// a caller's sessions. They last as long as those sessions.
func (k keyspace) queue(caller session.Caller) []string { return queueAt(k.caller(caller)) }

// allowance lasts until the caller's rate limit has recovered in full. The receipt lasts for seconds.
func (k keyspace) allowance(caller session.Caller, receipt string) []string {
	base := k.caller(caller)
	return []string{base + "allowance", base + "receipt:" + receipt}
}

// caller hashes a caller's name, which is free text.
func (k keyspace) caller(caller session.Caller) string {
	sum := sha256.Sum256([]byte(caller))
	return k.prefix + ":caller:{" + hex.EncodeToString(sum[:12]) + "}:"
}

// login is a hash that lasts a little longer than its sign-in may take.
func (k keyspace) login(id string) []string { return []string{k.prefix + ":login:{" + id + "}"} }

// directory is the queue of all sessions, for listing them.
func (k keyspace) directory() []string { return queueAt(k.prefix + ":{sessions}:") }

func queueAt(base string) []string { return []string{base + "by_use", base + "by_expiry"} }
