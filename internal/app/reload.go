package app

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
)

const reloadEvery = 30 * time.Second

// Thaw prepares an instance that Lambda has frozen. Its timers have not run meanwhile.
func (a *App) Thaw(ctx context.Context, frozenFor time.Duration) {
	a.store.Thaw(frozenFor)
	for transport := range a.registry.Transports {
		transport.Thaw(frozenFor)
	}
	a.reloading.Lock()
	defer a.reloading.Unlock()
	if time.Since(a.loadedAt) >= reloadEvery {
		a.load(ctx)
	}
}

// Reload reads the config and the certificate again. If one is broken, the last good one stays in force.
func (a *App) Reload(ctx context.Context) {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	a.load(ctx)
	_ = a.registry.Warm(ctx) // each request tries again
	if a.certificate != nil {
		if err := a.certificate.read(); err != nil {
			a.log.Error("the last good certificate stays in use", "error", err)
		}
	}
}

func (a *App) load(ctx context.Context) {
	a.loadedAt = time.Now().Round(0)
	cfg, err := a.options.Load(ctx)
	if err == nil && !a.options.NoRoutes {
		err = a.options.Settings.Check(cfg)
	}
	if err != nil {
		before := a.configError.Swap(new(err.Error()))
		if before == nil || *before != err.Error() {
			a.log.Error("the config is broken; the last good one stays in force", "error", err)
		}
		return
	}
	wasStale := a.registry.File().Stale != ""
	cfg = cfg.WithLastGood(a.registry.File())
	changed, wasBroken := a.apply(cfg), a.configError.Swap(nil) != nil
	mended := wasBroken || wasStale && cfg.Stale == ""
	if changed || mended {
		a.log.Info("config reloaded", "upstreams", len(cfg.Upstreams))
	}
}

func (a *App) apply(cfg config.Config) (changed bool) {
	a.reportChanges(a.registry.File(), cfg)
	a.observer.history.Apply(cfg.History)
	upstreamsChanged, callersChanged := a.registry.Apply(cfg), a.callers.Apply(cfg.Access)
	if !callersChanged || a.options.NoRoutes {
		return upstreamsChanged
	}
	a.warnAboutAccess(cfg)
	return true
}

// warnAboutAccess logs what may surprise an operator about who can use the gateway.
func (a *App) warnAboutAccess(cfg config.Config) {
	settings := a.options.Settings
	if cfg.Problem != "" {
		a.log.Error("a part of the config cannot be used", "problem", cfg.Problem)
	}
	if settings.AllowAnonymous && cfg.Access.Configured && !cfg.Access.HasAnonymousRules() {
		a.log.Warn(`clients without a key may call everything; unset BREAKWATER_ALLOW_ANONYMOUS, or give the caller "anonymous" rules`)
	}
	adminIsOpen := !settings.Exposed() && settings.AdminToken == "" && !cfg.Access.HasRoles
	if cfg.Access.Configured && adminIsOpen {
		a.log.Warn("anyone on this machine may use the admin API; set BREAKWATER_ADMIN_TOKEN")
	}
	if unmatched := caller.UnmatchedDenies(cfg.Access, a.Upstreams()); unmatched != nil {
		a.log.Warn("deny rules name upstreams that are not in the config", "names", unmatched)
	}
}

// reportChanges logs what is newly wrong with a config, so that each reload does not say it again.
func (a *App) reportChanges(before, after config.Config) {
	for _, warning := range after.Warnings {
		if !slices.Contains(before.Warnings, warning) {
			a.log.Warn("a part of the config may not do what is meant", "warning", warning)
		}
	}
	if after.Stale != "" && after.Stale != before.Stale {
		a.log.Error("an upstream's entry is broken; its last good settings stay in force", "error", after.Stale)
	}
}

func (a *App) configProblem() string {
	if broken := a.configError.Load(); broken != nil {
		return "The last good config is in force. " + *broken
	}
	file := a.registry.File()
	return cmp.Or(file.Problem, file.Stale)
}
