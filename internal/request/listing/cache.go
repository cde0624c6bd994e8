package listing

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/request/call"
)

// View stands for a route, a tool set and a caller's rules. Clients with the same View get the same listings.
type View [sha256.Size]byte

// ViewOf returns a client's view.
func ViewOf(client call.Client) View {
	route, rules := client.Route, client.Caller.Rules
	set := cmp.Or(client.Set, &config.ToolSet{Tools: config.Everything().Allow})
	return sha256.Sum256(fmt.Appendf(nil, "%q %t %q %t %q %q %q %t %q", route.Upstream, route.Only == nil, route.Only, client.Searches(),
		rules.Allow, rules.AllowReadOnly, rules.Deny, set.ReadOnly, set.Tools))
}

const (
	// MaxCachedBytes bounds a Cache, apart from the value that was made last.
	MaxCachedBytes = 64 << 20
	// entrySize is added to the size of each value, so that a Cache holds at most 1,024.
	entrySize = 64 << 10
)

// Cache shares values that are costly to make. It drops the least recently used. The zero value is empty.
type Cache[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*cached[V]
	bytes   int
}

type cached[V any] struct {
	// value and err may be read once made is closed.
	value V
	err   error
	made  chan struct{}
	// These are guarded by the cache's lock.
	size   int
	usedAt time.Time
}

// Get returns the value under a key if it is current. Otherwise one of the requests that need it calls build, and the others wait.
func (c *Cache[K, V]) Get(key K, isCurrent func(V) bool, build func() (_ V, size int, _ error)) (V, error) {
	var outdated *cached[V]
	for {
		entry, isNew := c.find(key, outdated)
		if isNew {
			c.fill(key, entry, build)
			return entry.value, entry.err
		}
		<-entry.made
		if entry.err == nil && isCurrent(entry.value) {
			return entry.value, nil
		}
		outdated = entry
	}
}

// find returns the entry under a key. If there is none, or only the outdated one, it adds a new entry, which the caller has to fill.
func (c *Cache[K, V]) find(key K, outdated *cached[V]) (entry *cached[V], isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry = c.entries[key]
	if entry == nil || entry == outdated {
		c.drop(key)
		if c.entries == nil {
			c.entries = map[K]*cached[V]{}
		}
		entry, isNew = &cached[V]{made: make(chan struct{})}, true
		c.entries[key] = entry
	}
	entry.usedAt = time.Now()
	return entry, isNew
}

func (c *Cache[K, V]) fill(key K, entry *cached[V], build func() (V, int, error)) {
	defer close(entry.made)
	var size int
	entry.value, size, entry.err = build()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[key] != entry {
		return
	}
	entry.size = entrySize + size
	c.bytes += entry.size
	for c.bytes > MaxCachedBytes && len(c.entries) > 1 {
		c.drop(c.leastRecentlyUsed(key))
	}
}

func (c *Cache[K, V]) leastRecentlyUsed(except K) (oldest K) {
	var oldestUse time.Time
	for key, e := range c.entries {
		if key != except && (oldestUse.IsZero() || e.usedAt.Before(oldestUse)) {
			oldest, oldestUse = key, e.usedAt
		}
	}
	return oldest
}

func (c *Cache[K, V]) drop(key K) {
	if entry := c.entries[key]; entry != nil {
		c.bytes -= entry.size
		delete(c.entries, key)
	}
}
