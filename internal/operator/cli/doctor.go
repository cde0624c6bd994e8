package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/capacity/descriptors"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/doctor"
	"example.com/breakwater/internal/people/sso"
	"example.com/breakwater/internal/platform/cloud"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/bridge"
	"example.com/breakwater/internal/upstream/identity"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/statestore"
)

// doctorRun is one run of the doctor command.
type doctorRun struct {
	screen
	timeout time.Duration
	failed  bool
}

func doctorCommand() *cobra.Command {
	r, file := new(doctorRun), ""
	command := &cobra.Command{
		Use:   "doctor [NAME...]",
		Short: "Try Redis and each upstream step by step, and say where it fails",
		Long: `Try Redis and each upstream step by step, and say where it fails.

It takes the same environment as serve, and needs no running gateway. Upstreams that are
disabled or quarantined are tried only if they are named.`,
		RunE: withOptions(func(cmd *cobra.Command, names []string, o app.Options) error {
			r.screen, o.Settings.Config = screenOf(cmd.OutOrStdout()), cmp.Or(config.Source(file), o.Settings.Config)
			if err := r.run(cmd.Context(), o, names); err != nil || !r.failed {
				return err
			}
			return exit(1)
		}),
	}
	command.Flags().StringVar(&file, "config", "", "the config `FILE` (default $BREAKWATER_CONFIG)")
	command.Flags().DurationVar(&r.timeout, "timeout", 15*time.Second, "the limit for each step")
	return command
}

func (r *doctorRun) run(ctx context.Context, o app.Options, names []string) error {
	cfg, err := cloud.Load(ctx, o.Settings.Config)
	if err != nil {
		return err
	}
	o.NoRoutes, o.Log = true, slog.New(slog.DiscardHandler)
	bridges := &bridge.Set{Log: o.Log}
	defer bridges.Close()
	cfg = bridges.Apply(cfg)
	o.Load = func(context.Context) (config.Config, error) { return cfg, nil }
	if advice := descriptors.Advice(descriptors.ProcessLimit()); advice != "" {
		r.line(warning, "Descriptors", advice)
	}
	r.tryProvider(ctx, cfg, o.Settings)
	var upstreams []doctor.Upstream
	if a := r.tryStore(ctx, o); a != nil {
		defer a.Close()
		upstreams = upstreamsOf(a)
	} else {
		upstreams = upstreamsWithoutStore(ctx, cfg, o.Settings)
	}
	if len(upstreams) == 0 && len(names) > 0 {
		return fmt.Errorf("there is no upstream called %.80q, nor any other; use --config, or set BREAKWATER_CONFIG", names[0])
	}
	for _, name := range names {
		if !slices.ContainsFunc(upstreams, func(u doctor.Upstream) bool { return u.Name == name }) {
			return fmt.Errorf("there is no upstream called %.80q", name)
		}
	}
	if len(upstreams) == 0 {
		r.line(neutral, "There are no upstreams. Use --config, or set BREAKWATER_CONFIG.")
	}
	r.tryUpstreams(ctx, slices.DeleteFunc(upstreams, func(u doctor.Upstream) bool {
		if len(names) > 0 {
			return !slices.Contains(names, u.Name)
		}
		skipped := u.StartupMode == config.Disabled || u.StartupMode == config.Quarantined
		if skipped {
			r.line(neutral, u.Title()+" is "+string(u.StartupMode)+"; name it to try it")
		}
		return skipped
	}))
	return nil
}

// tryProvider reports on sso, if the config has it.
func (r *doctorRun) tryProvider(ctx context.Context, cfg config.Config, settings config.Settings) {
	if cfg.Access.SSO.Issuer == "" && !cfg.Access.SSOUnusable {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	err := settings.Check(cfg)
	if cfg.Access.SSOUnusable {
		err = errors.New(cfg.Problem)
	} else if err == nil {
		err = (&sso.Provider{Config: func() config.SSO { return cfg.Access.SSO }, Now: time.Now}).Check(ctx)
	}
	if err != nil {
		r.failed = true
		r.line(bad, "Sign-in", err.Error())
		return
	}
	r.line(good, "Sign-in", cfg.Access.SSO.Issuer+" answers. Its client needs the redirect URI "+settings.Base()+sso.CallbackPath)
}

// tryStore reports on Redis, and returns a gateway instance if Redis can be used.
func (r *doctorRun) tryStore(ctx context.Context, o app.Options) *app.App {
	const without = "Upstreams are tried without stored sign-ins."
	if o.Settings.RedisURL == "" {
		r.line(warning, "Redis", "BREAKWATER_REDIS_URL is not set. "+without)
		return nil
	}
	a, err := app.New(ctx, o)
	if err != nil {
		r.failed = true
		r.line(bad, "Redis", err.Error()+". "+without)
		return nil
	}
	r.line(good, "Redis", statestore.Describe(o.Settings.RedisURL)+" runs the gateway's scripts")
	if advice := a.EvictionAdvice(ctx); advice != "" {
		r.line(warning, "Redis", advice)
	}
	if report := a.Report(ctx); len(report.Upstreams) > 0 {
		r.table(notices(report)...)
	}
	return a
}

// upstreamsOf returns each endpoint of an instance's upstreams, with StartupMode set to the current admin state.
func upstreamsOf(a *app.App) (upstreams []doctor.Upstream) {
	for _, name := range a.Upstreams() {
		u := a.Upstream(name)
		status, _ := u.Status()
		entry := u.Upstream
		entry.StartupMode = config.StartupMode(status.Admin.State)
		for _, e := range u.Pool.Endpoints() {
			upstreams = append(upstreams, doctor.At(entry, e.Location, e.Client(u.Credentials.Operator)))
		}
	}
	return upstreams
}

func upstreamsWithoutStore(ctx context.Context, cfg config.Config, settings config.Settings) (upstreams []doctor.Upstream) {
	for _, u := range cfg.Upstreams {
		var signer, who upstream.Authorizer
		if u.SigV4.Service != "" {
			signer = cloud.NewSigner(u.SigV4)
		}
		if u.IdentityMode == config.IdentityJWT {
			who = identity.NewSigner(settings, time.Now).For(u.URL)
		}
		for _, at := range registry.Locations(ctx, u.Connection, registry.ResolveDNS, nil) {
			transport, err := at.Connect(u.Connection, upstream.DialTCP)
			if err != nil {
				u.Problem = cmp.Or(u.Problem, err.Error())
			}
			upstreams = append(upstreams, doctor.At(u, at, upstream.Client{Transport: transport, Authorizer: signer, Identity: who}))
		}
	}
	return upstreams
}

// tryUpstreams tries several upstreams at a time, and prints the results in order as they arrive.
func (r *doctorRun) tryUpstreams(ctx context.Context, upstreams []doctor.Upstream) {
	results := make([]chan []doctor.Result, len(upstreams))
	for i := range results {
		results[i] = make(chan []doctor.Result, 1)
	}
	go func() {
		var group errgroup.Group
		group.SetLimit(10)
		for i, u := range upstreams {
			group.Go(func() error {
				results[i] <- doctor.Run(ctx, u, r.timeout)
				return nil
			})
		}
	}()
	for i, u := range upstreams {
		var rows []row
		for _, result := range <-results[i] {
			mark := good
			if result.Failed {
				mark, r.failed = bad, true
			}
			rows = append(rows, row{mark, []string{fmt.Sprintf("%-7s", result.Step), result.Text}})
		}
		fmt.Fprintln(r, "\n"+sanitize(u.Title()))
		r.table(rows...)
	}
}
