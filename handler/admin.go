package handler

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/gorilla/mux"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/upstream/oauth"
)

// adminAPI serves the routes below /admin. It only decodes and encodes; package admin does the work.
type adminAPI struct {
	admin.API
	guard guard
}

func (a adminAPI) listUpstreams(w http.ResponseWriter, r *http.Request) error {
	upstreams, err := a.Upstreams.List(r.Context())
	return respond(w, http.StatusOK, struct {
		Upstreams []admin.Upstream `json:"upstreams"`
	}{upstreams}, err)
}

func (a adminAPI) addUpstream(w http.ResponseWriter, r *http.Request) error {
	definition, err := readDefinition(w, r)
	if err != nil {
		return err
	}
	added, err := a.checkIfAsked(r, func() (admin.Upstream, error) { return a.Upstreams.Add(r.Context(), definition) })
	return respond(w, http.StatusCreated, added, err)
}

// checkIfAsked makes a change. With ?check=true, it also waits for the upstream's first check.
func (a adminAPI) checkIfAsked(r *http.Request, change func() (admin.Upstream, error)) (admin.Upstream, error) {
	p := &parameters{Values: r.URL.Query()} // these routes ignore other parameters
	check := p.oneOf("check", "false", "true") == "true"
	switch {
	case p.err != nil:
		return admin.Upstream{}, p.err
	case check:
		return a.Upstreams.WithFirstCheck(r.Context(), change)
	default:
		return change()
	}
}

func (a adminAPI) getUpstream(w http.ResponseWriter, r *http.Request) error {
	upstream, err := a.Upstreams.Get(r.Context(), mux.Vars(r)["name"])
	return respond(w, http.StatusOK, upstream, err)
}

func (a adminAPI) changeUpstream(w http.ResponseWriter, r *http.Request) error {
	changes, err := readDefinition(w, r)
	if err != nil {
		return err
	}
	changed, err := a.Upstreams.Change(r.Context(), mux.Vars(r)["name"], changes)
	return respond(w, http.StatusOK, changed, err)
}

func (a adminAPI) removeUpstream(w http.ResponseWriter, r *http.Request) error {
	return respondEmpty(w, a.Upstreams.Remove(r.Context(), mux.Vars(r)["name"]))
}

func (a adminAPI) act(w http.ResponseWriter, r *http.Request) error {
	request := admin.ActionRequest{Action: admin.Action(mux.Vars(r)["action"]), Base: a.guard.publicURL(r)}
	if account, given := accountIn(r); given {
		return a.actForCaller(w, r, request.Action, account)
	}
	if r.ContentLength != 0 {
		body, err := readDefinition(w, r)
		if err != nil {
			return err
		}
		// A mistyped digest field must not approve whatever tools there are.
		request.Digest = body.Text("digest")
		for field := range body {
			if field != "digest" || request.Digest == "" {
				return &config.FieldError{Field: field, Message: `the body of an action can only be {"digest": "…"}, for approve`}
			}
		}
	}
	upstream, err := a.checkIfAsked(r, func() (admin.Upstream, error) { return a.Upstreams.Act(r.Context(), mux.Vars(r)["name"], request) })
	return respond(w, http.StatusOK, upstream, err)
}

func (a adminAPI) putToken(w http.ResponseWriter, r *http.Request) error {
	body, err := readDefinition(w, r)
	if err != nil {
		return err
	}
	if account, given := accountIn(r); given {
		return a.putCallersToken(w, r, account, body)
	}
	issued, err := readTokenResponse(body)
	if err != nil {
		return err
	}
	upstream, err := a.Upstreams.PutToken(r.Context(), mux.Vars(r)["name"], issued, body.Text("client_id"))
	return respond(w, http.StatusOK, upstream, err)
}

func (a adminAPI) getLogin(w http.ResponseWriter, r *http.Request) error {
	progress, err := a.Upstreams.LoginProgress(r.Context(), oauth.FlowID(mux.Vars(r)["flow_id"]))
	return respond(w, http.StatusOK, progress, err)
}

func (a adminAPI) reseal(w http.ResponseWriter, r *http.Request) error {
	done, err := a.Backups.Reseal(r.Context())
	return respond(w, http.StatusOK, done, err)
}

func (a adminAPI) export(w http.ResponseWriter, r *http.Request) error {
	backup, err := a.Backups.Export(r.Context())
	return respond(w, http.StatusOK, backup, err)
}

func (a adminAPI) restore(w http.ResponseWriter, r *http.Request) error {
	p := readParameters(r, "overwrite")
	overwrite := p.oneOf("overwrite", "false", "true") == "true"
	raw, err := readBody(r.Context(), http.NewResponseController(w), r)
	if err = cmp.Or(p.err, err); err != nil {
		return err
	}
	var backup admin.Backup
	if json.Unmarshal(raw, &backup) != nil {
		return &config.FieldError{Field: "body", Message: "the body is not a whole backup from `breakwater export`"}
	}
	restored, err := a.Backups.Restore(r.Context(), backup, overwrite)
	return respond(w, http.StatusOK, restored, err)
}

func (a adminAPI) listSessions(w http.ResponseWriter, r *http.Request) error {
	p := readParameters(r, "upstream", "caller", "cursor", "limit")
	query := admin.SessionQuery{Upstream: p.Get("upstream"), Caller: session.Caller(p.Get("caller")), Cursor: p.Get("cursor"), Limit: p.limit()}
	if p.err != nil {
		return p.err
	}
	page, err := a.Sessions.List(r.Context(), query)
	return respond(w, http.StatusOK, page, err)
}

func (a adminAPI) endSession(w http.ResponseWriter, r *http.Request) error {
	return respondEmpty(w, a.Sessions.End(r.Context(), session.ID(mux.Vars(r)["id"])))
}
