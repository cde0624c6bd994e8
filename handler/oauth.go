package handler

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/upstream/oauth"
)

const resourcePath = "/.well-known/oauth-protected-resource"

// refuseCaller answers a request whose credential is missing or not valid, and says where to get one.
func (h *handler) refuseCaller(w http.ResponseWriter, r *http.Request, err error) {
	status, message := h.statusOf(err)
	setHeaders(w, headersFor(status, err))
	if status == http.StatusUnauthorized {
		challenge := []string{`realm="breakwater"`}
		if !errors.Is(err, caller.ErrNoCredential) {
			challenge = append(challenge, `error="invalid_token"`)
		}
		if jwt := h.Callers.JWT(); jwt.Issuer != "" {
			challenge = append(challenge, fmt.Sprintf("resource_metadata=%q", h.guard.publicURL(r)+resourcePath+r.URL.EscapedPath()+queryOf(r)))
			if len(jwt.Scopes) > 0 {
				challenge = append(challenge, fmt.Sprintf("scope=%q", strings.Join(jwt.Scopes, " ")))
			}
		}
		w.Header().Set("WWW-Authenticate", "Bearer "+strings.Join(challenge, ", "))
	}
	h.Log.Info("a caller was refused", "upstream", fmt.Sprintf("%.80s", routeOf(r.URL).Upstream), "because", message)
	http.Error(w, message, status)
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
	jwt, below := h.Callers.JWT(), strings.TrimPrefix(r.URL.EscapedPath(), resourcePath)
	if jwt.Issuer == "" {
		http.Error(w, "this gateway takes no OAuth tokens", http.StatusNotFound)
		return
	}
	writeEncoded(w, http.StatusOK, encodeJSON(struct {
		Resource string   `json:"resource"`
		Name     string   `json:"resource_name"`
		Issuers  []string `json:"authorization_servers"`
		Methods  []string `json:"bearer_methods_supported"`
		Scopes   []string `json:"scopes_supported,omitempty"`
	}{h.guard.publicURL(r) + below + queryOf(r), "Breakwater", []string{jwt.Issuer}, []string{"header"}, jwt.Scopes}))
}

// serveClient describes the gateway to the issuers of upstreams' tokens.
func (h *handler) serveClient(w http.ResponseWriter, r *http.Request) {
	if h.guard.publicURL(r) == "" {
		http.Error(w, oauth.ErrNoAddress.Error(), http.StatusNotFound)
		return
	}
	writeEncoded(w, http.StatusOK, encodeJSON(oauth.Describe(h.guard.publicURL(r))))
}

// serveCallback is where an issuer sends the operator's browser. Its state parameter is its only credential.
func (h *handler) serveCallback(w http.ResponseWriter, r *http.Request) {
	setHeaders(w, map[string]string{"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"})
	u, err := h.Admin.Callback(r.Context(), r.URL.Query())
	if err != nil {
		status, message := h.statusOf(err)
		writeText(w, status, "Breakwater is not signed in.\n\n"+message)
		return
	}
	writeText(w, http.StatusOK, fmt.Sprintf("Breakwater is signed in to %s: %s.\n\n%s", u.Name, u.Health.Summary, cmp.Or(u.Health.Detail, "You can close this page.")))
}
