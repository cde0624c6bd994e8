package handler

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/request/call"
)

// operation serves one method of an operator's route, or returns the error to answer with.
type operation func(http.ResponseWriter, *http.Request) error

type methods map[string]operation

type operatorRoute struct {
	path    string
	methods methods
}

// operatorRoutes returns the routes that docs/openapi.yaml describes. Their handlers only decode and encode; package admin does the work.
func operatorRoutes(o Options, who *access) []operatorRoute {
	audited := auditor{o.Audit, who}.audited
	view := func(serve operation) operation { return who.needs(viewHistory, serve) }
	control := func(serve operation) operation { return who.needs(administer, serve) }
	change := func(action audit.Action, serve operation) operation { return control(audited(action, serve)) }
	var (
		status    = newHealthAPI(o, who)
		upstreams = upstreamsAPI{o.Admin.Upstreams, o.Admin.Callers, who.guard}
		history   = historyAPI{o.Admin.History, o.Admin.Calls, who}
		backups   = backupsAPI{o.Admin.Backups}
		sets      = toolSetsAPI{o.Admin.ToolSets, o.Admin.Previews}
		callers   = callersAPI{o.Admin.Callers, o.Admin.Sessions}
		me        = meAPI{who}
	)
	return []operatorRoute{
		{"/health", methods{"GET": status.report}},
		{"/health/{name}", methods{"GET": who.needs(viewHealth, status.entry)}},
		{"/admin/upstreams", methods{"GET": control(upstreams.listUpstreams), "POST": change(audit.UpstreamAdded, upstreams.addUpstream)}},
		{"/admin/upstreams/{name}", methods{
			"GET": control(upstreams.getUpstream), "PUT": change(audit.UpstreamChanged, upstreams.changeUpstream), "DELETE": change(audit.UpstreamRemoved, upstreams.removeUpstream),
		}},
		{"/admin/upstreams/{name}/traffic", methods{"GET": view(history.traffic)}},
		{"/admin/upstreams/{name}/errors", methods{"GET": view(history.listErrors)}},
		{"/admin/upstreams/{name}/token", methods{"PUT": change(audit.TokenStored, upstreams.putToken)}},
		{"/admin/upstreams/{name}/{action}", methods{"POST": change(audit.OnUpstream("{action}"), upstreams.act)}},
		{"/admin/logins/{flow_id}", methods{"GET": control(upstreams.getLogin)}},
		{"/admin/traffic", methods{"GET": view(history.traffic)}},
		{"/admin/backup", methods{"GET": change(audit.BackupExported, backups.export), "POST": change(audit.BackupRestored, backups.restore)}},
		{"/admin/reseal", methods{"POST": change(audit.SecretsResealed, backups.reseal)}},
		{"/admin/events", methods{"GET": view(history.listEvents)}},
		{"/admin/calls", methods{"GET": view(history.listCalls)}},
		{"/admin/audit", methods{"GET": view(history.listAudit)}},
		{"/admin/tools", methods{"GET": control(sets.previewTools)}},
		{"/admin/toolsets", methods{"GET": view(sets.listToolSets)}},
		{"/admin/toolsets/{name}", methods{
			"GET": view(sets.getToolSet), "PUT": change(audit.ToolSetSaved, sets.putToolSet), "DELETE": change(audit.ToolSetRemoved, sets.removeToolSet),
		}},
		{"/admin/me", methods{"GET": me.describe, "DELETE": audited(audit.BrowserSignedOut, me.signOut)}},
		{"/admin/callers", methods{"GET": control(callers.listCallers)}},
		{"/admin/callers/{name:.+}", methods{"DELETE": change(audit.CallerRemoved, callers.removeCaller)}}, // a person's name holds a URL
		{"/admin/sessions", methods{"GET": control(callers.listSessions)}},
		{"/admin/sessions/{id}", methods{"DELETE": change(audit.SessionEnded, callers.endSession)}},
	}
}

// serveOperator serves one route. With no methods, it answers that there is no such route.
func serveOperator(served methods, responder errorResponder) http.HandlerFunc {
	allowed := strings.Join(slices.Sorted(maps.Keys(served)), ", ")
	return func(w http.ResponseWriter, r *http.Request) {
		var err error
		serve := served[strings.Replace(r.Method, http.MethodHead, http.MethodGet, 1)]
		switch {
		case serve != nil:
			err = serve(w, r)
		case served == nil:
			err = admin.NotFound("the admin API has no such route")
		default:
			w.Header().Set("Allow", allowed)
			err = &call.Refusal{Status: http.StatusMethodNotAllowed, Message: "this route takes " + allowed}
		}
		if err != nil {
			responder.failOperator(w, err)
		}
	}
}
