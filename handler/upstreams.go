package handler

import (
	"net/http"

	"github.com/gorilla/mux"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/upstream/oauth"
)

// upstreamsAPI serves the routes that show and change upstreams, and their logins.
type upstreamsAPI struct {
	upstreams *admin.Upstreams
	// callers serves the routes that take ?caller=.
	callers *admin.Callers
	guard   *guard
}

func (a upstreamsAPI) listUpstreams(w http.ResponseWriter, r *http.Request) error {
	upstreams, err := a.upstreams.List(r.Context())
	return respond(w, http.StatusOK, struct {
		Upstreams []admin.Upstream `json:"upstreams"`
	}{upstreams}, err)
}

func (a upstreamsAPI) addUpstream(w http.ResponseWriter, r *http.Request) error {
	definition, err := readDefinition(w, r)
	if err != nil {
		return err
	}
	added, err := a.checkIfAsked(r, func() (admin.Upstream, error) { return a.upstreams.Add(r.Context(), definition) })
	return respond(w, http.StatusCreated, added, err)
}

// checkIfAsked makes a change. With ?check=true, it also waits for the upstream's first check.
func (a upstreamsAPI) checkIfAsked(r *http.Request, change func() (admin.Upstream, error)) (admin.Upstream, error) {
	p := &parameters{Values: r.URL.Query()} // these routes ignore other parameters
	check := p.oneOf("check", "false", "true") == "true"
	switch {
	case p.err != nil:
		return admin.Upstream{}, p.err
	case check:
		return a.upstreams.WithFirstCheck(r.Context(), change)
	default:
		return change()
	}
}

func (a upstreamsAPI) getUpstream(w http.ResponseWriter, r *http.Request) error {
	upstream, err := a.upstreams.Get(r.Context(), mux.Vars(r)["name"])
	return respond(w, http.StatusOK, upstream, err)
}

func (a upstreamsAPI) changeUpstream(w http.ResponseWriter, r *http.Request) error {
	changes, err := readDefinition(w, r)
	if err != nil {
		return err
	}
	changed, err := a.upstreams.Change(r.Context(), mux.Vars(r)["name"], changes)
	return respond(w, http.StatusOK, changed, err)
}

func (a upstreamsAPI) removeUpstream(w http.ResponseWriter, r *http.Request) error {
	return respondEmpty(w, a.upstreams.Remove(r.Context(), mux.Vars(r)["name"]))
}

func (a upstreamsAPI) act(w http.ResponseWriter, r *http.Request) error {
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
	upstream, err := a.checkIfAsked(r, func() (admin.Upstream, error) { return a.upstreams.Act(r.Context(), mux.Vars(r)["name"], request) })
	return respond(w, http.StatusOK, upstream, err)
}

func (a upstreamsAPI) putToken(w http.ResponseWriter, r *http.Request) error {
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
	upstream, err := a.upstreams.PutToken(r.Context(), mux.Vars(r)["name"], issued, body.Text("client_id"))
	return respond(w, http.StatusOK, upstream, err)
}

func (a upstreamsAPI) getLogin(w http.ResponseWriter, r *http.Request) error {
	progress, err := a.upstreams.LoginProgress(r.Context(), oauth.FlowID(mux.Vars(r)["flow_id"]))
	return respond(w, http.StatusOK, progress, err)
}

// accountIn reads ?caller=. An empty value counts as given, so that an unset variable in a script does not reach the operator's own sign-in.
func accountIn(r *http.Request) (_ admin.Account, given bool) {
	query := r.URL.Query()
	return admin.Account{Upstream: mux.Vars(r)["name"], Caller: session.Caller(query.Get("caller"))}, query.Has("caller")
}

func (a upstreamsAPI) actForCaller(w http.ResponseWriter, r *http.Request, action admin.Action, account admin.Account) error {
	if action != admin.Logout {
		return &config.FieldError{Field: "caller", Message: "of the actions, only logout takes caller; callers connect their own accounts at /account"}
	}
	upstream, err := a.callers.Logout(r.Context(), account)
	return respond(w, http.StatusOK, upstream, err)
}

func (a upstreamsAPI) putCallersToken(w http.ResponseWriter, r *http.Request, account admin.Account, body config.Definition) error {
	if body["secret"] != nil {
		upstream, err := a.callers.PutSecret(r.Context(), account, body.Text("secret"))
		return respond(w, http.StatusOK, upstream, err)
	}
	issued, err := readTokenResponse(body)
	if err != nil {
		return err
	}
	upstream, err := a.callers.PutToken(r.Context(), account, issued, body.Text("client_id"))
	return respond(w, http.StatusOK, upstream, err)
}
