package handler

import (
	"net/http"

	"github.com/gorilla/mux"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/operator/admin"
)

// callersAPI serves /admin/callers and /admin/sessions.
type callersAPI struct {
	callers  *admin.Callers
	sessions *admin.Sessions
}

func (a callersAPI) listCallers(w http.ResponseWriter, r *http.Request) error {
	p := readParameters(r, "search", "cursor", "limit")
	query := admin.CallerQuery{Search: p.Get("search"), Cursor: p.Get("cursor"), Limit: p.limit()}
	if p.err != nil {
		return p.err
	}
	page, err := a.callers.List(r.Context(), query)
	return respond(w, http.StatusOK, page, err)
}

func (a callersAPI) removeCaller(w http.ResponseWriter, r *http.Request) error {
	return respondEmpty(w, a.callers.Remove(r.Context(), session.Caller(mux.Vars(r)["name"])))
}

func (a callersAPI) listSessions(w http.ResponseWriter, r *http.Request) error {
	p := readParameters(r, "upstream", "caller", "cursor", "limit")
	query := admin.SessionQuery{Upstream: p.Get("upstream"), Caller: session.Caller(p.Get("caller")), Cursor: p.Get("cursor"), Limit: p.limit()}
	if p.err != nil {
		return p.err
	}
	page, err := a.sessions.List(r.Context(), query)
	return respond(w, http.StatusOK, page, err)
}

func (a callersAPI) endSession(w http.ResponseWriter, r *http.Request) error {
	return respondEmpty(w, a.sessions.End(r.Context(), session.ID(mux.Vars(r)["id"])))
}
