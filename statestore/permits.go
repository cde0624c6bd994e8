package statestore

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet/concurrency"
)

// permits returns the keys of an upstream's calls in flight and of its queue. They have a hash slot of their own, and last for a minute unused.
func (k keyspace) permits(key breaker.Key) []string {
	base := k.prefix + ":places:{" + string(key) + "}:"
	return []string{base + "held", base + "waiting", base + "alive", base + "turns"}
}

// Permits is the part of the store that applies max_concurrency.
func (s *Store) Permits() concurrency.Store { return permitStore{s} }

type permitStore struct{ store *Store }

// Settle implements concurrency.Store.
func (p permitStore) Settle(ctx context.Context, key breaker.Key, r concurrency.Report) (reply concurrency.Reply, err error) {
	args := []string{decimal(r.Limit), micros(r.Now), micros(r.Until), millis(10 * concurrency.LeaseTime), decimal(len(r.Left)), decimal(len(r.Holding))}
	args = append(append(args, r.Left...), r.Holding...)
	for _, t := range r.Waiting {
		sum := sha256.Sum256([]byte(t.Caller))
		args = append(args, t.ID, hex.EncodeToString(sum[:8]))
	}
	f, err := p.store.run(ctx, "permits/settle", p.store.keys.permits(key), args...)
	for _, t := range r.Waiting {
		if f[t.ID] != "" {
			reply.Granted = append(reply.Granted, t.ID)
		}
	}
	reply.Turn = f[":turn"]
	return reply, err
}
