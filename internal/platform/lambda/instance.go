package lambda

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"example.com/breakwater/internal/app"
)

// instance is the gateway in a process that is frozen between invocations.
type instance struct {
	// noRoutes is as in app.Options.
	noRoutes bool
	log      *slog.Logger

	mu  sync.Mutex
	app *app.App
	// idleSince has no monotonic reading, since that clock may stand still in a freeze.
	idleSince time.Time
}

// wake returns the gateway, ready for an invocation. One that could not start is
// tried again each time, so that a function outlives a Redis that was away at first.
func (i *instance) wake(ctx context.Context) (*app.App, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.app != nil {
		i.app.Thaw(ctx, time.Since(i.idleSince))
		return i.app, nil
	}
	o, err := app.OptionsFromEnvironment(ctx)
	if err == nil {
		o.Settings.Lambda, o.NoRoutes = true, i.noRoutes
		i.app, err = app.New(ctx, o)
	}
	if err != nil {
		i.log.Error("the gateway cannot start", "error", err)
	}
	i.idleSince = time.Now().Round(0)
	return i.app, err
}

// rest finishes the writes of an invocation.
func (i *instance) rest(ctx context.Context, a *app.App) {
	a.Flush(ctx)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.idleSince = time.Now().Round(0)
}
