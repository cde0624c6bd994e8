package statestore

import (
	"context"
	"strings"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream/backoff"
	"example.com/breakwater/internal/upstream/state"
)

// backoffPrefix begins the fields of an upstream's checks that hold the records of failing tools.
const backoffPrefix = "backoff:"

// Backoffs is the part of the store that holds the records of failing tools.
func (s *Store) Backoffs() backoff.Store { return backoffs{s} }

type backoffs struct{ store *Store }

// Swap implements backoff.Store.
func (b backoffs) Swap(ctx context.Context, key breaker.Key, swaps []backoff.Swap) (state.Backoffs, map[state.BackoffID]bool, error) {
	const anyText = "*"
	args, wanted := []string{millis(upstreamLifetime)}, map[state.BackoffID]string{}
	for _, s := range swaps {
		seen, text := s.Next.Stored, ""
		if s.Force {
			seen = anyText
		}
		if s.Next.Failures > 0 {
			text = encode(s.Next)
		}
		args, wanted[s.ID] = append(args, backoffPrefix+string(s.ID), seen, text), text
	}
	f, err := b.store.run(ctx, "status/swap_backoffs", []string{b.store.keys.checks(key)}, args...)
	made := map[state.BackoffID]bool{}
	for id, text := range wanted {
		made[id] = f[backoffPrefix+string(id)] == text // this also holds if the script has run twice
	}
	return f.backoffs(), made, err
}

func (f fields) backoffs() (all state.Backoffs) {
	for field, text := range f {
		if id, isBackoff := strings.CutPrefix(field, backoffPrefix); isBackoff {
			if all == nil {
				all = state.Backoffs{}
			}
			b := decode[state.Backoff](text)
			b.Stored = text
			all[state.BackoffID(id)] = b
		}
	}
	return all
}
