package handler

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/people/page"
	"example.com/breakwater/internal/upstream/oauth"
)

const resourcePath = "/.well-known/oauth-protected-resource"

// oauthAPI serves the gateway's OAuth metadata and public keys, and the callback that ends a login to an upstream.
type oauthAPI struct {
	access    *access
	people    People
	upstreams *admin.Upstreams
	audit     *audit.Trail
	responder errorResponder
	log       *slog.Logger
}

// queryOf returns a request's query as the client wrote it, with its question mark. The query is part of a
// resource's name, and clients compare that name with their URL letter by letter (RFC 9728).
func queryOf(r *http.Request) string {
	if r.URL.RawQuery == "" {
		return ""
	}
	return "?" + r.URL.RawQuery
}

// serveResource tells clients where to get a token (RFC 9728). It is the same whether or not the upstream exists.
func (a oauthAPI) serveResource(w http.ResponseWriter, r *http.Request) {
	issuers, scopes := a.access.issuers()
	if issuers == nil {
		http.Error(w, "this gateway takes no OAuth tokens", http.StatusNotFound)
		return
	}
	writeEncoded(w, http.StatusOK, encodeJSON(struct {
		Resource string   `json:"resource"`
		Name     string   `json:"resource_name"`
		Issuers  []string `json:"authorization_servers"`
		Methods  []string `json:"bearer_methods_supported"`
		Scopes   []string `json:"scopes_supported,omitempty"`
	}{a.access.guard.publicURL(r) + strings.TrimPrefix(r.URL.EscapedPath(), resourcePath) + queryOf(r), "Breakwater", issuers, []string{"header"}, scopes}))
}

// serveClient describes the gateway to the issuers of upstreams' tokens.
func (a oauthAPI) serveClient(w http.ResponseWriter, r *http.Request) {
	if a.access.guard.publicURL(r) == "" {
		http.Error(w, oauth.ErrNoAddress.Error(), http.StatusNotFound)
		return
	}
	writeEncoded(w, http.StatusOK, encodeJSON(oauth.Describe(a.access.guard.publicURL(r))))
}

// serveKeys publishes the keys with which upstreams verify the header Breakwater-Identity.
func (a oauthAPI) serveKeys(w http.ResponseWriter, _ *http.Request) {
	writeEncoded(w, http.StatusOK, encodeJSON(a.people.Identities.PublicKeys()))
}

// serveCallback is where an upstream's issuer sends a browser. For an operator's login, the state parameter is the only credential.
func (a oauthAPI) serveCallback(w http.ResponseWriter, r *http.Request) {
	if oauth.IsCallerLogin(r.URL.Query()) {
		page.Serve(a.log, a.people.Account.Callback)(w, r)
		return
	}
	setHeaders(w, map[string]string{"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"})
	u, err := a.upstreams.Callback(r.Context(), r.URL.Query())
	if err != nil {
		status, message := a.responder.statusOf(err)
		writeText(w, status, "Breakwater is not signed in.\n\n"+message)
		return
	}
	a.audit.Record(r.Context(), audit.Entry{Actor: "whoever had the link", Action: audit.LoginFinished, Target: u.Name})
	writeText(w, http.StatusOK, fmt.Sprintf("Breakwater is signed in to %s: %s.\n\n%s", u.Name, u.Health.Summary, cmp.Or(u.Health.Detail, "You can close this page.")))
}
