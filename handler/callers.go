package handler

import (
	"net/http"

	"github.com/gorilla/mux"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/operator/admin"
)

func (a adminAPI) listCallers(w http.ResponseWriter, r *http.Request) error {
	p := readParameters(r, "search", "cursor", "limit")
	query := admin.CallerQuery{Search: p.Get("search"), Cursor: p.Get("cursor"), Limit: p.limit()}
	if p.err != nil {
		return p.err
	}
	page, err := a.Callers.List(r.Context(), query)
	return respond(w, http.StatusOK, page, err)
}

func (a adminAPI) removeCaller(w http.ResponseWriter, r *http.Request) error {
	return respondEmpty(w, a.Callers.Remove(r.Context(), session.Caller(mux.Vars(r)["name"])))
}

// accountIn reads ?caller=. An empty value counts as given, so that an unset variable in a script does not reach the operator's own sign-in.
func accountIn(r *http.Request) (_ admin.Account, given bool) {
	query := r.URL.Query()
	return admin.Account{Upstream: mux.Vars(r)["name"], Caller: session.Caller(query.Get("caller"))}, query.Has("caller")
}

func (a adminAPI) actForCaller(w http.ResponseWriter, r *http.Request, action admin.Action, account admin.Account) error {
	if action != admin.Logout {
		return &config.FieldError{Field: "caller", Message: "of the actions, only logout takes caller; callers connect their own accounts at /account"}
	}
	upstream, err := a.Callers.Logout(r.Context(), account)
	return respond(w, http.StatusOK, upstream, err)
}

func (a adminAPI) putCallersToken(w http.ResponseWriter, r *http.Request, account admin.Account, body config.Definition) error {
	if body["secret"] != nil {
		upstream, err := a.Callers.PutSecret(r.Context(), account, body.Text("secret"))
		return respond(w, http.StatusOK, upstream, err)
	}
	issued, err := readTokenResponse(body)
	if err != nil {
		return err
	}
	upstream, err := a.Callers.PutToken(r.Context(), account, issued, body.Text("client_id"))
	return respond(w, http.StatusOK, upstream, err)
}
