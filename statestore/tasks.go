package statestore

import (
	"cmp"
	"context"
	"time"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/fleet/taskowner"
)

// taskOwner is a string that lasts for at most taskowner.MaxLifetime unused.
func (k keyspace) taskOwner(key taskowner.Key) []string {
	return []string{k.prefix + ":task:{" + string(key) + "}"}
}

// TaskOwners is the part of the store that holds the owners of tasks.
func (s *Store) TaskOwners() taskowner.Store { return taskOwners{s} }

type taskOwners struct{ store *Store }

// Save implements taskowner.Store.
func (t taskOwners) Save(ctx context.Context, records []taskowner.Record) (failure error) {
	batch := t.store.Batch()
	for _, r := range records {
		batch.add(step{
			script: "task/save_owner", keys: t.store.keys.taskOwner(r.Key), args: []string{string(r.Owner), millis(r.Lifetime)},
			done: func(_ reply, err error) { failure = cmp.Or(failure, err) },
		})
	}
	batch.Send(ctx)
	return failure
}

// Read implements taskowner.Store.
func (t taskOwners) Read(ctx context.Context, keys []taskowner.Key, reader session.Caller, keep time.Duration) (owners []session.Caller, failure error) {
	owners = make([]session.Caller, len(keys))
	batch := t.store.Batch()
	for i, key := range keys {
		batch.add(step{
			script: "task/read_owner", keys: t.store.keys.taskOwner(key), args: []string{string(reader), millis(keep)},
			done: func(r reply, err error) {
				owners[i], failure = session.Caller(r.fields()["owner"]), cmp.Or(failure, err)
			},
		})
	}
	batch.Send(ctx)
	return owners, failure
}
