// Package local runs the gateway with no set-up: it finds or embeds a store, and
// without a config it serves a demo upstream. It also runs the config's stdio servers.
package local

import (
	"context"
	"errors"
	"fmt"
	"io"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/demo"
	"example.com/breakwater/internal/platform/cloud"
	"example.com/breakwater/internal/upstream/bridge"
)

// UsualRedis is where a developer's Redis listens.
const UsualRedis = "redis://127.0.0.1:6379"

// Options say how to run the gateway.
type Options struct {
	app.Options
	// UsualRedis is the Redis to use if none is configured and it is running, or "".
	UsualRedis string
	// Ephemeral asks for an embedded store that saves nothing.
	Ephemeral bool
	// Out gets the welcome text.
	Out io.Writer
}

// Run serves until the process is told to stop.
func Run(ctx context.Context, o Options) (err error) {
	source := o.Settings.Config
	last, err := cloud.Load(ctx, source) // first, so that a mistyped path leaves no state file behind
	if err != nil {
		return err
	}
	store, err := chooseStore(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.close()) }()
	if err := store.configure(&o.Settings); err != nil {
		return err
	}

	message := welcome{Store: store.description}
	bridges := &bridge.Set{Log: o.Log}
	defer bridges.Close()
	o.Load = func(ctx context.Context) (config.Config, error) {
		cfg, err := cloud.Load(ctx, source)
		if err != nil {
			return cfg, err
		}
		// The gateway calls WithLastGood too, but by then Apply would have stopped the bridge of an entry with a mistake.
		last = cfg.WithLastGood(last)
		return bridges.Apply(last.Clone()), nil
	}
	announce := func(string) {}
	if source == "" {
		server, err := demo.Start(ctx)
		if err != nil {
			return err
		}
		defer server.Close()
		o.Load, message.Demo, announce = server.Config, server.URL, server.SetGateway
	}
	return app.Run(ctx, o.Options, func(a *app.App, url string) {
		announce(url)
		message.URL, message.Upstreams = url, a.Upstreams()
		fmt.Fprint(o.Out, message)
	})
}
