package statestore

import (
	"context"
	"crypto/rand"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream/state"
)

var (
	define   = script("upstream/define")
	undefine = script("upstream/undefine")
)

// ReadDefinitions reads the upstreams that were added through the admin API. If
// known is their current revision, nothing but that comes back.
func (b *Batch) ReadDefinitions(known string, done func(state.Definitions, error)) {
	b.add(step{script: readHash, keys: []string{b.store.keys.definitions()}, args: []string{known}, done: func(r reply, err error) {
		stored := r.fields()
		revision := stored[":revision"]
		delete(stored, ":revision")
		done(state.Definitions{Revision: revision, Stored: stored}, err)
	}})
}

// Define replaces the stored definition seen, which is "" for a new upstream. It
// fails with state.ErrOvertaken if that is no longer the one in place.
func (s *Store) Define(ctx context.Context, key breaker.Key, seen, stored string, d state.Decision) error {
	args := named{"seen", seen, "definition", stored, "revision", rand.Text(), "event", encode(d.Event)}.
		add(d.Admin.State != "", "admin", encode(d.Admin)).
		add(d.Reset, "reset", "1").
		add(d.Former != "", "former", string(d.Former))
	return applied(s.onUpstream(ctx, define, key, d.At, args))
}

// Undefine removes a definition, and with d.Reset all else about its upstream.
// It fails with state.ErrOvertaken if there is none.
func (s *Store) Undefine(ctx context.Context, key breaker.Key, d state.Decision) error {
	return applied(s.onUpstream(ctx, undefine, key, d.At, named{"revision", rand.Text(), "event", encode(d.Event)}.add(d.Reset, "forget", "1")))
}
