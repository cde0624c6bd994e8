package catalogue

import (
	"context"
	"sync/atomic"

	"example.com/breakwater/breaker"
)

// Store holds the catalogues.
type Store interface {
	// LoadCatalogue returns an empty catalogue if there is none.
	LoadCatalogue(ctx context.Context, key breaker.Key) (*Catalogue, error)
	LoadApproval(ctx context.Context, key breaker.Key) (Approval, error)
}

// Cache is one instance's copy of one catalogue, which is fetched when it is needed.
type Cache struct {
	key   breaker.Key
	store Store
	held  atomic.Pointer[Catalogue]
	pins  atomic.Pointer[pins]
}

// pins is what an approval leaves of a catalogue.
type pins struct {
	approval  Approval
	of, leave *Catalogue
}

// NewCache returns an empty cache.
func NewCache(key breaker.Key, store Store) *Cache { return &Cache{key: key, store: store} }

// Get returns the catalogue of that revision, or a newer one. With an error, it returns the last that it had, or nil.
func (c *Cache) Get(ctx context.Context, revision string) (*Catalogue, error) {
	if revision == "" {
		return new(Catalogue), nil
	}
	if held := c.held.Load(); held != nil && held.Revision == revision {
		return held, nil
	}
	loaded, err := c.store.LoadCatalogue(ctx, c.key)
	if err != nil {
		return c.held.Load(), err
	}
	c.held.Store(loaded)
	return loaded, nil
}

// Pinned returns what the approval with that digest, or a newer one, leaves of a catalogue.
func (c *Cache) Pinned(ctx context.Context, listed *Catalogue, digest string) (_ *Catalogue, err error) {
	p := c.pins.Load()
	next := &pins{of: listed}
	switch {
	case digest != "" && digest == listed.Digests[Tools]:
		return listed, nil
	case p != nil && p.approval.Digest == digest && (p.of == listed || p.of.Revision == listed.Revision):
		return p.leave, nil
	case digest != "":
		if next.approval, err = c.store.LoadApproval(ctx, c.key); err != nil {
			return nil, err
		}
	}
	next.leave = listed.pinned(next.approval)
	c.pins.Store(next)
	return next.leave, nil
}
