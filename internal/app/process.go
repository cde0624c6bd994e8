package app

import (
	"context"
	"errors"
	"fmt"
	"net"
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
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.Settings.Addr)
	if err != nil {
		return fmt.Errorf("%w; choose another address with BREAKWATER_ADDR", err)
	}
	if advice := descriptors.Advice(a.descriptors.Limit()); advice != "" {
		a.log.Warn(advice)
	}
	ready(a, "http://"+listener.Addr().String())

	standardError.setBuffering(true)
	defer standardError.setBuffering(false)
	served := make(chan error, 1)
	go func() { served <- a.Serve(ctx, listener) }()
	for {
		select {
		case <-hangUps:
			a.Reload(ctx)
		case err := <-served:
			return err
		}
	}
}
