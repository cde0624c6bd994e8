// Package authserver makes the gateway the OAuth authorization server of its own MCP routes.
//
// A client sends the person to /oauth/authorize. The gateway asks for consent, and then sends the browser to the company's
// provider. When the browser comes back, the gateway begins a grant and sends it on to the client with a code. Until then
// nothing is stored: the request travels sealed in the form and in a cookie, so any instance can take the next step.
package authserver

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/people/browser"
	"example.com/breakwater/internal/people/grant"
	"example.com/breakwater/internal/people/oauthclient"
	"example.com/breakwater/internal/people/page"
	"example.com/breakwater/internal/people/sso"
)

// The server's routes.
const (
	MetadataPath  = "/.well-known/oauth-authorization-server"
	AuthorizePath = "/oauth/authorize"
	TokenPath     = "/oauth/token" //nolint:gosec // a path
	RegisterPath  = "/oauth/register"
	RevokePath    = "/oauth/revoke"
	// SignInPath signs a browser in to the gateway's own pages. Its parameter next is the page to come back to.
	SignInPath = "/oauth/sso/start"
)

// Server serves the routes.
type Server struct {
	// Issuer is the gateway's public URL.
	Issuer    string
	Callers   *caller.Directory
	Provider  *sso.Provider
	Grants    *grant.Service
	Documents *oauthclient.Documents
	Browsers  *browser.Sessions
	// Index stores the email of everyone who signs in.
	Index callerdata.Store
	Log   *slog.Logger
}

// Routes returns the handlers by their patterns, such as "GET /oauth/authorize". They answer 404 while the config has no sso.
func (s *Server) Routes() map[string]http.HandlerFunc {
	routes := map[string]http.HandlerFunc{
		"GET " + MetadataPath:     s.serveMetadata,
		"GET " + AuthorizePath:    page.Serve(s.Log, s.askForConsent),
		"POST " + AuthorizePath:   page.Serve(s.Log, s.takeConsent),
		"GET " + SignInPath:       page.Serve(s.Log, s.signInToPages),
		"GET " + sso.CallbackPath: page.Serve(s.Log, s.returnFromProvider),
		"POST " + TokenPath:       s.serveJSON(s.token),
		"POST " + RegisterPath:    s.serveJSON(s.register),
		"POST " + RevokePath:      s.serveJSON(s.revoke),
	}
	if issuer, err := url.Parse(s.Issuer); err == nil {
		routes["GET "+MetadataPath+issuer.Path] = s.serveMetadata // where RFC 8414 puts it for an issuer with a path
	}
	for pattern, serve := range routes {
		routes[pattern] = func(w http.ResponseWriter, r *http.Request) {
			switch access := s.Callers.Access(); {
			case access.SSOUnusable:
				http.Error(w, caller.ErrSSOUnusable.Error(), http.StatusServiceUnavailable)
			case access.SSO.Issuer == "":
				http.Error(w, "this gateway has no sso in its config", http.StatusNotFound)
			default:
				serve(w, r)
			}
		}
	}
	return routes
}

// metadata is the document of RFC 8414.
type metadata struct {
	Issuer            string   `json:"issuer"`
	Authorization     string   `json:"authorization_endpoint"`
	Token             string   `json:"token_endpoint"`
	Registration      string   `json:"registration_endpoint"`
	Revocation        string   `json:"revocation_endpoint"`
	ResponseTypes     []string `json:"response_types_supported"`
	ResponseModes     []string `json:"response_modes_supported"`
	GrantTypes        []string `json:"grant_types_supported"`
	ChallengeMethods  []string `json:"code_challenge_methods_supported"`
	TokenAuth         []string `json:"token_endpoint_auth_methods_supported"`
	RevocationAuth    []string `json:"revocation_endpoint_auth_methods_supported"`
	SendsIssuer       bool     `json:"authorization_response_iss_parameter_supported"`
	MetadataDocuments bool     `json:"client_id_metadata_document_supported"`
}

const (
	codeGrant    = "authorization_code"
	refreshGrant = "refresh_token"
	noClientAuth = "none"
)

func (s *Server) serveMetadata(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, metadata{
		Issuer: s.Issuer, Authorization: s.Issuer + AuthorizePath, Token: s.Issuer + TokenPath,
		Registration: s.Issuer + RegisterPath, Revocation: s.Issuer + RevokePath,
		ResponseTypes: []string{"code"}, ResponseModes: []string{"query"}, GrantTypes: []string{codeGrant, refreshGrant},
		ChallengeMethods: []string{"S256"}, TokenAuth: []string{noClientAuth}, RevocationAuth: []string{noClientAuth},
		SendsIssuer: true, MetadataDocuments: true,
	})
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) //nolint:errchkjson // plain structs. An error means that the client has disconnected
}
