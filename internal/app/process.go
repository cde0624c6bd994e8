package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"
)

// Run is the life of a long-running process: it listens, reloads on SIGHUP, and
// drains on SIGTERM or an interrupt. A second signal ends the process at once.
// ready is called with the gateway's address once requests can be sent to it.
func Run(ctx context.Context, o Options, ready func(a *App, url string)) (err error) {
	ctx, restoreSignals := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer restoreSignals()
	context.AfterFunc(ctx, restoreSignals)
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)

	a, err := New(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.Settings.Addr)
	if err != nil {
		return fmt.Errorf("%w; choose another address with BREAKWATER_ADDR", err)
	}
	ready(a, "http://"+listener.Addr().String())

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

// NewLogger returns a logger that writes to standard error: lines for a person
// if that is a terminal, and JSON for a collector if not.
func NewLogger(level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: readableDurations}
	if info, err := os.Stderr.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		return slog.New(slog.NewTextHandler(os.Stderr, options))
	}
	return slog.New(slog.NewJSONHandler(os.Stderr, options))
}

// readableDurations keeps JSON logs from counting in nanoseconds.
func readableDurations(_ []string, attr slog.Attr) slog.Attr {
	if attr.Value.Kind() == slog.KindDuration {
		return slog.String(attr.Key, attr.Value.Duration().String())
	}
	return attr
}
