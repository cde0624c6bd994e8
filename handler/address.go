package handler

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// clientAddress returns where a request comes from. Each trusted proxy is believed about the hop before it, and nobody else is.
// The result is not valid if the connection has no address.
func clientAddress(r *http.Request, trusted []netip.Prefix) netip.Addr {
	address := parseAddress(r.RemoteAddr)
	hops := strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")
	for _, hop := range slices.Backward(hops) {
		earlier := parseAddress(strings.TrimSpace(hop))
		if !earlier.IsValid() || !slices.ContainsFunc(trusted, func(p netip.Prefix) bool { return p.Contains(address) }) {
			break
		}
		address = earlier
	}
	return address
}

// parseAddress takes an address with or without a port.
func parseAddress(text string) netip.Addr {
	address, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		address = withPort.Addr()
	}
	return address.Unmap().WithZone("")
}

type adminListenerKey struct{}

// OnAdminListener returns the context for the requests that arrive at BREAKWATER_ADMIN_ADDR.
func OnAdminListener(ctx context.Context) context.Context {
	return context.WithValue(ctx, adminListenerKey{}, true)
}

func isOnAdminListener(r *http.Request) bool { return r.Context().Value(adminListenerKey{}) != nil }

// isForAdminListener reports whether a request is for a route that has moved to BREAKWATER_ADMIN_ADDR, and has not arrived there.
func (h *handler) isForAdminListener(r *http.Request) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	hasMoved := h.Settings.AdminAddr != "" && !h.Settings.Lambda && slices.Contains([]string{"admin", "metrics", "ui"}, first)
	return hasMoved && !isOnAdminListener(r)
}
