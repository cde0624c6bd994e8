// Package oauthtest is a strict authorization server, written from the RFCs. It shares no code with the gateway.
package oauthtest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/testing/mcptest"
)

// The client that is registered from the start.
const (
	ClientID     = "preregistered"
	ClientSecret = "secret-of-the-preregistered-client"
)

// Lifetime is how long an access token is valid.
const Lifetime = time.Hour

// Issuer issues refresh tokens that work once, and remembers every secret that it has given out.
type Issuer struct {
	URL string

	tb  testing.TB
	now func() time.Time

	mu      sync.Mutex
	key     *ecdsa.PrivateKey
	keyID   string
	clients map[string]string
	grants  map[string]*grant // by code, access token or refresh token
	secrets []string
	counts  map[string]int
	scripts map[string]http.HandlerFunc
	// overrides is a JSON object whose members replace those of the metadata.
	overrides     string
	limitsClients bool
}

type grant struct {
	kind, client, resource, scope, redirect, challenge string
	// subject is who has approved.
	subject string
	expires time.Time
}

// Start returns a running issuer.
func Start(tb testing.TB, now func() time.Time) *Issuer {
	tb.Helper()
	i := &Issuer{
		tb: tb, now: now, clients: map[string]string{ClientID: ClientSecret}, secrets: []string{ClientSecret},
		grants: map[string]*grant{}, counts: map[string]int{}, scripts: map[string]http.HandlerFunc{},
	}
	i.RotateKey()
	server := httptest.NewServer(i)
	tb.Cleanup(server.Close)
	i.URL = server.URL
	return i
}

// On scripts the answer at a path, such as "/token". A nil script restores the default answer.
func (i *Issuer) On(path string, script http.HandlerFunc) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.scripts[path] = script
}

// Describe replaces members of the issuer's metadata with those of a JSON object.
func (i *Issuer) Describe(overrides string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.overrides = overrides
}

// LimitClients sets whether a registration's answer says that the client has only the scopes that it asked for.
func (i *Issuer) LimitClients(limit bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.limitsClients = limit
}

// Count returns the number of requests for a path or a grant type.
// "rejected" counts the 401s of protected upstreams, and "revoked" the revocations.
func (i *Issuer) Count(what string) int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.counts[what]
}

// Secrets returns every code, token and client secret so far.
func (i *Issuer) Secrets() []string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.secrets)
}

// Revoke invalidates all credentials of these kinds: "access", "refresh", or "client" for dynamically registered clients.
func (i *Issuer) Revoke(kinds ...string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for secret, g := range i.grants {
		if slices.Contains(kinds, g.kind) {
			delete(i.grants, secret)
		}
	}
	if slices.Contains(kinds, "client") {
		i.clients = map[string]string{ClientID: ClientSecret}
	}
}

// RevokeAllOf invalidates the tokens that a person has approved.
func (i *Issuer) RevokeAllOf(subject string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	maps.DeleteFunc(i.grants, func(_ string, g *grant) bool { return g.subject == subject })
}

// RevokeAccessOf is RevokeAllOf for access tokens alone.
func (i *Issuer) RevokeAccessOf(subject string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	maps.DeleteFunc(i.grants, func(_ string, g *grant) bool { return g.subject == subject && g.kind == "access" })
}

// SubjectOf returns who has approved the bearer token in a header, or "" if it is not valid.
func (i *Issuer) SubjectOf(header http.Header) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	if g := i.grants[strings.TrimPrefix(header.Get("Authorization"), "Bearer ")]; g != nil {
		return g.subject
	}
	return ""
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	i.counts[r.URL.Path]++
	script := i.scripts[r.URL.Path]
	i.mu.Unlock()
	if script == nil {
		script = i.Answer
	}
	script(w, r)
}

