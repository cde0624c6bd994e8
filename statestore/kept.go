package statestore

import (
	"context"

	"example.com/breakwater/internal/fleet/kept"
)

// kept is two hashes that last until keep_result after the last of their calls has ended.
func (k keyspace) kept(group string) []string {
	entries := k.prefix + ":kept:{" + group + "}"
	return []string{entries, entries + ":answers"}
}

// KeptCalls is the part of the store that holds the calls that may outlive their clients.
func (s *Store) KeptCalls() kept.Store { return keptCalls{s} }

type keptCalls struct{ store *Store }

// Swap implements kept.Store.
func (k keptCalls) Swap(ctx context.Context, group string, s kept.Swap) (map[string]string, error) {
	onlyFirst := ""
	if s.OnlyFirst {
		onlyFirst = "1"
	}
	return k.store.run(ctx, "kept/swap", k.store.keys.kept(group), s.Name, s.Seen, s.Text, s.Answer, millis(s.Lifetime), onlyFirst)
}

// Entries implements kept.Store.
func (k keptCalls) Entries(ctx context.Context, group string) (map[string]string, error) {
	return k.store.run(ctx, "key/read_hash", k.store.keys.kept(group)[:1])
}

// Answer implements kept.Store.
func (k keptCalls) Answer(ctx context.Context, group, name string) (string, error) {
	f, err := k.store.run(ctx, "key/read_fields", k.store.keys.kept(group)[1:], name)
	return f[name], err
}
