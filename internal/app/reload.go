package app

import (
	"context"
	"time"
)

const reloadEvery = 30 * time.Second

// Thaw readies an instance that has been frozen, and has no timers to rely on.
func (a *App) Thaw(ctx context.Context, frozenFor time.Duration) {
	a.store.Thaw(frozenFor)
	for client := range a.roster.Clients {
		client.Thaw(frozenFor)
	}
	a.reloading.Lock()
	defer a.reloading.Unlock()
	if time.Since(a.loadedAt) >= reloadEvery {
		a.load(ctx)
	}
}

// Reload reads the config again. A broken one leaves the last good one in force.
func (a *App) Reload(ctx context.Context) {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	a.load(ctx)
	_ = a.roster.Warm(ctx) // each request tries again
}

func (a *App) load(ctx context.Context) {
	a.loadedAt = time.Now().Round(0)
	cfg, err := a.options.Load(ctx)
	if err != nil {
		if before := a.configError.Swap(new(err.Error())); before == nil || *before != err.Error() {
			a.log.Error("the config is broken; the last good one stays in force", "error", err)
		}
		return
	}
	if changed, mended := a.roster.Apply(cfg), a.configError.Swap(nil) != nil; changed || mended {
		a.log.Info("config reloaded", "upstreams", len(cfg.Upstreams))
	}
}

func (a *App) configProblem() string {
	if broken := a.configError.Load(); broken != nil {
		return "The last good config is in force. " + *broken
	}
	return a.roster.File().Problem
}
