package handler

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/gorilla/mux"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/operator/traffic"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/state"
)

func (h *handler) listUpstreams(w http.ResponseWriter, r *http.Request) error {
	upstreams, err := h.Admin.List(r.Context())
	return respond(w, http.StatusOK, struct {
		Upstreams []admin.Upstream `json:"upstreams"`
	}{upstreams}, err)
}

func (h *handler) addUpstream(w http.ResponseWriter, r *http.Request) error {
	definition, err := readDefinition(w, r)
	if err != nil {
		return err
	}
	added, err := h.Admin.Add(r.Context(), definition)
	return respond(w, http.StatusCreated, added, err)
}

func (h *handler) getUpstream(w http.ResponseWriter, r *http.Request) error {
	upstream, err := h.Admin.Get(r.Context(), mux.Vars(r)["name"])
	return respond(w, http.StatusOK, upstream, err)
}

func (h *handler) changeUpstream(w http.ResponseWriter, r *http.Request) error {
	changes, err := readDefinition(w, r)
	if err != nil {
		return err
	}
	changed, err := h.Admin.Change(r.Context(), mux.Vars(r)["name"], changes)
	return respond(w, http.StatusOK, changed, err)
}

func (h *handler) removeUpstream(w http.ResponseWriter, r *http.Request) error {
	return respondEmpty(w, h.Admin.Remove(r.Context(), mux.Vars(r)["name"]))
}

func (h *handler) act(w http.ResponseWriter, r *http.Request) error {
	order := admin.ActionRequest{Action: admin.Action(mux.Vars(r)["action"]), Base: h.base(r)}
	if r.ContentLength != 0 {
		body, err := readDefinition(w, r)
		if err != nil {
			return err
		}
		// One that is mistyped must not approve whatever is there.
		for field := range body {
			if order.Digest = body.Text(field); field != "digest" || order.Digest == "" {
				return &config.FieldError{Field: field, Message: `the body of an action can only be {"digest": "…"}, for approve`}
			}
		}
	}
	upstream, err := h.Admin.Act(r.Context(), mux.Vars(r)["name"], order)
	return respond(w, http.StatusOK, upstream, err)
}

func (h *handler) putToken(w http.ResponseWriter, r *http.Request) error {
	body, err := readDefinition(w, r)
	if err != nil {
		return err
	}
	issued, err := issuedOf(body)
	if err != nil {
		return err
	}
	upstream, err := h.Admin.PutToken(r.Context(), mux.Vars(r)["name"], issued, body.Text("client_id"))
	return respond(w, http.StatusOK, upstream, err)
}

func (h *handler) getLogin(w http.ResponseWriter, r *http.Request) error {
	progress, err := h.Admin.LoginProgress(r.Context(), oauth.FlowID(mux.Vars(r)["flow_id"]))
	return respond(w, http.StatusOK, progress, err)
}

func (h *handler) reseal(w http.ResponseWriter, r *http.Request) error {
	done, err := h.Admin.Reseal(r.Context())
	return respond(w, http.StatusOK, done, err)
}

func (h *handler) traffic(w http.ResponseWriter, r *http.Request) error {
	minutes, err := h.Admin.Traffic(r.Context())
	return respond(w, http.StatusOK, struct {
		Minutes []traffic.Point `json:"minutes"`
	}{minutes}, err)
}

func (h *handler) export(w http.ResponseWriter, r *http.Request) error {
	backup, err := h.Admin.Export(r.Context())
	return respond(w, http.StatusOK, backup, err)
}

func (h *handler) restore(w http.ResponseWriter, r *http.Request) error {
	p := readParameters(r, "overwrite")
	overwrite := p.oneOf("overwrite", "false", "true") == "true"
	raw, err := readBody(http.NewResponseController(w), r)
	if err = cmp.Or(p.err, err); err != nil {
		return err
	}
	var backup admin.Backup
	if json.Unmarshal(raw, &backup) != nil {
		return &config.FieldError{Field: "body", Message: "the body is not a whole backup from `breakwater export`"}
	}
	restored, err := h.Admin.Restore(r.Context(), backup, overwrite)
	return respond(w, http.StatusOK, restored, err)
}

func (h *handler) listEvents(w http.ResponseWriter, r *http.Request) error {
	query, err := historyQuery(r)
	if err != nil {
		return err
	}
	page, err := h.Admin.Events(r.Context(), query)
	return respond(w, http.StatusOK, page, err)
}

func (h *handler) listErrors(w http.ResponseWriter, r *http.Request) error {
	query, err := historyQuery(r)
	if err != nil {
		return err
	}
	page, err := h.Admin.Errors(r.Context(), mux.Vars(r)["name"], query)
	return respond(w, http.StatusOK, page, err)
}

func historyQuery(r *http.Request) (admin.Query, error) {
	p := readParameters(r, "upstream", "type", "class", "since", "order", "cursor", "limit")
	query := admin.Query{
		Upstream: p.Get("upstream"), Type: state.EventType(p.Get("type")), Class: p.Get("class"),
		Since: p.time("since"), OldestFirst: p.oneOf("order", "newest", "oldest") == "oldest", Cursor: p.Get("cursor"), Limit: p.limit(),
	}
	return query, p.err
}

func (h *handler) listSessions(w http.ResponseWriter, r *http.Request) error {
	p := readParameters(r, "upstream", "caller", "cursor", "limit")
	query := admin.SessionQuery{Upstream: p.Get("upstream"), Caller: session.Caller(p.Get("caller")), Cursor: p.Get("cursor"), Limit: p.limit()}
	if p.err != nil {
		return p.err
	}
	page, err := h.Admin.Sessions(r.Context(), query)
	return respond(w, http.StatusOK, page, err)
}

func (h *handler) endSession(w http.ResponseWriter, r *http.Request) error {
	return respondEmpty(w, h.Admin.EndSession(r.Context(), session.ID(mux.Vars(r)["id"])))
}
