package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/statestore"
)

func serveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Run one instance of the gateway",
		Long: `Run one instance of the gateway. Any number of instances can share one Redis.

The environment configures it:

  BREAKWATER_REDIS_URL   the store, such as redis://127.0.0.1:6379
  BREAKWATER_CONFIG      the mcpServers file, or the document itself
  BREAKWATER_ADDR        where to listen (default 127.0.0.1:8080)

docs/configuration.md lists the rest. SIGHUP reloads the config. SIGTERM lets the
calls in flight finish, and then ends the process.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := config.LoadSettings()
			if err != nil {
				return err
			}
			if settings.Config == "" {
				return errors.New("BREAKWATER_CONFIG is not set; name the mcpServers file that lists the upstreams")
			}
			log := app.NewLogger(settings.LogLevel)
			return app.Run(cmd.Context(), app.Options{Settings: settings, Log: log}, func(a *app.App, url string) {
				log.Info("listening", "url", url, "store", statestore.Describe(settings.RedisURL), "upstreams", len(a.Upstreams()))
			})
		},
	}
}