// Answer gives the default answer, so that a script can fall back on it.
func (i *Issuer) Answer(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	status, body := http.StatusOK, "{}"
	switch r.URL.Path {
	case "/.well-known/openid-configuration":
		body = fmt.Sprintf(`{"issuer":"%[1]s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token","jwks_uri":"%[1]s/keys",`+
			`"registration_endpoint":"%[1]s/register","revocation_endpoint":"%[1]s/revoke","code_challenge_methods_supported":["S256"],`+
			`"token_endpoint_auth_methods_supported":["client_secret_basic"],"authorization_response_iss_parameter_supported":true}`, i.URL)
		for name, value := range gjson.Parse(i.overrides).Map() {
			body, _ = sjson.SetRaw(body, name, value.Raw)
		}
	case "/keys":
		body = i.keySet()
	case "/register":
		request, _ := io.ReadAll(r.Body)
		id, secret := rand.Text(), i.issue(grant{})
		i.clients[id], status = secret, http.StatusCreated
		body = fmt.Sprintf(`{"client_id":%q,"client_secret":%q,"redirect_uris":%s}`, id, secret, gjson.GetBytes(request, "redirect_uris").Raw)
		if i.limitsClients {
			body, _ = sjson.Set(body, "scope", gjson.GetBytes(request, "scope").Str)
		}
	case "/token":
		status, body = i.token(r)
	case "/revoke":
		if id, secret, _ := r.BasicAuth(); secret != "" && i.clients[id] == secret {
			delete(i.grants, r.PostFormValue("token"))
			i.counts["revoked"]++
		}
	default:
		status = http.StatusNotFound
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

func (i *Issuer) issue(g grant) string {
	secret := rand.Text()
	i.grants[secret], i.secrets = &g, append(i.secrets, secret)
	return secret
}

func (i *Issuer) token(r *http.Request) (status int, body string) {
	kind := r.PostFormValue("grant_type")
	i.counts[kind]++
	id, secret, _ := r.BasicAuth()
	if secret == "" || i.clients[id] != secret {
		return http.StatusUnauthorized, `{"error":"invalid_client"}`
	}
	presented := r.PostFormValue("code") + r.PostFormValue("refresh_token")
	g := i.grants[presented]
	delete(i.grants, presented)
	if kind == "client_credentials" {
		return http.StatusOK, i.response(grant{client: id, resource: r.PostFormValue("resource"), scope: r.PostFormValue("scope")}, false)
	}
	if g != nil && g.redeemedBy(r, id) {
		return http.StatusOK, i.response(*g, true)
	}
	return http.StatusBadRequest, fmt.Sprintf(`{"error":"invalid_grant","error_description":"%s is not valid"}`, presented)
}

// redeemedBy reports whether a client's token request may exchange this code or refresh token.
func (g *grant) redeemedBy(r *http.Request, client string) bool {
	if g.client != client || g.resource != r.PostFormValue("resource") {
		return false
	}
	if g.kind == "code" {
		proof := sha256.Sum256([]byte(r.PostFormValue("code_verifier")))
		return g.redirect == r.PostFormValue("redirect_uri") && g.challenge == encode(proof[:])
	}
	return g.kind == "refresh" && r.PostFormValue("grant_type") == "refresh_token"
}

func (i *Issuer) response(g grant, refreshable bool) string {
	g.kind, g.expires = "access", i.now().Add(Lifetime)
	body := fmt.Sprintf(`{"token_type":"Bearer","expires_in":%.0f,"access_token":%q`, Lifetime.Seconds(), i.issue(g))
	if refreshable {
		g.kind = "refresh"
		body += fmt.Sprintf(`,"refresh_token":%q`, i.issue(g))
	}
	return body + "}"
}

// Response returns a token response for the preregistered client, as if another program had obtained it.
func (i *Issuer) Response(resource string, refreshable bool) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.response(grant{client: ClientID, resource: resource}, refreshable)
}

// Approve acts as a person who opens an authorization URL and approves. It returns the URL that their browser is redirected to.
func (i *Issuer) Approve(address string) string {
	i.tb.Helper()
	return i.ApproveAs("operator", address)
}

// ApproveAs is Approve for a person with the given subject.
func (i *Issuer) ApproveAs(subject, address string) string {
	i.tb.Helper()
	rest, isOurs := strings.CutPrefix(address, i.URL+"/authorize?")
	require.True(i.tb, isOurs, address)
	q, err := url.ParseQuery(rest)
	require.NoError(i.tb, err)
	require.Equal(i.tb, "code S256", q.Get("response_type")+" "+q.Get("code_challenge_method"))
	i.mu.Lock()
	defer i.mu.Unlock()
	require.Contains(i.tb, i.clients, q.Get("client_id"))
	code := i.issue(grant{
		kind: "code", client: q.Get("client_id"), resource: q.Get("resource"), scope: q.Get("scope"),
		redirect: q.Get("redirect_uri"), challenge: q.Get("code_challenge"), subject: subject,
	})
	return q.Get("redirect_uri") + "?" + url.Values{"code": {code}, "state": {q.Get("state")}, "iss": {i.URL}}.Encode()
}

// Protect makes an upstream accept only this issuer's tokens. A call of a tool named "scope:X" also needs the scope X.
func (i *Issuer) Protect(upstream *mcptest.Server) {
	metadata := strings.TrimSuffix(upstream.URL, "/mcp") + "/metadata"
	upstream.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		i.mu.Lock()
		defer i.mu.Unlock()
		g := i.grants[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
		scope, scoped := strings.CutPrefix(gjson.GetBytes(body, "params.name").Str, "scope:")
		switch {
		case r.URL.Path == "/metadata":
			_, _ = fmt.Fprintf(w, `{"resource":%q,"authorization_servers":[%q],"scopes_supported":["basic"]}`, upstream.URL, i.URL)
		case g == nil || g.kind != "access" || g.resource != upstream.URL || i.now().After(g.expires):
			i.counts["rejected"]++
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer error="invalid_token", resource_metadata=%q`, metadata))
			w.WriteHeader(http.StatusUnauthorized)
		case scoped && !slices.Contains(strings.Fields(g.scope), scope):
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer error="insufficient_scope", scope=%q`, scope))
			w.WriteHeader(http.StatusForbidden)
		default:
			return false
		}
		return true
	})
}
