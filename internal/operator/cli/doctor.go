package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/doctor"
	"example.com/breakwater/internal/platform/cloud"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/bridge"
	"example.com/breakwater/statestore"
)

// rounds is one run of the doctor.
type rounds struct {
	screen
	patience time.Duration
	failed   bool
}

func doctorCommand() *cobra.Command {
	r, file := new(rounds), ""
	command := &cobra.Command{
		Use:   "doctor [NAME...]",
		Short: "Try Redis and each upstream step by step, and say where it fails",
		Long: `Try Redis and each upstream step by step, and say where it fails.

It takes the same environment as serve, and needs no running gateway. Upstreams that are
disabled or quarantined are tried only if they are named.`,
		RunE: func(cmd *cobra.Command, names []string) error {
			o, err := app.OptionsFromEnvironment(cmd.Context())
			if err != nil {
				return err
			}
			r.screen, o.Settings.Config = screenOf(cmd.OutOrStdout()), cmp.Or(config.Source(file), o.Settings.Config)
			if err := r.run(cmd.Context(), o, names); err != nil || !r.failed {
				return err
			}
			return exit(1)
		},
	}
	command.Flags().StringVar(&file, "config", "", "the config `FILE` (default $BREAKWATER_CONFIG)")
	command.Flags().DurationVar(&r.patience, "timeout", 15*time.Second, "the limit for each step")
	return command
}

func (r *rounds) run(ctx context.Context, o app.Options, names []string) error {
	cfg, err := cloud.Load(ctx, o.Settings.Config)
	if err != nil {
		return err
	}
	bridges := &bridge.Set{Log: slog.New(slog.DiscardHandler)}
	defer bridges.Close()
	cfg = bridges.Apply(cfg)
	o.NoRoutes, o.Log, o.Load = true, slog.New(slog.DiscardHandler), func(context.Context) (config.Config, error) { return cfg, nil }
	var patients []doctor.Patient
	if a := r.store(ctx, o); a != nil {
		defer a.Close()
		patients = patientsOf(a)
	} else {
		patients = patientsWithoutStore(cfg)
	}
	for _, name := range names {
		if !slices.ContainsFunc(patients, func(p doctor.Patient) bool { return p.Name == name }) {
			return fmt.Errorf("there is no upstream called %.80q", name)
		}
	}
	if len(patients) == 0 {
		r.line(aside, "There are no upstreams. Use --config, or set BREAKWATER_CONFIG.")
	}
	r.examine(ctx, slices.DeleteFunc(patients, func(p doctor.Patient) bool {
		if len(names) > 0 || p.StartupMode != config.Disabled && p.StartupMode != config.Quarantined {
			return len(names) > 0 && !slices.Contains(names, p.Name)
		}
		r.line(aside, p.Name+" is "+string(p.StartupMode)+"; name it to try it")
		return true
	}))
	return nil
}

// store returns an instance if Redis can be used.
func (r *rounds) store(ctx context.Context, o app.Options) *app.App {
	const without = "Upstreams are tried without stored sign-ins."
	if o.Settings.RedisURL == "" {
		r.line(warning, "Redis", "BREAKWATER_REDIS_URL is not set. "+without)
		return nil
	}
	a, err := app.New(ctx, o)
	if r.failed = err != nil; r.failed {
		r.line(bad, "Redis", err.Error()+". "+without)
		return nil
	}
	r.line(good, "Redis", statestore.Describe(o.Settings.RedisURL)+" runs the gateway's scripts")
	if report := a.Report(ctx); len(report.Upstreams) > 0 {
		r.table(notices(report)...)
	}
	return a
}

// patientsOf gives each its admin state as its StartupMode.
func patientsOf(a *app.App) (patients []doctor.Patient) {
	for _, name := range a.Upstreams() {
		t := a.Upstream(name)
		status, _ := t.Status()
		p := doctor.Patient{Upstream: t.Upstream, Client: t.Client()}
		p.StartupMode = config.StartupMode(status.Admin.State)
		patients = append(patients, p)
	}
	return patients
}

func patientsWithoutStore(cfg config.Config) (patients []doctor.Patient) {
	for _, u := range cfg.Upstreams {
		var signer upstream.Authorizer
		if u.SigV4.Service != "" {
			signer = cloud.NewSigner(u.SigV4)
		}
		transport, err := upstream.NewTransport(u.Connection, upstream.DialTCP)
		if err != nil {
			u.Problem = cmp.Or(u.Problem, err.Error())
		}
		patients = append(patients, doctor.Patient{Upstream: u, Client: upstream.Client{Transport: transport, Authorizer: signer}})
	}
	return patients
}

// examine tries several at a time, and reports in order.
func (r *rounds) examine(ctx context.Context, patients []doctor.Patient) {
	results, places := make([]chan []doctor.Finding, len(patients)), make(chan struct{}, 10)
	for i, p := range patients {
		results[i], p.Patience = make(chan []doctor.Finding, 1), r.patience
		go func() {
			places <- struct{}{}
			results[i] <- doctor.Examine(ctx, p)
			<-places
		}()
	}
	for i, p := range patients {
		var rows []row
		for _, f := range <-results[i] {
			rows, r.failed = append(rows, row{map[bool]tone{false: good, true: bad}[f.Failed], []string{fmt.Sprintf("%-7s", f.Step), f.Text}}), r.failed || f.Failed
		}
		fmt.Fprintln(r, "\n"+plain(p.Name))
		r.table(rows...)
	}
}
