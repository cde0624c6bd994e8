package handler

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/config"
)

// guard keeps web pages away from the gateway. Any page can have a browser post
// to a loopback port, and one that rebinds its name in DNS can read the answers.
type guard struct {
	settings config.Settings
	exposed  bool
	// The gateway's own origin and host name, if it has a public address.
	origin, host string
	// base is its public URL, or "".
	base string
}

func newGuard(settings config.Settings) *guard {
	g := &guard{settings: settings, exposed: settings.Exposed(), base: settings.Base()}
	if public := settings.PublicURL; public != nil {
		g.origin, g.host = config.OriginOf(public), strings.ToLower(public.Hostname())
	}
	return g
}

func (g *guard) protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !g.allowsHost(r.Host) {
			refuse(w, "host", r.Host, "BREAKWATER_ALLOWED_HOSTS")
			return
		}
		for _, origin := range r.Header["Origin"] {
			listed := g.listsOrigin(origin)
			if !listed && !g.ownsOrigin(origin) && !isAdminListenersPage(r, origin) {
				refuse(w, "origin", origin, "BREAKWATER_ALLOWED_ORIGINS")
				return
			}
			if listed && allowCORS(w, r, origin) {
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// publicURL returns the gateway's address as clients see it, or "" if the request cannot be trusted to tell.
func (g *guard) publicURL(r *http.Request) string {
	if g.base != "" || g.exposed {
		return g.base
	}
	return ownOrigin(r) // protect has checked its host
}

func ownOrigin(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// PublicURL returns a function that gives the gateway's address for a request that has reached one of its routes.
func PublicURL(settings config.Settings) func(*http.Request) string {
	return newGuard(settings).publicURL
}

func refuse(w http.ResponseWriter, what, value, setting string) {
	http.Error(w, fmt.Sprintf("the %s %.100q is not allowed; to allow it, add it to %s", what, value, setting), http.StatusForbidden)
}

func (g *guard) allowsHost(hostPort string) bool {
	if g.exposed && len(g.settings.AllowedHosts) == 0 {
		return true
	}
	host := strings.ToLower((&url.URL{Host: hostPort}).Hostname())
	own := !g.exposed && config.Loopback(host) || host != "" && host == g.host
	return own || slices.Contains(g.settings.AllowedHosts, host)
}

func (g *guard) listsOrigin(origin string) bool {
	return slices.Contains(g.settings.AllowedOrigins, strings.ToLower(origin)) || slices.Contains(g.settings.AllowedOrigins, "*")
}

func (g *guard) ownsOrigin(origin string) bool {
	u, err := url.Parse(origin)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return false
	}
	return !g.exposed && config.Loopback(u.Hostname()) || config.OriginOf(u) == g.origin
}

// allowCORS lets a page of the origin read the response. It answers a preflight request, and then returns true.
func allowCORS(w http.ResponseWriter, r *http.Request, origin string) (answered bool) {
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", mcp.HeaderSessionID+", ETag, Retry-After, WWW-Authenticate")
	header.Add("Vary", "Origin")
	if r.Method != http.MethodOptions || r.Header.Get("Access-Control-Request-Method") == "" {
		return false
	}
	header.Set("Access-Control-Allow-Methods", "POST, GET, PUT, DELETE")
	// Mcp-Param-* cannot be listed, and only an allow-list reaches upstreams anyway.
	header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}
