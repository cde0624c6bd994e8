package handler

import (
	"net/http"

	"github.com/gorilla/mux"

	"example.com/breakwater/internal/operator/admin"
)

// toolSetsAPI serves /admin/toolsets and /admin/tools.
type toolSetsAPI struct {
	sets     *admin.ToolSets
	previews *admin.Previews
}

func (a toolSetsAPI) listToolSets(w http.ResponseWriter, r *http.Request) error {
	sets, err := a.sets.List(r.Context())
	return respond(w, http.StatusOK, admin.ToolSetList{ToolSets: sets}, err)
}

func (a toolSetsAPI) getToolSet(w http.ResponseWriter, r *http.Request) error {
	set, err := a.sets.Get(r.Context(), mux.Vars(r)["name"])
	return respond(w, http.StatusOK, set, err)
}

func (a toolSetsAPI) putToolSet(w http.ResponseWriter, r *http.Request) error {
	definition, err := readDefinition(w, r)
	if err != nil {
		return err
	}
	set, isNew, err := a.sets.Put(r.Context(), mux.Vars(r)["name"], definition)
	if isNew {
		return respond(w, http.StatusCreated, set, err)
	}
	return respond(w, http.StatusOK, set, err)
}

func (a toolSetsAPI) removeToolSet(w http.ResponseWriter, r *http.Request) error {
	return respondEmpty(w, a.sets.Remove(r.Context(), mux.Vars(r)["name"]))
}

func (a toolSetsAPI) previewTools(w http.ResponseWriter, r *http.Request) error {
	p := readParameters(r, "set", "search", "as")
	if p.err != nil {
		return p.err
	}
	view, err := a.previews.Tools(r.Context(), admin.PreviewQuery{Set: p.Get("set"), Search: p.Get("search"), As: p.Get("as")})
	return respond(w, http.StatusOK, view, err)
}
