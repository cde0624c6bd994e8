package handler

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gorilla/mux"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/operator/audit"
)

// withAddress has the audit entries of a request name the address that it comes from.
func withAddress(r *http.Request, trustedProxies []netip.Prefix) *http.Request {
	address, _ := clientAddress(r, trustedProxies).MarshalText() // it is empty for an address that is not valid
	return r.WithContext(audit.WithOrigin(r.Context(), audit.Origin{Address: string(address)}))
}

// auditor records operators' changes in the audit trail.
type auditor struct {
	trail  *audit.Trail
	access *access
}

// audited returns an operation that is recorded in the audit trail. {action} in the action's name is the path's variable.
// A request that is refused has changed nothing, and is not recorded.
func (a auditor) audited(action audit.Action, serve operation) operation {
	return func(w http.ResponseWriter, r *http.Request) error {
		origin, vars := audit.OriginOf(r.Context()), mux.Vars(r)
		who, _ := a.access.operatorOf(r) // on a gateway that is not exposed, there may be none
		origin.Actor, origin.Email = string(cmp.Or(who.Name, session.Anonymous)), who.Email
		entry := &audit.Entry{
			Action: audit.Action(strings.Replace(string(action), "{action}", vars["action"], 1)),
			Target: cmp.Or(vars["name"], session.ID(vars["id"]).Short()),
		}
		query, malformed := url.ParseQuery(r.URL.RawQuery)
		origin.Reason = query.Get("reason")
		if utf8.RuneCountInString(origin.Reason) > audit.MaxTextLength {
			return &config.FieldError{Field: "reason", Message: fmt.Sprintf("reason: it is longer than %d characters", audit.MaxTextLength)}
		}
		r = r.Clone(context.WithValue(audit.WithOrigin(r.Context(), origin), entryKey{}, entry))
		query.Del("reason")
		if malformed == nil {
			r.URL.RawQuery = query.Encode()
		}
		for _, name := range []string{"caller", "overwrite"} {
			if query.Has(name) {
				addDetail(entry, name+": "+query.Get(name))
			}
		}

		err := serve(auditWriter{w, func() { a.trail.Record(r.Context(), *entry) }}, r)
		if status, _ := knownStatusOf(err); err != nil && status >= http.StatusInternalServerError {
			entry.Failed = true
			a.trail.Record(r.Context(), *entry)
		}
		return err
	}
}

type entryKey struct{}

func addDetail(e *audit.Entry, text string) { e.Detail = strings.TrimPrefix(e.Detail+"; "+text, "; ") }

// shownKeys are the members of a body whose values hold no secret.
var shownKeys = []string{"digest", "startup_mode", "pin_tools", "credentials", "tools", "read_only", "search", "include_tools", "exclude_tools"}

// auditBody adds to a request's audit entry which keys its body sets.
func auditBody(r *http.Request, body config.Definition) {
	entry, isAudited := r.Context().Value(entryKey{}).(*audit.Entry)
	if !isAudited {
		return
	}
	entry.Target = cmp.Or(entry.Target, body.Text("name"))
	for _, key := range slices.Sorted(maps.Keys(body)) {
		address, err := url.Parse(body.Text(key))
		switch {
		case slices.Contains(shownKeys, key):
			addDetail(entry, key+": "+string(body[key]))
		case (key == "url" || key == "proxy") && err == nil && address.Host != "":
			addDetail(entry, key+": "+config.OriginOf(address)) // the rest may hold a secret
		case key != "name":
			addDetail(entry, key)
		}
	}
}

// auditWriter records the entry before the answer begins, so that whoever has the answer finds the entry.
type auditWriter struct {
	http.ResponseWriter
	record func()
}

func (w auditWriter) WriteHeader(status int) {
	w.record()
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap is for http.ResponseController.
func (w auditWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
