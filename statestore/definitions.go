package statestore

import (
	"context"
	"crypto/rand"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream/state"
)

// ReadDefinitions reads the upstreams that were added through the admin API. If known
// is their current revision, nothing but that comes back. Any other costs a second round trip.
func (b *Batch) ReadDefinitions(known string, done func(state.Definitions, error)) {
	b.readRevised(b.store.keys.definitions(), known, done)
}

// readRevised reads a hash of definitions, unless its revision is the known one.
func (b *Batch) readRevised(key, known string, done func(state.Definitions, error)) {
	const revisionField = ":revision"
	b.add(command(func(r reply, err error) {
		if err != nil || r.first() == known {
			done(state.Definitions{Revision: r.first()}, err)
			return
		}
		stored, err := b.store.run(context.Background(), "key/read_hash", []string{key}) // the store has its own timeout
		revision := stored[revisionField]
		delete(stored, revisionField)
		done(state.Definitions{Revision: revision, Stored: stored}, err)
	}, "HGET", key, revisionField))
}

// Define replaces the stored definition seen, which is "" for a new upstream. It
// fails with state.ErrOvertaken if that definition is no longer the stored one.
func (s *Store) Define(ctx context.Context, key breaker.Key, seen, stored string, d state.Decision) error {
	args := named{"seen", seen, "definition", stored, "revision", rand.Text(), "event", encode(d.Event)}.
		add(d.Admin.State != "", "admin", encode(d.Admin)).
		add(d.Reset, "reset", "1").
		add(d.Former != "", "former", string(d.Former))
	return applied(s.onUpstream(ctx, "upstream/define", key, d.At, args))
}

// Undefine removes a definition, and with d.Reset all else about its upstream.
// It fails with state.ErrOvertaken if there is none.
func (s *Store) Undefine(ctx context.Context, key breaker.Key, d state.Decision) error {
	return applied(s.onUpstream(ctx, "upstream/undefine", key, d.At, named{"revision", rand.Text(), "event", encode(d.Event)}.add(d.Reset, "forget", "1")))
}
