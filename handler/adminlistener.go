package handler

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"example.com/breakwater/internal/config"
)

type adminListenerKey struct{}

// OnAdminListener returns the context for the requests that arrive at BREAKWATER_ADMIN_ADDR.
func OnAdminListener(ctx context.Context) context.Context {
	return context.WithValue(ctx, adminListenerKey{}, true)
}

func isOnAdminListener(r *http.Request) bool { return r.Context().Value(adminListenerKey{}) != nil }

// isForAdminListener reports whether a request is for a route that has moved to BREAKWATER_ADMIN_ADDR, and has not arrived there.
func isForAdminListener(r *http.Request, settings config.Settings) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	hasMoved := settings.AdminAddr != "" && !settings.Lambda && slices.Contains([]string{"admin", "metrics", "ui"}, first)
	return hasMoved && !isOnAdminListener(r)
}

// isAdminListenersPage reports whether a request comes from the dashboard on the admin listener, at any address, such
// as a forwarded port. The request must carry a token, so a DNS rebinding attack gains nothing from this exception.
func isAdminListenersPage(r *http.Request, origin string) bool {
	_, host, _ := strings.Cut(origin, "://")
	return isOnAdminListener(r) && host == r.Host && bearer(r) != "" && !isMCP(r.URL.Path)
}
