package app

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"example.com/breakwater/internal/capacity/descriptors"
	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/statestore"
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
	a, err := newOnceRedisIsUp(ctx, o)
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

// newOnceRedisIsUp is New, and tries again for as long as o.RedisWait allows. Redis is often started at the same moment.
func newOnceRedisIsUp(ctx context.Context, o Options) (*App, error) {
	const pause = 500 * time.Millisecond
	waiting, cancel := context.WithTimeout(ctx, o.RedisWait)
	defer cancel()
	for first := true; ; first = false {
		a, err := New(ctx, o)
		if !errors.Is(err, fleet.ErrStoreUnavailable) || statestore.IsRefusal(err) || waiting.Err() != nil {
			return a, err
		}
		if first {
			o.Log.Warn("waiting for Redis", "at_most", o.RedisWait.String(), "error", err)
		}
		if clock.Sleep(waiting, pause) != nil {
			return nil, err
		}
	}
}

func (a *App) listen(ctx context.Context) (l Listeners, err error) {
	settings := a.options.Settings
	if settings.TLSCert != "" {
		a.certificate = &certificate{certFile: settings.TLSCert, keyFile: settings.TLSKey}
		if err := a.certificate.read(); err != nil {
			return l, err
		}
	}
	if l.Main, err = a.listenAt(ctx, settings.Addr, "BREAKWATER_ADDR"); err != nil || settings.AdminAddr == "" {
		return l, err
	}
	if l.Admin, err = a.listenAt(ctx, settings.AdminAddr, "BREAKWATER_ADMIN_ADDR"); err != nil {
		return l, errors.Join(err, l.Main.Close())
	}
	return l, nil
}

func (a *App) listenAt(ctx context.Context, address, variable string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s", err, variable)
	}
	if a.certificate != nil {
		listener = tls.NewListener(listener, a.certificate.config())
	}
	return listener, nil
}

func (a *App) urlOf(listener net.Listener) string {
	if a.certificate != nil {
		return "https://" + listener.Addr().String()
	}
	return "http://" + listener.Addr().String()
}
