// Package taskowner records which caller has started each of the upstreams' tasks.
//
// The store is authoritative, since an upstream may use an id again. An instance also remembers
// the owners that it has seen, and falls back on them while the store is unavailable or has lost them.
package taskowner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/boundedmap"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
)

const (
	// MinLifetime is how long a record lasts at least after its owner has used it. A task may outlast the time that it first announced.
	MinLifetime = 24 * time.Hour
	// MaxLifetime is how long the record of a task without a time limit lasts at first.
	MaxLifetime = 30 * 24 * time.Hour

	// maxUnsaved bounds the records that wait for the store.
	maxUnsaved = 10_000
	// batchSize bounds the records of one round trip.
	batchSize = 500
	saveEvery = time.Second
)

// Key names a record. It is a digest, since a task's id is an upstream's text, and may be a secret.
type Key string

// Record says whose a task is.
type Record struct {
	Key      Key
	Owner    session.Caller
	Lifetime time.Duration
}

// Store holds the records.
type Store interface {
	// Save replaces the records.
	Save(ctx context.Context, records []Record) error
	// Read returns the owner under each key, or "". It makes the reader's own records last for at least keep.
	Read(ctx context.Context, keys []Key, reader session.Caller, keep time.Duration) ([]session.Caller, error)
}

// Viewer is a caller at one upstream.
type Viewer struct {
	Caller   session.Caller
	Upstream breaker.Key
	// Session is the id of the upstream session, or "" if there is none.
	Session string
}

// keys returns a task's key for the whole upstream, and then its key for the upstream session, if there is one. Some upstreams number
// the tasks of each session from 1, so that two callers have different tasks under one id.
func (v Viewer) keys(id wire.TaskID) (keys []Key) {
	for _, scope := range slices.Compact([]string{"", v.Session}) {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", v.Upstream, scope, id))
		keys = append(keys, Key(hex.EncodeToString(sum[:16])))
	}
	return keys
}

// Ownership says whether a task belongs to a viewer.
type Ownership uint8

// The kinds of ownership.
const (
	Unrecorded Ownership = iota
	Foreign
	Own
)

// Owners is one instance's view of the records.
type Owners struct {
	Store Store
	Now   func() time.Time

	seen       boundedmap.Map[Key, session.Caller]
	hasUnsaved atomic.Bool

	mu sync.Mutex
	// unsaved has the records that the store has not taken yet.
	unsaved  map[Key]Record
	nextSave time.Time
}

// Claim makes a new task the viewer's. ttl is the task's own, in milliseconds, or zero for no limit.
// If the store is unavailable, the record waits for SavePending.
func (o *Owners) Claim(ctx context.Context, v Viewer, id wire.TaskID, ttl int64) {
	lifetime := MaxLifetime
	if ttl > 0 && ttl < (MaxLifetime-MinLifetime).Milliseconds() {
		lifetime = MinLifetime + time.Duration(ttl)*time.Millisecond
	}
	var records []Record
	for _, key := range v.keys(id) {
		records = append(records, Record{key, v.Caller, lifetime})
	}
	err := o.Store.Save(ctx, records)

	o.mu.Lock()
	defer o.mu.Unlock()
	if o.unsaved == nil {
		o.unsaved = map[Key]Record{}
	}
	for _, r := range records {
		o.seen.Put(r.Key, r.Owner)
		delete(o.unsaved, r.Key)
		if err != nil && len(o.unsaved) < maxUnsaved {
			o.unsaved[r.Key] = r
			o.hasUnsaved.Store(true)
		}
	}
}

// SavePending stores records that Claim could not. It tries at most once a second, and is free if there are none.
func (o *Owners) SavePending(ctx context.Context) {
	if !o.hasUnsaved.Load() {
		return
	}
	for records := range slices.Chunk(o.pending(), batchSize) {
		if err := o.Store.Save(ctx, records); err != nil {
			return
		}
		o.markSaved(records)
	}
}

// pending returns the unsaved records if the next try is due.
func (o *Owners) pending() []Record {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := o.Now()
	if now.Before(o.nextSave) {
		return nil
	}
	o.nextSave = now.Add(saveEvery)
	o.hasUnsaved.Store(len(o.unsaved) > 0)
	return slices.Collect(maps.Values(o.unsaved))
}

func (o *Owners) markSaved(records []Record) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, r := range records {
		if o.unsaved[r.Key] == r {
			delete(o.unsaved, r.Key)
		}
	}
}

// Check returns the ownership of each task. It fails if the store is unavailable and this instance has not seen one of the tasks.
func (o *Owners) Check(ctx context.Context, v Viewer, ids ...wire.TaskID) ([]Ownership, error) {
	var found []Ownership
	for chunk := range slices.Chunk(ids, batchSize/2) {
		var keys []Key
		for _, id := range chunk {
			keys = append(keys, v.keys(id)...)
		}
		stored, err := o.Store.Read(ctx, keys, v.Caller, MinLifetime)
		for owners := range slices.Chunk(o.merge(keys, stored), len(keys)/len(chunk)) {
			ownership := ownershipOf(v.Caller, owners)
			if ownership == Unrecorded && err != nil {
				return nil, err
			}
			found = append(found, ownership)
		}
	}
	return found, nil
}

func ownershipOf(caller session.Caller, owners []session.Caller) Ownership {
	switch {
	case slices.Contains(owners, caller):
		return Own
	case cmp.Or(owners...) != "":
		return Foreign
	default:
		return Unrecorded
	}
}

// merge returns the owner under each key, from the store's answer, which may be nil, and from memory.
func (o *Owners) merge(keys []Key, stored []session.Caller) []session.Caller {
	o.mu.Lock()
	defer o.mu.Unlock()
	owners := make([]session.Caller, len(keys))
	copy(owners, stored)
	for i, key := range keys {
		seen, _ := o.seen.Get(key)
		owners[i] = cmp.Or(o.unsaved[key].Owner, owners[i], seen)
		if owners[i] != "" {
			o.seen.Put(key, owners[i])
		}
	}
	return owners
}
