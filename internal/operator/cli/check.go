package cli

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/platform/cloud"
)

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check [FILE]",
		Short: "Validate a config without contacting its upstreams, and list them",
		Long: `Validate a config without contacting its upstreams, and list them. FILE defaults to BREAKWATER_CONFIG.

It fails on a mistake that would stop the gateway. A problem that may be specific to
this machine, such as an unset variable, is shown beside its upstream.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := config.LoadSettings(func(secrets ...*string) error {
				for _, value := range secrets {
					if strings.HasPrefix(*value, "arn:") {
						*value = "" // check does not need the secret, so it is not fetched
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
			screenOf(cmd.OutOrStdout()).config(cfg)
			return nil
		},
	}
}

func (s screen) config(cfg config.Config) {
	var rows []row
	needsBridge := false
	for _, u := range cfg.Upstreams {
		mark := good
		if u.Problem != "" {
			mark = warning
		}
		rows = append(rows, row{mark, []string{u.Name, string(u.StartupMode), cmp.Or(u.Problem, u.RedactedDefinition().Text("url"))}})
		if u.Warning != "" {
			rows = append(rows, row{warning, []string{u.Name, "", u.Warning}})
		}
		needsBridge = needsBridge || u.Bridged != nil
	}
	s.table(rows...)
	if rows == nil {
		s.line(neutral, "The config has no upstreams.")
	}
	if cfg.Problem != "" {
		s.line(warning, cfg.Problem)
	}
	if needsBridge {
		s.line(neutral, "breakwater-local (cmd/local) runs those bridges by itself.")
	}
}
