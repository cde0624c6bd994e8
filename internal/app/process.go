package app

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"example.com/breakwater/internal/capacity/descriptors"
	"example.com/breakwater/internal/capacity/memory"
)

// Run runs the gateway as a server: it listens, reloads on SIGHUP, and
// drains on SIGTERM or an interrupt. A second signal ends the process at once.
// ready is called with the gateway's address once requests can be sent to it.
func Run(ctx context.Context, o Options, ready func(a *App, url string)) (err error) {
	ctx, restoreSignals := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer restoreSignals()
	context.AfterFunc(ctx, restoreSignals)
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)

	defer runtime.KeepAlive(memory.Ballast())
	a, err := New(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	listeners, err := a.listen(ctx)
	if err != nil {
		return err
	}
	for _, advice := range []string{descriptors.Advice(a.descriptors.Limit()), a.EvictionAdvice(ctx)} {
		if advice != "" {
			a.log.Warn(advice)
		}
	}
	if listeners.Admin != nil {
		a.log.Info("the admin API, the metrics and the dashboard have their own address", "admin_url", a.urlOf(listeners.Admin))
	}
	ready(a, a.urlOf(listeners.Main))

	standardError.setBuffering(true)
	defer standardError.setBuffering(false)
	served := make(chan error, 1)
	go func() { served <- a.Serve(ctx, listeners) }()
	for {
		select {
		case <-hangUps:
			a.Reload(ctx)
		case err := <-served:
			return err
		}
	}
}
