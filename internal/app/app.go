// Package app joins the gateway's parts. Every command starts here, so a laptop,
// a fleet and a function all run the same wiring.
package app

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/capacity/descriptors"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/concurrency"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/operator/callhistory"
	"example.com/breakwater/internal/operator/telemetry"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/platform/cloud"
	"example.com/breakwater/internal/request/detach"
	"example.com/breakwater/internal/request/layer/dispatch"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/identity"
	"example.com/breakwater/internal/upstream/percaller"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/statestore"
)

// Options are what differs between the commands, and between them and tests.
type Options struct {
	Settings config.Settings
	Log      *slog.Logger
	// Load reads the config, at the start and on each reload. If it is nil, the
	// config comes from Settings.Config.
	Load func(context.Context) (config.Config, error)
	// NoRoutes marks an instance that only runs the scheduler, and so needs no settings for serving.
	NoRoutes bool
	// RedisWait is how long New waits for Redis to come up. Only serve sets it, since the other commands should fail at once.
	RedisWait time.Duration
	// Now gives the time for deadlines that are stored, and Sleep waits between the tries of a check. Tests
	// against a real Redis replace both, since they cannot use testing/synctest. If Now is nil, package time is used.
	Now   func() time.Time
	Sleep func(context.Context, time.Duration) error
	// Resolve finds the addresses for resolve_replicas. If it is nil, DNS is asked.
	Resolve registry.Resolver
}

// App is one instance of the gateway.
type App struct {
	options     Options
	log         *slog.Logger
	store       *statestore.Store
	registry    *registry.Registry
	callers     *caller.Directory
	sessions    *upstreamsession.Manager
	listeners   *upstreamsession.Listeners
	detached    *detach.Calls
	dispatcher  *dispatch.Layer
	drain       *platform.Drain
	descriptors *descriptors.Pool
	limiter     *concurrency.Limiter
	scheduler   *health.Scheduler
	monitor     *health.Monitor
	observer    *observer
	audit       *audit.Trail
	handler     http.Handler
	// certificate is nil without TLS.
	certificate *certificate

	reloading sync.Mutex
	loadedAt  time.Time
	// configError is why the latest reload was refused, or nil.
	configError atomic.Pointer[string]
}

// New reads the config and connects to the store. The caller must Close the result.
func New(ctx context.Context, o Options) (*App, error) {
	if o.Load == nil {
		o.Load = func(ctx context.Context) (config.Config, error) { return cloud.Load(ctx, o.Settings.Config) }
	}
	if o.Now == nil {
		o.Now, o.Sleep = time.Now, clock.Sleep
	}
	if o.Resolve == nil {
		o.Resolve = registry.ResolveDNS
	}
	cfg, err := o.Load(ctx)
	if err == nil && !o.NoRoutes {
		err = o.Settings.CheckStart(cfg)
	}
	if err != nil {
		return nil, err
	}
	store, err := o.openStore(ctx)
	if err != nil {
		return nil, err
	}

	a := &App{options: o, log: o.Log, store: store, loadedAt: time.Now().Round(0)}
	revocations := &revocation.List{Store: store.Revocations(), Reads: func() revocation.Batch { return store.Batch() }, Now: o.Now}
	a.callers = &caller.Directory{
		Open: !o.Settings.Exposed(), Anonymous: o.Settings.AllowAnonymous,
		Keys: o.Settings.SecretKey, PublicURL: o.Settings.Base(), Revocations: revocations, Now: o.Now, Log: o.Log,
	}
	a.registry = registry.New(registry.Options{
		Store: store, Outages: store.Outages(), Replicas: store.Replicas(), Backoffs: store.Backoffs(),
		Reads: func() registry.Reads { return store.Batch() },
		Keys:  o.Settings.SecretKey, Dial: upstream.DialTCP, Resolve: o.Resolve,
		Memory: newBudget(o.Settings), Now: o.Now, Log: o.Log,
		Signer:     func(settings config.SigV4) upstream.Authorizer { return cloud.NewSigner(settings) },
		Accounts:   &percaller.Service{Store: store.CallerData(), Revocations: revocations, Keys: o.Settings.SecretKey},
		Identities: identity.NewSigner(o.Settings, o.Now),
	})
	a.descriptors, a.limiter = descriptors.NewPool(descriptors.ProcessLimit()), &concurrency.Limiter{Store: store.Permits(), Now: o.Now}
	a.scheduler = &health.Scheduler{Store: store, Roster: a.registry, Log: o.Log, Now: o.Now, Sleep: o.Sleep}
	a.scheduler.Sweep = upstreamsession.Sweeper{Store: store.Leftovers(), Registry: a.registry}.Sweep
	a.monitor = &health.Monitor{Roster: a.registry, Now: o.Now, ConfigProblem: a.configProblem}
	a.observer = &observer{metrics: telemetry.NewMetrics(a.monitor.Report, a.capacity), now: o.Now}
	a.observer.history = &callhistory.Recorder{Store: store, Keys: o.Settings.SecretKey, Now: o.Now}
	a.audit = &audit.Trail{Store: store, Log: o.Log, Now: o.Now}
	if a.observer.traces, err = telemetry.NewTraces(ctx, o.Log); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	a.handler = a.newHandler()
	a.apply(cfg)
	if err := a.registry.Warm(ctx); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// OptionsFromEnvironment returns the options that the BREAKWATER_ variables describe.
func OptionsFromEnvironment(ctx context.Context) (Options, error) {
	settings, err := config.LoadSettings(func(values ...*string) error { return cloud.Resolve(ctx, values...) })
	return Options{Settings: settings, Log: NewLogger(settings.LogLevel)}, err
}

func (a *App) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.handler.ServeHTTP(w, r) }

// Report returns the health of everything.
func (a *App) Report(ctx context.Context) health.Report { return a.monitor.Report(ctx) }

// EvictionAdvice says what to change if Redis may evict what must not be lost, and is otherwise "".
func (a *App) EvictionAdvice(ctx context.Context) string { return a.store.EvictionAdvice(ctx) }

// RunScheduler makes the checks and refreshes that fall due within the span.
func (a *App) RunScheduler(ctx context.Context, span health.Span) (health.Work, error) {
	return a.scheduler.Pass(ctx, span)
}

// Upstream returns the named upstream, or nil.
func (a *App) Upstream(name string) *registry.Upstream { return a.registry.Find(name) }

// Upstreams returns the names of the upstreams, in order.
func (a *App) Upstreams() []string {
	var names []string
	for _, u := range a.registry.Snapshot().All {
		names = append(names, u.Name)
	}
	return names
}

// Close releases the connections to the store and to the upstreams.
func (a *App) Close() error {
	if a.dispatcher != nil {
		a.dispatcher.Close()
	}
	for transport := range a.registry.Transports {
		transport.Close()
	}
	a.observer.traces.Close()
	return a.store.Close()
}
