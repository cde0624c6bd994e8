// Package app joins the gateway's parts. Every command starts here, so a laptop,
// a fleet and a function all run the same wiring.
package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"example.com/breakwater/handler"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/gateway"
	"example.com/breakwater/internal/roster"
	"example.com/breakwater/internal/session"
	"example.com/breakwater/statestore"
)

// Options are what differs between the commands, and between them and tests.
type Options struct {
	Settings config.Settings
	Log      *slog.Logger
	// Load reads the config, at the start and on each reload. If it is nil, the
	// config comes from Settings.Config.
	Load func() (config.Config, error)
	// Now is the clock for stored deadlines. If it is nil, the system's is used.
	Now func() time.Time
}

// App is one instance of the gateway.
type App struct {
	options Options
	log     *slog.Logger
	store   *statestore.Store
	roster  *roster.Roster
	gateway *gateway.Gateway
	handler http.Handler

	reloading sync.Mutex
	// configError is why the latest reload was refused, or "".
	configError string
}

var (
	errNoRedis = errors.New("BREAKWATER_REDIS_URL is not set; point it at a Redis, such as redis://127.0.0.1:6379")
	errExposed = errors.New("the gateway would be reachable from other machines, and anyone could call its upstreams; " +
		"keep BREAKWATER_ADDR and BREAKWATER_PUBLIC_URL on loopback, or set BREAKWATER_ALLOW_ANONYMOUS=true if that is intended")
)

// New reads the config and connects to the store. The caller must Close the result.
func New(ctx context.Context, o Options) (*App, error) {
	if o.Load == nil {
		o.Load = o.Settings.Config.Load
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	cfg, err := o.Load()
	switch {
	case err != nil:
		return nil, err
	case o.Settings.Exposed() && !o.Settings.AllowAnonymous:
		return nil, errExposed
	case o.Settings.RedisURL == "":
		return nil, errNoRedis
	}
	store, err := statestore.Open(ctx, statestore.Options{
		URL: o.Settings.RedisURL, Mode: o.Settings.RedisMode, Prefix: o.Settings.KeyPrefix, Log: o.Log,
	})
	if err != nil {
		return nil, fmt.Errorf("start: %w", err)
	}

	a := &App{options: o, log: o.Log, store: store, roster: roster.New(store, o.Now, o.Log)}
	reads := func() gateway.Reads { return store.Batch() }
	a.gateway = gateway.New(a.roster, session.NewManager(store, o.Now), reads, o.Now)
	a.handler = handler.New(a.gateway, o.Settings, o.Log)
	a.apply(ctx, cfg)
	return a, nil
}

// Upstreams returns the names of the upstreams, in order.
func (a *App) Upstreams() []string {
	var names []string
	for _, target := range a.roster.All() {
		names = append(names, target.Name)
	}
	return names
}

// Close releases the connections to the store and to the upstreams.
func (a *App) Close() error {
	a.roster.Apply(nil)
	return a.store.Close()
}

// Reload reads the config again. A broken one leaves the last good one in force.
func (a *App) Reload(ctx context.Context) {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	cfg, err := a.options.Load()
	if err != nil {
		if err.Error() != a.configError {
			a.log.Error("the config is broken; the last good one stays in force", "error", err)
		}
		a.configError = err.Error()
		return
	}
	if changed := a.apply(ctx, cfg); changed || a.configError != "" {
		a.log.Info("config reloaded", "upstreams", len(cfg.Upstreams))
	}
	a.configError = ""
}

func (a *App) apply(ctx context.Context, cfg config.Config) (changed bool) {
	changed = a.roster.Apply(cfg.Upstreams)
	a.gateway.Warm(ctx)
	return changed
}
