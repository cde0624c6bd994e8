package cli

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"example.com/breakwater/health"
)

func statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show how each upstream is, and the command that mends it",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			get := request{method: http.MethodGet, path: append([]string{"health"}, args...)}
			if len(args) == 1 {
				entry, err := fetch[health.Entry](cmd.Context(), get)
				if err != nil {
					return err
				}
				return printEntry(cmd.OutOrStdout(), entry)
			}
			report, err := fetch[health.Report](cmd.Context(), get)
			if err != nil {
				return err
			}
			return printReport(cmd.OutOrStdout(), report)
		},
	}
}

func printReport(out io.Writer, r health.Report) error {
	for _, part := range []struct {
		name, fine string
		health.Part
	}{{"Store", "ok", r.Store}, {"Scheduler", "running", r.Scheduler}, {"Config", "ok", r.Config}} {
		if part.Status != part.fine {
			fmt.Fprintf(out, "! %s: %s. %s\n", part.name, plain(part.Status), plain(part.Detail))
		}
	}
	if r.Upstreams == nil {
		fmt.Fprintf(out, "%d healthy, %d degraded, %d unhealthy. Set BREAKWATER_VIEWER_TOKEN or BREAKWATER_ADMIN_TOKEN to see which.\n",
			r.Totals.Healthy, r.Totals.Degraded, r.Totals.Unhealthy)
	}
	return printLines(out, r.Upstreams...)
}

func printLines(out io.Writer, entries ...health.Entry) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, e := range entries {
		line := fmt.Sprintf("%s %s\t%s", mark(e.Health), plain(e.Name), plain(e.Health.Summary))
		if e.Health.Command != "" {
			line += "\t→ " + plain(e.Health.Command)
		}
		fmt.Fprintln(table, line)
	}
	return table.Flush()
}

func printEntry(out io.Writer, e health.Entry) error {
	if err := printLines(out, e); err != nil || e.Health.Detail == "" {
		return err
	}
	_, err := fmt.Fprintln(out, "  "+plain(e.Health.Detail))
	return err
}

func mark(v health.Verdict) string {
	switch {
	case v.Level == health.Unhealthy:
		return "✗"
	case v.Level == health.Degraded:
		return "!"
	case v.AdminState != "enabled":
		return "-"
	default:
		return "✓"
	}
}

// plain keeps an upstream's text from steering the terminal.
func plain(text string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c) {
			return ' '
		}
		return c
	}, text)
}
