package catalogue

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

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
	key         breaker.Key
	store       Store
	loads       singleflight.Group
	latest      atomic.Pointer[Catalogue]
	lastPinned  atomic.Pointer[pinnedCatalogue]
	firstMissed func() time.Time
}

// pinnedCatalogue is the result of applying the approval with a digest to the catalogue of a revision.
type pinnedCatalogue struct {
	digest, revision string
	result           *Catalogue
}

// NewCache returns an empty cache.
func NewCache(key breaker.Key, store Store) *Cache {
	return &Cache{key: key, store: store, firstMissed: sync.OnceValue(time.Now)}
}

// FirstMissed is for a request that finds no catalogue yet. It returns when that first happened on this instance.
func (c *Cache) FirstMissed() time.Time { return c.firstMissed() }

// Get returns the catalogue of that revision, or a newer one. With an error, it returns the last one loaded, or nil.
func (c *Cache) Get(ctx context.Context, revision string) (*Catalogue, error) {
	if revision == "" {
		return new(Catalogue), nil
	}
	if latest := c.latest.Load(); latest != nil && latest.Revision == revision {
		return latest, nil
	}
	// Only requests for the same revision share a load, since an earlier load may return an older catalogue.
	shared, err, _ := c.loads.Do(revision, func() (any, error) {
		loaded, err := c.store.LoadCatalogue(context.WithoutCancel(ctx), c.key) // the store has its own timeout
		if err != nil {
			return c.latest.Load(), err
		}
		c.latest.Store(loaded)
		return loaded, nil
	})
	loaded, _ := shared.(*Catalogue)
	return loaded, err
}

// Pinned returns a catalogue without the tools and instructions that await approval. It uses the approval with that digest, or a newer one.
func (c *Cache) Pinned(ctx context.Context, listed *Catalogue, digest string) (*Catalogue, error) {
	if digest != "" && digest == listed.Approval().Digest {
		return listed, nil
	}
	if last := c.lastPinned.Load(); last != nil && last.digest == digest && last.revision == listed.Revision {
		return last.result, nil
	}
	shared, err, _ := c.loads.Do(listed.Revision+" "+digest, func() (_ any, err error) {
		var approval Approval
		if digest != "" {
			if approval, err = c.store.LoadApproval(context.WithoutCancel(ctx), c.key); err != nil { // the store has its own timeout
				return nil, err
			}
		}
		result := listed.pinned(approval)
		c.lastPinned.Store(&pinnedCatalogue{approval.Digest, listed.Revision, result})
		return result, nil
	})
	result, _ := shared.(*Catalogue)
	return result, err
}
