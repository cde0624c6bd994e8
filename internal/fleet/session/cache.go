package session

import (
	"container/list"
	"sync"
)

// cache holds the most recently used sessions, up to a number of bytes.
type cache struct {
	mu        sync.Mutex
	byRef     map[Ref]*list.Element
	recent    list.List // of *Session, the latest first
	freeBytes int
}

func newCache(bytes int) *cache {
	return &cache{byRef: make(map[Ref]*list.Element), freeBytes: bytes}
}

func (c *cache) get(ref Ref) *Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.byRef[ref]
	if element == nil {
		return nil
	}
	c.recent.MoveToFront(element)
	return entry(element)
}

// put adds a session or updates its size.
func (c *cache) put(s *Session, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(c.byRef[s.ref])
	c.byRef[s.ref], s.cachedSize = c.recent.PushFront(s), size
	c.freeBytes -= size
	for c.freeBytes < 0 {
		c.drop(c.recent.Back())
	}
}

func (c *cache) remove(ref Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(c.byRef[ref])
}

func (c *cache) drop(element *list.Element) {
	if element != nil {
		c.freeBytes += entry(element).cachedSize
		delete(c.byRef, entry(element).ref)
		c.recent.Remove(element)
	}
}

func entry(element *list.Element) *Session {
	return element.Value.(*Session) //nolint:forcetypeassert // the list holds nothing else
}

// size estimates the memory that a session with this record takes.
func (r Record) size() int {
	const fixed, perNote = 768, 64
	return fixed + perNote*len(r.Notes) + r.StoredSize()
}

// StoredSize returns the bytes that the client and the upstream have added to a session.
func (r Record) StoredSize() int {
	size := len(r.Params) + len(r.Upstream.ID)
	for name, value := range r.Notes {
		size += len(name) + len(value)
	}
	return size
}
