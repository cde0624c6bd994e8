// Package handler is the gateway's HTTP surface: its routes, the decoding of
// requests, and the one place where errors become responses.
package handler

import (
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/mux"
	"golang.org/x/time/rate"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/operator/dashboard"
	"example.com/breakwater/internal/people/account"
	"example.com/breakwater/internal/people/authserver"
	"example.com/breakwater/internal/people/browser"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/identity"
	"example.com/breakwater/internal/upstream/oauth"
)

// Options are the handler's dependencies.
type Options struct {
	Gateway  call.Gateway
	Callers  *caller.Directory
	Monitor  *health.Monitor
	Admin    admin.API
	Audit    *audit.Trail
	People   People
	Metrics  http.Handler
	Settings config.Settings
	Log      *slog.Logger
}

// People are the parts that serve people's browsers and sign their clients in.
type People struct {
	AuthServer *authserver.Server
	Account    *account.Pages
	Browsers   *browser.Sessions
	Identities *identity.Signer
}

// New returns the handler for all of the gateway's routes.
func New(o Options) http.Handler {
	who := &access{settings: o.Settings, callers: o.Callers, browsers: o.People.Browsers, guard: newGuard(o.Settings)}
	guesses := &guessLimiter{settings: o.Settings, callers: o.Callers, log: o.Log, logLimit: rate.Sometimes{Interval: 10 * time.Second}}
	calls := who.guard.protect(&mcpAPI{gateway: o.Gateway, access: who, responder: errorResponder{o.Log}, log: o.Log})
	// Compiling the routes would add to each cold start, and most Lambda instances only ever serve calls.
	router := sync.OnceValue(func() http.Handler { return newRouter(o, who) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if o.Gateway.Drain.Announced() { // otherwise a load balancer could reuse an idle connection just as the drain closes it
			w.Header().Set("Connection", "close")
		}
		if !guesses.admit(w, r) {
			return
		}
		switch {
		case isMCP(r.URL.Path): // the router would copy each call's request twice
			calls.ServeHTTP(w, r)
		case isForAdminListener(r, o.Settings):
			http.Error(w, "this is served only at the gateway's admin address", http.StatusNotFound)
		default:
			router().ServeHTTP(w, withAddress(r, o.Settings.TrustedProxies))
		}
	})
}

// newRouter returns every route but those of MCP.
func newRouter(o Options, who *access) http.Handler {
	protect, responder, status := who.guard.protect, errorResponder{o.Log}, newHealthAPI(o, who)
	// Cleaning a path means redirecting, which MCP clients follow badly or not at all.
	router := mux.NewRouter().SkipClean(true)
	handle := func(path string, serve http.HandlerFunc) {
		router.Handle(path, protect(serve))
		router.Handle(path+"/", protect(serve))
	}
	for _, route := range operatorRoutes(o, who) {
		handle(route.path, serveOperator(route.methods, responder))
	}
	logins := oauthAPI{access: who, people: o.People, upstreams: o.Admin.Upstreams, audit: o.Audit, responder: responder, log: o.Log}
	for path, serve := range map[string]http.HandlerFunc{
		oauth.CallbackPath: logins.serveCallback, oauth.ClientPath: logins.serveClient, identity.KeysPath: logins.serveKeys,
		resourcePath + "{route:(?:/|/mcp|/mcp/[^/]*/?|/mcp/sets/[^/]+/?)?}": logins.serveResource,
	} {
		router.Handle(path, protect(serve)).Methods(http.MethodGet, http.MethodOptions)
	}
	for _, routes := range []map[string]http.HandlerFunc{o.People.AuthServer.Routes(), o.People.Account.Routes()} {
		for pattern, serve := range routes {
			method, path, _ := strings.Cut(pattern, " ")
			router.Handle(path+"{slash:/?}", protect(exceptOptions(serve))).Methods(method, http.MethodOptions)
		}
	}
	handle("/ui", dashboard.Serve)
	handle("/metrics", serveOperator(methods{"GET": who.needs(viewHealth, status.serveMetrics)}, responder))
	router.HandleFunc("/healthz", status.serveLiveness).Methods(http.MethodGet, http.MethodHead)
	router.HandleFunc("/readyz", status.serveReadiness).Methods(http.MethodGet, http.MethodHead)
	router.PathPrefix("/admin").Handler(protect(serveOperator(nil, responder)))
	router.NotFoundHandler = protect(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "there is nothing here; all upstreams are served at /mcp, each at /mcp/NAME, tool sets at /mcp/sets/NAME, their health at /health, and the dashboard at /ui", http.StatusNotFound)
	}))
	return router
}

// exceptOptions keeps an OPTIONS request that the guard has not answered from being served as the route's own method.
func exceptOptions(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodOptions {
			w.WriteHeader(http.StatusNoContent)
		} else {
			serve(w, r)
		}
	}
}
