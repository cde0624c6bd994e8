package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/cloud"
	"example.com/breakwater/internal/config"
)

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check [FILE]",
		Short: "Validate a config without contacting its upstreams, and list them",
		Long: `Validate a config without contacting its upstreams, and list them. FILE defaults to BREAKWATER_CONFIG.

It fails on a mistake that would stop the gateway. What only this machine lacks,
such as a variable, is shown beside its upstream.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			source := cmp.Or(append(args, os.Getenv("BREAKWATER_CONFIG"))...)
			if source == "" {
				return errors.New("name a file, or set BREAKWATER_CONFIG")
			}
			cfg, err := cloud.Load(cmd.Context(), config.Source(source))
			if err != nil {
				return err
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, u := range cfg.Upstreams {
				mark, detail := "✓", u.Shown().Text("url")
				if u.Problem != "" {
					mark, detail = "!", u.Problem
				}
				fmt.Fprintf(table, "%s %s\t%s\t%s\n", mark, u.Name, u.StartupMode, plain(detail))
			}
			if cfg.Problem != "" {
				fmt.Fprintln(table, "!", plain(cfg.Problem))
			}
			return table.Flush()
		},
	}
}
