package statestore

import (
	"context"
	"crypto/rand"
	"time"

	"example.com/breakwater/internal/upstream/state"
	"example.com/breakwater/internal/upstream/toolsets"
)

// toolSets is a hash of the sets from the admin API. It has no lifetime, and shares the events' slot, so that each change is an event.
func (k keyspace) toolSets() string { return k.shared("toolsets") }

// ReadToolSets implements toolsets.Reader.
func (b *Batch) ReadToolSets(known string, done func(state.Definitions, error)) {
	b.readRevised(b.store.keys.toolSets(), known, done)
}

// ToolSets is the part of the store that holds the tool sets.
func (s *Store) ToolSets() toolsets.Store { return toolSetStore{s} }

type toolSetStore struct{ store *Store }

// Define implements toolsets.Store.
func (t toolSetStore) Define(ctx context.Context, name, definition string, now time.Time, event state.Event) (toolsets.Outcome, error) {
	keys, revision := t.store.keys, rand.Text()
	f, err := t.store.run(ctx, "toolset/define", []string{keys.toolSets(), keys.events(), keys.receipt(revision)},
		name, definition, revision, micros(now), encode(event), decimal(maxEvents), decimal(toolsets.MaxAdded))
	return toolsets.Outcome(f["outcome"]), err
}
