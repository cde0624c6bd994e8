package app

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
)

// Listeners are where an instance answers. Admin is nil unless the settings have an AdminAddr.
type Listeners struct{ Main, Admin net.Listener }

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
