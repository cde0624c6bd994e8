// Package handler is the gateway's HTTP surface: its routes, the decoding of
// requests, and the one place where errors become responses.
package handler

import (
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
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

type handler struct {
	Options
	guard   guard
	guesses caller.Guesses
	// guessLogLimit keeps a guesser from flooding the log.
	guessLogLimit rate.Sometimes
}

// New returns the handler for all of the gateway's routes.
func New(o Options) http.Handler {
	h := &handler{Options: o, guard: newGuard(o.Settings), guessLogLimit: rate.Sometimes{Interval: 10 * time.Second}}

	// Cleaning a path means redirecting, which MCP clients follow badly or not at all.
	router := mux.NewRouter().SkipClean(true)
	handle := func(path string, serve http.HandlerFunc) {
		router.Handle(path, h.guard.protect(serve))
		router.Handle(path+"/", h.guard.protect(serve))
	}
	for _, route := range h.operatorRoutes() {
		handle(route.path, h.serveOperator(route.methods))
	}
	for path, serve := range map[string]http.HandlerFunc{
		oauth.CallbackPath: h.serveCallback, oauth.ClientPath: h.serveClient, identity.KeysPath: h.serveKeys,
		resourcePath + "{route:(?:/|/mcp|/mcp/[^/]*/?|/mcp/sets/[^/]+/?)?}": h.serveResource,
	} {
		router.Handle(path, h.guard.protect(serve)).Methods(http.MethodGet, http.MethodOptions)
	}
	for _, routes := range []map[string]http.HandlerFunc{h.People.AuthServer.Routes(), h.People.Account.Routes()} {
		for pattern, serve := range routes {
			method, path, _ := strings.Cut(pattern, " ")
			router.Handle(path+"{slash:/?}", h.guard.protect(exceptOptions(serve))).Methods(method, http.MethodOptions)
		}
	}
	handle("/ui", dashboard.Serve)
	handle("/metrics", h.serveOperator(methods{"GET": h.metrics}))
	router.HandleFunc("/healthz", h.serveLiveness).Methods(http.MethodGet, http.MethodHead)
	router.HandleFunc("/readyz", h.serveReadiness).Methods(http.MethodGet, http.MethodHead)
	router.PathPrefix("/admin").Handler(h.guard.protect(h.serveOperator(nil)))
	router.NotFoundHandler = h.guard.protect(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "there is nothing here; all upstreams are served at /mcp, each at /mcp/NAME, tool sets at /mcp/sets/NAME, their health at /health, and the dashboard at /ui", http.StatusNotFound)
	}))
	calls := h.guard.protect(http.HandlerFunc(h.serveMCP))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h.Gateway.Drain.Announced() { // otherwise a load balancer could reuse an idle connection just as the drain closes it
			w.Header().Set("Connection", "close")
		}
		if !h.admitsCredential(w, r) {
			return
		}
		switch {
		case isMCP(r.URL.Path): // the router would copy each call's request twice
			calls.ServeHTTP(w, r)
		case h.isForAdminListener(r):
			http.Error(w, "this is served only at the gateway's admin address", http.StatusNotFound)
		default:
			router.ServeHTTP(w, h.withAddress(r))
		}
	})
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

// isMCP reports whether a path is /mcp, /mcp/{name} or /mcp/sets/{name}, with or without a slash at its end.
func isMCP(path string) bool {
	name, below := strings.CutPrefix(strings.TrimSuffix(path, "/"), "/mcp/")
	name = strings.TrimPrefix(name, setsPrefix)
	return name == "/mcp" && !below || below && name != "" && !strings.Contains(name, "/")
}

// operation serves one method of an operator's route, or returns the error to answer with.
type operation func(http.ResponseWriter, *http.Request) error

type methods map[string]operation

type operatorRoute struct {
	path    string
	methods methods
}

