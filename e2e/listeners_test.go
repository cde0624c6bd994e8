package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestCertificateIsReplacedWithoutARestart(t *testing.T) {
	t.Parallel()
	dir, first, second := t.TempDir(), nettest.NewCertificate(t), nettest.NewCertificate(t)
	write := func(name, text string) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	gateway := serve(t, redistest.Start(t), "mcpServers: {}", "BREAKWATER_TLS_CERT="+write("cert", first.Cert), "BREAKWATER_TLS_KEY="+write("key", first.Key))
	shows := func(c nettest.Certificate) bool {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, gateway.base+"/readyz", nil)
		require.NoError(t, err)
		response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: c.Pool}, DisableKeepAlives: true}).RoundTrip(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	require.True(t, strings.HasPrefix(gateway.base, "https://"))
	require.True(t, shows(first))

	write("cert", second.Cert)
	gateway.Signal(syscall.SIGHUP)
	gateway.Await("the last good certificate stays in use")
	require.True(t, shows(first))

	write("key", second.Key)
	gateway.Signal(syscall.SIGHUP)
	testkit.Until(t, "the new certificate is shown", func() bool { return shows(second) })
	require.False(t, shows(first))
	gateway.Signal(syscall.SIGTERM)
	require.Zero(t, gateway.Wait())
	require.NotContains(t, gateway.Output.String(), "handshake error")
}

func TestAdminRoutesMoveToTheirOwnListener(t *testing.T) {
	t.Parallel()
	gateway := serve(t, redistest.Start(t), docsAt(mcptest.NewServer(t).URL), "BREAKWATER_ADMIN_ADDR=127.0.0.1:0", "BREAKWATER_ADMIN_TOKEN=token")
	admin := gateway.Await(`"admin_url":"([^"]+)"`)
	for _, path := range []string{"/admin/upstreams", "/metrics", "/ui"} {
		require.Equal(t, http.StatusNotFound, get(t, gateway.base+path, "Authorization", "Bearer token").Status, path)
		require.Equal(t, http.StatusOK, get(t, admin+path, "Authorization", "Bearer token").Status, path)
	}
	for _, path := range []string{"//admin/upstreams", "/./admin/upstreams", "/%61dmin/upstreams", "/health/../metrics"} {
		require.NotEqual(t, http.StatusOK, get(t, gateway.base+path, "Authorization", "Bearer token").Status, path)
	}
	require.Equal(t, http.StatusUnauthorized, get(t, admin+"/admin/upstreams").Status)
	require.Equal(t, http.StatusOK, get(t, gateway.base+"/readyz").Status)
	mcptest.NewClient(t, gateway.base+"/mcp/docs").Call("write").Result()
}

func TestOnlyATrustedProxyIsBelievedAboutTheAddress(t *testing.T) {
	t.Parallel()
	for proxies, want := range map[string]string{"": "127.0.0.1", "127.0.0.1": "10.0.0.7", "127.0.0.1, 10.0.0.0/8": "203.0.113.9"} {
		gateway := serve(t, redistest.Start(t), docsAt(mcptest.NewServer(t).URL), "BREAKWATER_TRUSTED_PROXIES="+proxies)
		operator := apitest.NewOperator(t, gateway.base).With("X-Forwarded-For", "192.0.2.1, 203.0.113.9, 10.0.0.7")
		operator.OK("POST /admin/upstreams/docs/disable")
		require.Contains(t, operator.OK("GET /admin/audit").Body, fmt.Sprintf(`"address":%q`, want))
	}
}

func TestWrongCredentialsAreSlowedDown(t *testing.T) {
	t.Parallel()
	const key = "the-right-key-of-this-test"
	config := fmt.Sprintf("callers: {ci: {key: %s}}\nmcpServers: {docs: {url: %q}}", key, mcptest.NewServer(t).URL)
	gateway := serve(t, redistest.Start(t), config, "BREAKWATER_TRUSTED_PROXIES=127.0.0.1")
	from := func(address, key string) *mcptest.Reply {
		return mcptest.NewClient(t, gateway.base+"/mcp/docs").With("X-Forwarded-For", address, "Authorization", "Bearer "+key).Call("write")
	}
	from("192.0.2.1", key).Result()
	answers := map[int]int{}
	for i := range 60 {
		answers[from("192.0.2.1", fmt.Sprint("guess-", i)).Status]++
	}
	require.GreaterOrEqual(t, answers[http.StatusUnauthorized], 20)
	require.Positive(t, answers[http.StatusTooManyRequests])
	require.Len(t, answers, 2)
	gateway.Await(`held back.*"address":"192.0.2.1"`)

	from("192.0.2.1", key).Result()
	require.Equal(t, http.StatusUnauthorized, from("192.0.2.2", "guess").Status, "another address is not held back")
}
