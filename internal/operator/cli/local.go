package cli

import (
	"github.com/spf13/cobra"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/local"
)

func localCommand(usualRedis string) *cobra.Command {
	ephemeral := false
	command := &cobra.Command{
		Use:   "local [FILE]",
		Short: "Run the gateway on this machine with no set-up, with its stdio servers",
		Long: `Run the gateway on this machine with no set-up, with its stdio servers.

FILE is an mcpServers file, and defaults to BREAKWATER_CONFIG. Without one, a demo is served.

Unless a Redis is configured or found running, the store is embedded. It is saved for each FILE
under BREAKWATER_STATE_DIR, or the user's state directory, so that sessions, sign-ins and admin
states outlive a restart. docs/configuration.md lists the other variables.`,
		Args: cobra.MaximumNArgs(1),
		RunE: withOptions(func(cmd *cobra.Command, args []string, o app.Options) error {
			if len(args) == 1 {
				o.Settings.Config = config.Source(args[0])
			}
			return local.Run(cmd.Context(), local.Options{Options: o, UsualRedis: usualRedis, Ephemeral: ephemeral, Out: cmd.OutOrStdout()})
		}),
	}
	command.Flags().BoolVar(&ephemeral, "ephemeral", false, "neither read nor save the embedded store, and look for no Redis")
	return command
}
