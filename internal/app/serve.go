package app

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"example.com/breakwater/handler"
	"example.com/breakwater/health"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/platform"
)

// Calls that outlast the drain get this long to send their clients an error.
const errorGrace = 2 * time.Second

// Serve answers until ctx ends, and for the shutdown delay after that. Then it drains:
// it takes no new connection, and gives the calls in flight until the drain timeout to finish.
func (a *App) Serve(ctx context.Context, listeners Listeners) error {
	requests, interrupt := context.WithCancelCause(context.WithoutCancel(ctx))
	defer interrupt(nil)
	server := &http.Server{
		Handler: a.handler,
		BaseContext: func(l net.Listener) context.Context {
			if l == listeners.Admin {
				return handler.OnAdminListener(requests)
			}
			return requests
		},
		ErrorLog:          log.New(serverLog{a.log}, "", 0),
		ReadHeaderTimeout: 10 * time.Second,
		MaxHeaderBytes:    64 << 10,
		// Longer than load balancers keep an idle connection, so that they close it first.
		IdleTimeout: 620 * time.Second,
	}
	defer clock.Every(reloadEvery, func() { a.Reload(requests) })()
	defer a.Flush(ctx)
	defer clock.Every(fleet.CacheTTL, func() { a.flush(ctx, 2*fleet.CacheTTL) })()
	if a.options.Settings.Scheduler {
		defer a.schedule(ctx)()
	}

	failed := make(chan error, 2)
	for _, listener := range []net.Listener{listeners.Main, listeners.Admin} {
		if listener != nil {
			go func() { failed <- server.Serve(listener) }()
		}
	}
	select {
	case err := <-failed:
		return errors.Join(fmt.Errorf("serve: %w", err), server.Close())
	case <-ctx.Done():
	}

	a.drain.Announce()
	if delay := a.options.Settings.ShutdownDelay; delay > 0 {
		a.log.Info("no longer ready, but still serving", "for", delay.String())
		time.Sleep(delay)
	}
	timeout := a.options.Settings.DrainTimeout
	a.log.Info("draining", "timeout", timeout.String())
	a.drain.Begin()
	defer time.AfterFunc(timeout, func() { interrupt(platform.ErrShutdown) }).Stop()
	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout+errorGrace)
	defer cancel()
	if server.Shutdown(deadline) != nil {
		a.log.Warn("closing the connections that outlasted the drain")
		return server.Close()
	}
	a.detached.Wait(requests)
	a.listeners.Wait()
	a.limiter.Wait()
	return nil
}

// schedule runs the scheduler until ctx ends or stop is called. stop waits for it to finish.
func (a *App) schedule(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { _, _ = a.RunScheduler(ctx, health.Continually()) }) // the scheduler logs its errors
	return func() {
		cancel()
		running.Wait()
	}
}

// serverLog takes the lines that net/http logs.
type serverLog struct{ log *slog.Logger }

func (s serverLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); strings.HasPrefix(text, "http: TLS handshake error") {
		s.log.Debug(text) // each TCP check of a load balancer causes one
	} else {
		s.log.Error(text)
	}
	return len(line), nil
}
