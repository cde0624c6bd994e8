package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/app"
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
		RunE: withOptions(func(cmd *cobra.Command, _ []string, o app.Options) error {
			o.RedisWait = o.Settings.RedisWait
			return app.Run(cmd.Context(), o, func(a *app.App, url string) {
				o.Log.Info("listening", "url", url, "store", statestore.Describe(o.Settings.RedisURL), "upstreams", len(a.Upstreams()))
			})
		}),
	}
}

func tickCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "tick",
		Short: "Run the health checks that are due, once",
		Long: `Run the health checks that are due, once, and post new events to the webhook.

It takes the same environment as serve. Run it each minute where instances have
BREAKWATER_SCHEDULER=false. It fails only if it cannot use the store.`,
		Args: cobra.NoArgs,
		RunE: withOptions(func(cmd *cobra.Command, _ []string, o app.Options) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt)
			defer stop()
			o.NoRoutes = true
			a, err := app.New(ctx, o)
			if err != nil {
				return err
			}
			work, err := a.RunScheduler(ctx, health.Once())
			fmt.Fprintf(cmd.OutOrStdout(), "checked: %d, failed: %d\n", work.Checked, work.Failed)
			return errors.Join(err, a.Close())
		}),
	}
}
