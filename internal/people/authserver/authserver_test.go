package authserver

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/people/oauthclient"
	"example.com/breakwater/internal/testing/peopletest"
)

const issuer = "https://gateway.example/live"

func TestResourceIsReadAsPeopleTypeIt(t *testing.T) {
	s := &Server{Issuer: issuer}
	for param, want := range map[string]caller.Resource{
		issuer: "/mcp", issuer + "/": "/mcp", issuer + "/mcp/?upstreams=a,b": "/mcp", "HTTPS://Gateway.Example:443/live/mcp/docs/": "/mcp/docs",
		"https://gateway.example/mcp": "", "https://gateway.example/liver/mcp": "", "http://gateway.example/live/mcp": "", "https://gateway.example.evil.example/live/mcp": "",
		issuer + "/admin": "", issuer + "/mcp#x": "", issuer + "/mcpx": "", issuer + "/mcp/" + strings.Repeat("x", 200): "", "gateway": "",
	} {
		got, err := s.resourceOf(param, "bwc_any")
		require.Equal(t, want, got, param)
		require.Equal(t, want == "", err != nil, param)
	}
	got, err := s.resourceOf(issuer+"/admin", oauthclient.CLI)
	require.NoError(t, err)
	require.Equal(t, caller.AdminAndMCP, got)
}

func TestRequestsThatNeedNoGrant(t *testing.T) {
	routes := (&Server{Issuer: issuer, Callers: peopletest.New(t).Callers}).Routes()
	for _, c := range []struct {
		route, body string
		status      int
		path, want  string
	}{
		{"GET " + MetadataPath + "/live", "", 200, "token_endpoint", issuer + "/oauth/token"},
		{"POST " + RegisterPath, `{"redirect_uris":["https://a/cb"],"token_endpoint_auth_method":"client_secret_post"}`, 201, "token_endpoint_auth_method", "none"},
		{"POST " + RegisterPath, `{"redirect_uris":["http://a/\"é"]}`, 400, "[error,error_description]", `["invalid_redirect_uri","the redirect URI 'http://a/?'?' is not an absolute URL in ASCII"]`},
		{"POST " + RegisterPath, `{"redirect_uris":"https://a/cb"}`, 400, "error", "invalid_client_metadata"},
		{"POST " + RegisterPath, `{"x":"` + strings.Repeat("x", 32<<10) + `","redirect_uris":["https://a/cb"]}`, 400, "error", "invalid_client_metadata"},
		{"POST " + TokenPath, "", 400, "error", "invalid_request"},
		{"POST " + TokenPath, "grant_type=refresh_token", 400, "error_description", "client_id is required"},
		{"POST " + TokenPath, "code=a&code=b", 400, "error_description", "'code' is given more than once"},
		{"POST " + RevokePath, "x=1", 400, "error_description", "token is required"},
	} {
		method, path, _ := strings.Cut(c.route, " ")
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(c.body))
		r.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
		routes[c.route](w, r)
		require.Equal(t, c.status, w.Code, w.Body.String())
		require.Equal(t, c.want, gjson.Get(w.Body.String(), c.path).String())
	}
}