// operatorRoutes returns the routes that docs/openapi.yaml describes.
func (h *handler) operatorRoutes() []operatorRoute {
	needs := func(needed permission, serve operation) operation {
		return func(w http.ResponseWriter, r *http.Request) error {
			if err := h.authorize(r, needed); err != nil {
				return err
			}
			return serve(w, r)
		}
	}
	control := func(serve operation) operation { return needs(administer, serve) }
	change := func(action audit.Action, serve operation) operation { return control(h.audited(action, serve)) }
	api := adminAPI{h.Admin, h.guard}
	return []operatorRoute{
		{"/health", methods{"GET": h.report}},
		{"/health/{name}", methods{"GET": needs(viewHealth, h.entry)}},
		{"/admin/upstreams", methods{"GET": control(api.listUpstreams), "POST": change(audit.UpstreamAdded, api.addUpstream)}},
		{"/admin/upstreams/{name}", methods{
			"GET": control(api.getUpstream), "PUT": change(audit.UpstreamChanged, api.changeUpstream), "DELETE": change(audit.UpstreamRemoved, api.removeUpstream),
		}},
		{"/admin/upstreams/{name}/traffic", methods{"GET": needs(viewHistory, api.traffic)}},
		{"/admin/upstreams/{name}/errors", methods{"GET": needs(viewHistory, api.listErrors)}},
		{"/admin/upstreams/{name}/token", methods{"PUT": change(audit.TokenStored, api.putToken)}},
		{"/admin/upstreams/{name}/{action}", methods{"POST": change(audit.OnUpstream("{action}"), api.act)}},
		{"/admin/logins/{flow_id}", methods{"GET": control(api.getLogin)}},
		{"/admin/traffic", methods{"GET": needs(viewHistory, api.traffic)}},
		{"/admin/backup", methods{"GET": change(audit.BackupExported, api.export), "POST": change(audit.BackupRestored, api.restore)}},
		{"/admin/reseal", methods{"POST": change(audit.SecretsResealed, api.reseal)}},
		{"/admin/events", methods{"GET": needs(viewHistory, api.listEvents)}},
		{"/admin/calls", methods{"GET": needs(viewHistory, h.listCalls)}},
		{"/admin/audit", methods{"GET": needs(viewHistory, api.listAudit)}},
		{"/admin/tools", methods{"GET": control(api.previewTools)}},
		{"/admin/toolsets", methods{"GET": needs(viewHistory, api.listToolSets)}},
		{"/admin/toolsets/{name}", methods{
			"GET": needs(viewHistory, api.getToolSet), "PUT": change(audit.ToolSetSaved, api.putToolSet), "DELETE": change(audit.ToolSetRemoved, api.removeToolSet),
		}},
		{"/admin/me", methods{"GET": h.describeOperator, "DELETE": h.audited(audit.BrowserSignedOut, h.signOut)}},
		{"/admin/callers", methods{"GET": control(api.listCallers)}},
		{"/admin/callers/{name:.+}", methods{"DELETE": change(audit.CallerRemoved, api.removeCaller)}}, // a person's name holds a URL
		{"/admin/sessions", methods{"GET": control(api.listSessions)}},
		{"/admin/sessions/{id}", methods{"DELETE": change(audit.SessionEnded, api.endSession)}},
	}
}

func (h *handler) serveOperator(served methods) http.HandlerFunc {
	allowed := strings.Join(slices.Sorted(maps.Keys(served)), ", ")
	return func(w http.ResponseWriter, r *http.Request) {
		var err error
		switch serve := served[strings.Replace(r.Method, http.MethodHead, http.MethodGet, 1)]; {
		case serve != nil:
			err = serve(w, r)
		case served == nil:
			err = admin.NotFound("the admin API has no such route")
		default:
			w.Header().Set("Allow", allowed)
			err = &call.Refusal{Status: http.StatusMethodNotAllowed, Message: "this route takes " + allowed}
		}
		if err != nil {
			h.failOperator(w, err)
		}
	}
}
