package acceptance

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/testing/redistest"
)

func TestLocalGatewayServesOnlyLocalPages(t *testing.T) {
	f := newFleet(t)
	for _, origin := range []string{"https://evil.example", "null", "http://localhost.evil.example", "http://127.0.0.1.evil.example:80"} {
		f.client.With("Origin", origin).Call("write").Refused(http.StatusForbidden, "BREAKWATER_ALLOWED_ORIGINS")
	}
	rebound := f.client.With("Host", "evil.example:8080")
	rebound.Call("write").Refused(http.StatusForbidden, "BREAKWATER_ALLOWED_HOSTS")
	require.Empty(t, f.upstream.All())

	f.client.With("Origin", "http://localhost:6274", "Host", "[::1]:8080").Call("write").Result()
	for _, probe := range []string{"/healthz", "/readyz"} {
		require.Equal(t, http.StatusOK, rebound.At(f.a.base+probe).Do(http.MethodGet, "").Status)
	}
}

func TestExposedGatewayChecksOriginAndHost(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	f.settings.PublicURL = &url.URL{Scheme: "https", Host: "mcp.example.com"}
	_, err := app.New(t.Context(), f.options())
	require.ErrorContains(t, err, "BREAKWATER_ALLOW_ANONYMOUS")

	f.settings.AllowAnonymous, f.settings.AllowedOrigins = true, []string{"https://app.example.com"}
	f.start()
	f.client.With("Host", "anything.example", "Origin", "https://mcp.example.com").Call("write").Result()
	f.client.With("Origin", "http://localhost:3000").Call("write").Refused(http.StatusForbidden, "origin")

	page := f.client.With("Origin", "https://app.example.com")
	preflight := page.With("Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "mcp-method").Do(http.MethodOptions, "")
	require.Equal(t, http.StatusNoContent, preflight.Status)
	require.Equal(t, "mcp-method", preflight.Header.Get("Access-Control-Allow-Headers"))
	header := page.Call("write").Header
	require.Equal(t, "https://app.example.com", header.Get("Access-Control-Allow-Origin"))
	require.Contains(t, header.Get("Access-Control-Expose-Headers"), "Mcp-Session-Id")

	f.settings.AllowedHosts = []string{"internal.example"}
	strict := f.client.At(f.newInstance().url)
	strict.With("Host", "Internal.Example:443").Call("write").Result()
	strict.With("Host", "mcp.example.com").Call("write").Result()
	strict.With("Host", "anything.example").Call("write").Refused(http.StatusForbidden, "host")
}
