package acceptance

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLoginUsesDefaultEndpointsOnlyOfAnUpstreamThatRefuses(t *testing.T) {
	f := prepareOAuthFleet(t).start()
	require.False(t, f.operator().OK("POST /admin/upstreams/docs/login").Get("url").Exists())

	f.upstream.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/register" {
			f.issuer.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return true
	})
	address := f.operator().OK("POST /admin/upstreams/docs/login").Get("url").Str
	require.Contains(t, address, strings.TrimSuffix(f.upstream.URL, "/mcp")+"/authorize?")

	f.issuer.On("/register", http.NotFound)
	f.adminAction("reregister").Refused(http.StatusBadGateway, "oauth.issuer")
}

func TestTokenParamsOfAnAddedUpstreamAreNeverShown(t *testing.T) {
	f := newProtectedFleet(t)
	f.issuer.On("/token", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusForbidden)
		_, _ = w.Write([]byte(`{"error":"access_denied","error_description":"` + r.PostFormValue("assertion") + ` is wrong"}`))
	})
	f.operator().OK("POST /admin/upstreams", `{"name":"wiki","url":"`+f.upstream.URL+`","startup_mode":"active",`+
		`"oauth":{"grant":"client_credentials","client_id":"a","client_secret":"hush-b","token_params":{"assertion":"hush-assertion"}}}`)
	f.operator().OK("PUT /admin/upstreams/wiki", f.operator().OK("GET /admin/upstreams/wiki").Get("config").Raw)
	f.operator().Do("POST /admin/upstreams/wiki/login").Refused(http.StatusBadGateway, "[redacted] is wrong")
	f.tick(0)
	f.readOperatorViews()
}
