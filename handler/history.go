package handler

import (
	"bytes"
	"net/http"

	"github.com/gorilla/mux"

	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/operator/callhistory"
	"example.com/breakwater/internal/operator/export"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/state"
)

// historyAPI serves what has happened: traffic, events, errors, calls and the audit trail.
type historyAPI struct {
	history *admin.History
	calls   *callhistory.Reader
	access  *access
}

func (a historyAPI) traffic(w http.ResponseWriter, r *http.Request) error {
	report, err := a.history.Traffic(r.Context(), mux.Vars(r)["name"])
	return respond(w, http.StatusOK, report, err)
}

func (a historyAPI) listEvents(w http.ResponseWriter, r *http.Request) error {
	query, err := eventQuery(r)
	if err != nil {
		return err
	}
	page, err := a.history.Events(r.Context(), query)
	return respond(w, http.StatusOK, page, err)
}

func (a historyAPI) listErrors(w http.ResponseWriter, r *http.Request) error {
	query, err := eventQuery(r)
	if err != nil {
		return err
	}
	page, err := a.history.Errors(r.Context(), mux.Vars(r)["name"], query)
	return respond(w, http.StatusOK, page, err)
}

func eventQuery(r *http.Request) (admin.Query, error) {
	p := readParameters(r, "upstream", "type", "class", "since", "order", "cursor", "limit")
	query := admin.Query{Upstream: p.Get("upstream"), Type: state.EventType(p.Get("type")), Class: p.Get("class"), Paging: p.paging()}
	return query, p.err
}

func (p *parameters) paging() admin.Paging {
	return admin.Paging{Since: p.time("since"), OldestFirst: p.oneOf("order", "newest", "oldest") == "oldest", Cursor: p.Get("cursor"), Limit: p.limit()}
}

// format returns "" for a page in JSON.
func (p *parameters) format() export.Format {
	if format := p.oneOf("format", "json", string(export.CSV), string(export.JSONLines)); format != "json" {
		return export.Format(format)
	}
	return ""
}

func (a historyAPI) listCalls(w http.ResponseWriter, r *http.Request) error {
	p := readParameters(r, "upstream", "caller", "tool", "session", "outcome", "since", "order", "cursor", "limit", "format")
	paging, format := p.paging(), p.format()
	if p.err != nil {
		return p.err
	}
	filter := callhistory.Filter{
		Upstream: p.Get("upstream"), Caller: p.Get("caller"), Tool: p.Get("tool"), Session: p.Get("session"), Outcome: call.Outcome(p.Get("outcome")), Since: paging.Since,
	}
	page, err := a.calls.Page(r.Context(), callhistory.Query{Filter: filter, Cursor: paging.Cursor, OldestFirst: paging.OldestFirst, Limit: paging.Limit})
	if a.access.authorize(r, administer) != nil {
		page = page.WithoutTexts()
	}
	if err != nil || format == "" {
		return respond(w, http.StatusOK, page, err)
	}
	return respondAs(w, format, page.Calls, page.Next)
}

func (a historyAPI) listAudit(w http.ResponseWriter, r *http.Request) error {
	p := readParameters(r, "actor", "action", "target", "since", "order", "cursor", "limit", "format")
	query, format := admin.AuditQuery{Actor: p.Get("actor"), Action: p.Get("action"), Target: p.Get("target"), Paging: p.paging()}, p.format()
	if p.err != nil {
		return p.err
	}
	page, err := a.history.Audit(r.Context(), query)
	if err != nil || format == "" {
		return respond(w, http.StatusOK, page, err)
	}
	return respondAs(w, format, page.Entries, page.Next)
}

// respondAs answers with the records of a page alone, and with its cursor in a header.
func respondAs[T any](w http.ResponseWriter, format export.Format, records []T, next string) error {
	var body bytes.Buffer
	if err := (&export.Writer[T]{Out: &body, Format: format}).Write(records); err != nil {
		return err
	}
	if next != "" {
		w.Header().Set("Breakwater-Next", next)
	}
	writeBody(w, http.StatusOK, format.ContentType(), body.Bytes())
	return nil
}
