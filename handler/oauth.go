package handler

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/people/page"
	"example.com/breakwater/internal/upstream/oauth"
)

const resourcePath = "/.well-known/oauth-protected-resource"

// refuseCaller answers a request whose credential is missing or not valid, and says where to get one.
func (h *handler) refuseCaller(w http.ResponseWriter, r *http.Request, err error) {
	status, message := h.statusOf(err)
	setHeaders(w, headersFor(status, err))
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", h.challenge(r, err))
	}
	h.Log.Info("a caller was refused", "upstream", fmt.Sprintf("%.80s", routeOf(r.URL).Upstream), "because", message)
	http.Error(w, message, status)
}

// challenge returns the WWW-Authenticate header for a refused credential.
func (h *handler) challenge(r *http.Request, err error) string {
	challenge := []string{`realm="breakwater"`}
	if !errors.Is(err, caller.ErrNoCredential) {
		challenge = append(challenge, `error="invalid_token"`)
	}
	if issuers, scopes := h.issuers(); issuers != nil {
		challenge = append(challenge, fmt.Sprintf("resource_metadata=%q", h.guard.publicURL(r)+resourcePath+r.URL.EscapedPath()+queryOf(r)))
		if len(scopes) > 0 {
			challenge = append(challenge, fmt.Sprintf("scope=%q", strings.Join(scopes, " ")))
		}
	}
	return "Bearer " + strings.Join(challenge, ", ")
}

// issuers returns where clients can get a token, and the scopes to ask for. Clients take the first issuer.
func (h *handler) issuers() (issuers, scopes []string) {
	access := h.Callers.Access()
	if access.SSO.Issuer != "" || access.SSOUnusable {
		issuers = append(issuers, h.Callers.PublicURL)
	}
	if access.JWT.Issuer != "" {
		issuers = append(issuers, access.JWT.Issuer)
	}
	return issuers, access.JWT.Scopes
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
func (h *handler) serveResource(w http.ResponseWriter, r *http.Request) {
	issuers, scopes := h.issuers()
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
	}{h.guard.publicURL(r) + strings.TrimPrefix(r.URL.EscapedPath(), resourcePath) + queryOf(r), "Breakwater", issuers, []string{"header"}, scopes}))
}

// serveClient describes the gateway to the issuers of upstreams' tokens.
func (h *handler) serveClient(w http.ResponseWriter, r *http.Request) {
	if h.guard.publicURL(r) == "" {
		http.Error(w, oauth.ErrNoAddress.Error(), http.StatusNotFound)
		return
	}
	writeEncoded(w, http.StatusOK, encodeJSON(oauth.Describe(h.guard.publicURL(r))))
}

// serveKeys publishes the keys with which upstreams verify the header Breakwater-Identity.
func (h *handler) serveKeys(w http.ResponseWriter, _ *http.Request) {
	writeEncoded(w, http.StatusOK, encodeJSON(h.People.Identities.PublicKeys()))
}

// serveCallback is where an upstream's issuer sends a browser. For the operator's, the state parameter is the only credential.
func (h *handler) serveCallback(w http.ResponseWriter, r *http.Request) {
	if oauth.IsCallerLogin(r.URL.Query()) {
		page.Serve(h.Log, h.People.Account.Callback)(w, r)
		return
	}
	setHeaders(w, map[string]string{"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"})
	u, err := h.Admin.Upstreams.Callback(r.Context(), r.URL.Query())
	if err != nil {
		status, message := h.statusOf(err)
		writeText(w, status, "Breakwater is not signed in.\n\n"+message)
		return
	}
	h.Audit.Record(r.Context(), audit.Entry{Actor: "whoever had the link", Action: audit.LoginFinished, Target: u.Name})
	writeText(w, http.StatusOK, fmt.Sprintf("Breakwater is signed in to %s: %s.\n\n%s", u.Name, u.Health.Summary, cmp.Or(u.Health.Detail, "You can close this page.")))
}
