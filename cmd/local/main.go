// Command local runs the gateway with no set-up: it finds or embeds a store, and
// without a config it serves a demo upstream. It also runs the config's stdio servers.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/operator/demo"
	"example.com/breakwater/internal/platform/cloud"
	"example.com/breakwater/internal/upstream/bridge"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "breakwater:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	const usage = "The one argument, if any, is an mcpServers file. Without one it serves a demo. docs/configuration.md lists the variables"
	if len(os.Args) == 2 && (os.Args[1] == "--help" || os.Args[1] == "-h") {
		fmt.Println("Runs the gateway with no set-up. " + usage + ".")
		return nil
	}
	if len(os.Args) > 2 || len(os.Args) == 2 && strings.HasPrefix(os.Args[1], "-") {
		return errors.New("it takes no options. " + usage)
	}
	options, err := app.OptionsFromEnvironment(ctx)
	if err != nil {
		return err
	}
	settings := &options.Settings
	if len(os.Args) == 2 {
		settings.Config = config.Source(os.Args[1])
	}
	store, embedded, err := chooseStore(ctx, settings)
	if err != nil {
		return err
	}
	if embedded != nil {
		defer embedded.Close()
	}
	if settings.SecretKey.Empty() && embedded != nil {
		settings.SecretKey, err = secret.Parse(secret.NewKey()) // the data ends with the process, so the key may too
	} else if settings.SecretKey.Empty() {
		settings.SecretKey, err = userKey()
	}
	if err != nil {
		return err
	}

	message := welcome{Store: store}
	bridges := &bridge.Set{Log: options.Log}
	defer bridges.Close()
	options.Load = func(ctx context.Context) (config.Config, error) {
		cfg, err := cloud.Load(ctx, settings.Config)
		if err != nil {
			return cfg, err
		}
		return bridges.Apply(cfg), nil
	}
	if settings.Config == "" {
		server, err := demo.Start(ctx)
		if err != nil {
			return err
		}
		defer server.Close()
		options.Load, message.Demo = server.Config, server.URL
	}
	return app.Run(ctx, options, func(a *app.App, url string) {
		message.URL, message.Upstreams = url, a.Upstreams()
		fmt.Print(message)
	})
}
