package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/protocol/wire"
)

const watchEvery = 2 * time.Second

// status shows the verdicts as the gateway gives them.
type status struct {
	gateway            *remote
	name               []string
	format, via        string
	json, watch, check bool
}

func statusCommand(g *remote) *cobra.Command {
	s := &status{gateway: g}
	command := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show each upstream's health, and the command that fixes it",
		Args:  cobra.MaximumNArgs(1), ValidArgsFunction: g.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			s.name = args
			if s.json {
				s.format = "json"
			}
			if !slices.Contains([]string{"text", "json", "xbar"}, s.format) {
				return fmt.Errorf("--format must be text, json or xbar, and not %q", s.format)
			}
			if s.watch {
				return s.follow(cmd.Context(), screenOf(cmd.OutOrStdout()))
			}
			return s.once(cmd)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&s.json, "json", false, "print the /health document")
	flags.StringVar(&s.format, "format", "text", "text, json, or xbar for the menu of xbar, SwiftBar or Argos")
	flags.StringVar(&s.via, "via", "", "the program that the menu's actions run (default this program)")
	flags.BoolVarP(&s.watch, "watch", "w", false, "show each change, until interrupted")
	flags.BoolVar(&s.check, "check", false, "exit with 1 if anything is degraded, 2 if unhealthy, and 3 if there is no answer")
	command.MarkFlagsMutuallyExclusive("json", "format")
	command.MarkFlagsMutuallyExclusive("watch", "check")
	return command
}

func (s *status) once(cmd *cobra.Command) error {
	report, err := s.show(cmd.Context(), screenOf(cmd.OutOrStdout()))
	switch {
	case !s.check && s.format == "xbar":
		return nil // the menu shows any error, and xbar hides the menu of a command that fails
	case !s.check, err != nil:
		return err
	}
	return exit(slices.Index([]severity{good, warning, bad}, worst(report)))
}

// follow shows the status whenever it changes. It redraws a terminal, and appends to a pipe.
func (s *status) follow(ctx context.Context, out screen) error {
	if err := s.gateway.locate(ctx); err != nil {
		return err
	}
	for last := ""; ; {
		text := s.frame(ctx, out)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // an interrupt is the normal way to stop watching
		}
		if text != last {
			if isTerminal(out.Writer) {
				fmt.Fprint(out, "\x1b[H\x1b[2J")
			} else if last != "" {
				fmt.Fprintln(out)
			}
			if _, err := io.WriteString(out, text); err != nil {
				return err
			}
			last = text
		}
		_ = clock.Sleep(ctx, watchEvery) // the next iteration notices a cancellation
	}
}

// frame returns what follow would print to out at this moment: the status, or the error in the chosen format.
func (s *status) frame(ctx context.Context, out screen) string {
	var text bytes.Buffer
	out.Writer = &text
	_, err := s.show(ctx, out)
	switch {
	case err != nil && s.format == "json":
		fmt.Fprintf(out, "{\"error\": %s}\n", wire.Quote(err.Error()))
	case err != nil && s.format == "text":
		out.line(bad, err.Error())
	}
	return text.String()
}

// show fetches, prints and returns the report. With a name, the report has only that upstream.
func (s *status) show(ctx context.Context, out screen) (report health.Report, err error) {
	body, err := s.gateway.send(ctx, get(append([]string{"health"}, s.name...)...))
	if err == nil {
		report, err = s.decode(body)
	}
	switch {
	case s.format == "xbar":
		newMenu(out, s.gateway, s.via).show(report, err)
	case err != nil:
		return report, err
	case s.format == "json":
		fmt.Fprintln(out, formatJSON(body))
	case len(s.name) > 0:
		out.entry(report.Upstreams[0])
	default:
		out.report(report)
	}
	return report, err
}

func (s *status) decode(body []byte) (report health.Report, err error) {
	if len(s.name) > 0 {
		var e health.Entry
		err = json.Unmarshal(body, &e)
		report = health.Report{Status: e.Health.Level, Upstreams: []health.Entry{e}}
	} else {
		err = json.Unmarshal(body, &report)
	}
	if err != nil || report.Status == "" {
		return report, errNoGateway
	}
	return report, nil
}

func worst(r health.Report) severity {
	switch {
	case r.Status == health.Unhealthy || r.Totals.Unhealthy > 0:
		return bad
	case r.Status != health.Healthy:
		return warning
	default:
		return good
	}
}

// notices returns the rows about the gateway itself.
func notices(r health.Report) (rows []row) {
	warn := func(name string, component health.Part, normal string) {
		if component.Status != normal && component.Status != "" {
			rows = append(rows, row{warning, []string{name + ": " + component.Status + ". " + component.Detail}})
		}
	}
	warn("Store", r.Store, "ok")
	warn("Scheduler", r.Scheduler, "running")
	warn("Config", r.Config, "ok")
	switch t := r.Totals; {
	case r.Upstreams == nil:
		const text = "%d healthy, %d degraded, %d unhealthy. Set BREAKWATER_VIEWER_TOKEN or BREAKWATER_ADMIN_TOKEN to see which."
		rows = append(rows, row{worst(r), []string{fmt.Sprintf(text, t.Healthy, t.Degraded, t.Unhealthy)}})
	case len(r.Upstreams) == 0:
		rows = append(rows, row{neutral, []string{"There are no upstreams yet. Use `breakwater add` or `breakwater import`."}})
	}
	return rows
}

func (s screen) report(r health.Report) {
	s.table(notices(r)...)
	rows := make([]row, len(r.Upstreams))
	for i, e := range r.Upstreams {
		rows[i] = rowOf(e)
	}
	s.table(rows...)
}

func (s screen) entry(e health.Entry) {
	s.table(rowOf(e))
	if e.Health.Detail != "" {
		fmt.Fprintln(s, "  "+sanitize(e.Health.Detail))
	}
	rows := make([]row, len(e.Endpoints))
	for i, endpoint := range e.Endpoints {
		rows[i] = row{bad, []string{"  " + endpoint.Address, endpoint.Status, endpoint.Detail}}
		if endpoint.Up() {
			rows[i] = row{good, rows[i].cells}
		}
	}
	s.table(rows...)
	if resets := e.Counters.SessionResets; resets > 0 {
		fmt.Fprintf(s, "  Sessions that were healed, and so lost their state: %d\n", resets)
	}
}

func rowOf(e health.Entry) row {
	r := row{severityOf(e.Health), []string{e.Name, e.Health.Summary}}
	if e.Health.Command != "" {
		r.cells = append(r.cells, "→ "+e.Health.Command)
	}
	return r
}

func severityOf(v health.Verdict) severity {
	switch {
	case v.Level == health.Unhealthy:
		return bad
	case v.Level == health.Degraded:
		return warning
	case v.AdminState != "enabled":
		return neutral
	default:
		return good
	}
}
