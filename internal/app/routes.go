package app

import (
	"net/http"

	"example.com/breakwater/handler"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/operator/callhistory"
	"example.com/breakwater/internal/people/account"
	"example.com/breakwater/internal/people/authserver"
	"example.com/breakwater/internal/people/browser"
	"example.com/breakwater/internal/people/grant"
	"example.com/breakwater/internal/people/oauthclient"
	"example.com/breakwater/internal/people/sso"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/egress"
)

// newHandler joins what stands behind the routes. None of it asks the store or the network before its first request.
func (a *App) newHandler() http.Handler {
	gateway := a.newGateway() // this also sets a.sessions
	people := a.newPeople()
	return handler.New(handler.Options{
		Gateway: gateway, People: people, Admin: a.newAdmin(gateway, people.AuthServer.Grants),
		Audit: a.audit, Callers: a.callers, Metrics: a.observer.metrics, Monitor: a.monitor, Settings: a.options.Settings, Log: a.log,
	})
}

func (a *App) newPeople() handler.People {
	settings, now, data := a.options.Settings, a.options.Now, a.store.CallerData()
	provider := &sso.Provider{Config: func() config.SSO { return a.callers.Access().SSO }, PublicURL: settings.Base(), Now: now}
	grants := &grant.Service{Store: data, Revocations: a.callers.Revocations, Callers: a.callers, Provider: provider, Keys: settings.SecretKey, Now: now, Log: a.log, Audit: a.audit}
	browsers := &browser.Sessions{Site: browser.Site{Base: handler.PublicURL(settings), Keys: settings.SecretKey, Now: now}, Callers: a.callers, Audit: a.audit}
	return handler.People{
		AuthServer: &authserver.Server{
			Issuer: settings.Base(), Callers: a.callers, Provider: provider, Grants: grants, Browsers: browsers, Index: data, Log: a.log,
			Documents: &oauthclient.Documents{Network: egress.System(), Now: now},
		},
		Account:    &account.Pages{Browsers: browsers, Callers: a.callers, Registry: a.registry, Grants: grants, Logins: a.store, Index: data, Log: a.log, Audit: a.audit},
		Browsers:   browsers,
		Identities: a.registry.Identities,
	}
}

func (a *App) newAdmin(gateway call.Gateway, grants *grant.Service) admin.API {
	upstreams := &admin.Upstreams{
		Store: a.store, Logins: a.store, Registry: a.registry, Monitor: a.monitor, Scheduler: a.scheduler, Settings: a.options.Settings, Now: a.options.Now,
	}
	sessions := &admin.Sessions{Directory: a.store, Index: a.store.CallerData(), Terminate: a.sessions.EndForOperator}
	sets := &admin.ToolSets{Store: a.store.ToolSets(), Registry: a.registry}
	return admin.API{
		Upstreams: upstreams,
		History:   &admin.History{Store: a.store, Upstreams: upstreams},
		Calls:     &callhistory.Reader{Store: a.store, Keys: a.options.Settings.SecretKey, Settings: a.observer.history.Settings},
		Sessions:  sessions,
		Callers:   &admin.Callers{Store: a.store.CallerData(), Directory: a.callers, Grants: grants, Upstreams: upstreams, Sessions: sessions},
		Backups:   &admin.Backups{Upstreams: upstreams, Grants: grants, ToolSets: sets},
		ToolSets:  sets,
		Previews:  &admin.Previews{Gateway: gateway, Registry: a.registry, Directory: a.callers, Grants: grants},
	}
}
