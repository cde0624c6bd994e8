// Command local runs the gateway with no set-up: it finds or embeds a store, and
// without a config it serves a demo upstream.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/demo"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "breakwater:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if len(os.Args) > 1 {
		return errors.New("this command takes no arguments; name a config file with BREAKWATER_CONFIG=FILE")
	}
	options, err := app.OptionsFromEnvironment(ctx)
	if err != nil {
		return err
	}
	settings := &options.Settings
	store, err := chooseStore(ctx, *settings)
	if err != nil {
		return err
	}
	defer store.close()
	settings.RedisURL, settings.RedisMode = store.url, store.mode
	if settings.SecretKey.Empty() {
		if settings.SecretKey, err = ownKey(!store.embedded); err != nil {
			return err
		}
	}

	greeting := welcome{Store: store.description}
	if settings.Config == "" {
		server, err := demo.Start(ctx)
		if err != nil {
			return err
		}
		defer server.Close()
		options.Load, greeting.Demo = server.Config, server.URL
	}
	return app.Run(ctx, options, func(a *app.App, url string) {
		greeting.URL, greeting.Upstreams = url, a.Upstreams()
		fmt.Print(greeting)
	})
}
