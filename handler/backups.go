package handler

import (
	"cmp"
	"encoding/json"
	"net/http"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/admin"
)

// backupsAPI serves /admin/backup and /admin/reseal.
type backupsAPI struct{ backups *admin.Backups }

func (a backupsAPI) reseal(w http.ResponseWriter, r *http.Request) error {
	done, err := a.backups.Reseal(r.Context())
	return respond(w, http.StatusOK, done, err)
}

func (a backupsAPI) export(w http.ResponseWriter, r *http.Request) error {
	backup, err := a.backups.Export(r.Context())
	return respond(w, http.StatusOK, backup, err)
}

func (a backupsAPI) restore(w http.ResponseWriter, r *http.Request) error {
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
	restored, err := a.backups.Restore(r.Context(), backup, overwrite)
	return respond(w, http.StatusOK, restored, err)
}
