package app

import (
	"context"
	"time"
)

// Flush writes the counts and records that are still in memory to the store, and exports the finished spans.
func (a *App) Flush(ctx context.Context) {
	a.flush(ctx, 0)
	a.observer.traces.Flush(ctx)
}

// maxCatchUps is how many more writes it takes to store all the records that an instance can hold.
const maxCatchUps = 6

// flush writes what has been in memory for at least minAge.
func (a *App) flush(ctx context.Context, minAge time.Duration) {
	batch := a.store.Batch()
	a.registry.Flush(ctx, batch, minAge)
	a.registry.Accounts.Flush(ctx)
	a.audit.Flush(ctx)
	a.observer.flush(batch, minAge)
	batch.Send(ctx)
	for range maxCatchUps {
		if !a.observer.history.Due(a.options.Now()) {
			return
		}
		batch = a.store.Batch()
		a.observer.flush(batch, 0)
		batch.Send(ctx)
	}
}
