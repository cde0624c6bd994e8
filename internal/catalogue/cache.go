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
}

// Cache is one instance's copy of one catalogue, which is fetched when it is needed.
type Cache struct {
	key   breaker.Key
	store Store
	held  atomic.Pointer[Catalogue]
}

// NewCache returns an empty cache.
func NewCache(key breaker.Key, store Store) *Cache { return &Cache{key: key, store: store} }

// Get returns the catalogue of that revision, or a newer one.
func (c *Cache) Get(ctx context.Context, revision string) (*Catalogue, error) {
	if revision == "" {
		return new(Catalogue), nil
	}
	if held := c.held.Load(); held != nil && held.Revision == revision {
		return held, nil
	}
	loaded, err := c.store.LoadCatalogue(ctx, c.key)
	if err == nil {
		c.held.Store(loaded)
	}
	return loaded, err
}
