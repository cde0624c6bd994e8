package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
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
			settings, err := config.LoadSettings(func(secrets ...*string) error {
				for _, value := range secrets {
					if strings.HasPrefix(*value, "arn:") {
						*value = "" // it is not needed here
					}
				}
				return nil
			})
			if err != nil {
				return err
			}
			source := cmp.Or(append(args, string(settings.Config))...)
			if source == "" {
				return errors.New("name a file, or set BREAKWATER_CONFIG")
			}
			cfg, err := cloud.Load(cmd.Context(), config.Source(source))
			if err == nil {
				err = settings.CheckStart(cfg)
			}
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
