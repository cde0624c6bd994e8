package layertest

import (
	"context"
	"crypto/rand"
	"maps"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream/backoff"
	"example.com/breakwater/internal/upstream/state"
)

type backoffs struct{ store *Store }

// Swap implements backoff.Store.
func (b backoffs) Swap(_ context.Context, key breaker.Key, swaps []backoff.Swap) (state.Backoffs, map[state.BackoffID]bool, error) {
	made := map[state.BackoffID]bool{}
	all, err := query(b.store, func() (state.Backoffs, error) {
		u, next := b.store.upstream(key), state.Backoffs{}
		maps.Copy(next, u.Backoffs)
		for _, s := range swaps {
			made[s.ID] = s.Force || next[s.ID].Stored == s.Next.Stored
			if !made[s.ID] {
				continue
			}
			s.Next.Stored = rand.Text()
			if next[s.ID] = s.Next; s.Next.Failures == 0 {
				delete(next, s.ID)
			}
		}
		u.Backoffs = next
		return next, nil
	})
	return all, made, err
}
