package handler

import (
	"net/http"

	"github.com/gorilla/mux"

	"example.com/breakwater/internal/operator/admin"
)

func (a adminAPI) listToolSets(w http.ResponseWriter, r *http.Request) error {
	sets, err := a.ToolSets.List(r.Context())
	return respond(w, http.StatusOK, admin.ToolSetList{ToolSets: sets}, err)
}

func (a adminAPI) getToolSet(w http.ResponseWriter, r *http.Request) error {
	set, err := a.ToolSets.Get(r.Context(), mux.Vars(r)["name"])
	return respond(w, http.StatusOK, set, err)
}

func (a adminAPI) putToolSet(w http.ResponseWriter, r *http.Request) error {
	definition, err := readDefinition(w, r)
	if err != nil {
		return err
	}
	set, isNew, err := a.ToolSets.Put(r.Context(), mux.Vars(r)["name"], definition)
	if isNew {
		return respond(w, http.StatusCreated, set, err)
	}
	return respond(w, http.StatusOK, set, err)
}

func (a adminAPI) removeToolSet(w http.ResponseWriter, r *http.Request) error {
	return respondEmpty(w, a.ToolSets.Remove(r.Context(), mux.Vars(r)["name"]))
}

func (a adminAPI) previewTools(w http.ResponseWriter, r *http.Request) error {
	p := readParameters(r, "set", "search", "as")
	if p.err != nil {
		return p.err
	}
	view, err := a.Previews.Tools(r.Context(), admin.PreviewQuery{Set: p.Get("set"), Search: p.Get("search"), As: p.Get("as")})
	return respond(w, http.StatusOK, view, err)
}
