package acceptance

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
)

func TestPrivateCAAndClientCertificate(t *testing.T) {
	f := newFleet(t)
	server, gateway, stranger := nettest.NewCertificate(t), nettest.NewCertificate(t), nettest.NewCertificate(t)
	f.upstream = mcptest.NewTLSServer(t, &tls.Config{
		Certificates: []tls.Certificate{server.Pair}, ClientCAs: gateway.Pool, ClientAuth: tls.RequireAndVerifyClientCert,
	})
	call := func(keys ...string) *mcptest.Reply {
		f.reconfigure(append(keys, "failure_threshold: 0")...)
		return f.client.Call("write")
	}
	identity := func(c nettest.Certificate) string {
		return fmt.Sprintf("client_cert: %q\n    client_key: %q", c.Cert, c.Key)
	}
	ca := fmt.Sprintf("ca: %q", server.Cert)

	untrusted := call(identity(gateway))
	untrusted.Failed("unreachable", "no")
	require.Contains(t, untrusted.Body, "see the ca setting")
	for _, refused := range []*mcptest.Reply{call(ca), call(ca, identity(stranger))} {
		require.NotEmpty(t, refused.Reason())
	}
	require.Empty(t, f.upstream.All())
	call(ca, identity(gateway)).Result()
}

// newForwardProxy returns the URL of a forward proxy that wants a password, and its count of requests.
func newForwardProxy(t *testing.T) (string, *atomic.Int64) {
	t.Helper()
	var served atomic.Int64
	plain := nettest.Buffering(&httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: &http.Transport{DisableKeepAlives: true}})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic dXNlcjpwYXNz" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		served.Add(1)
		if r.Method != http.MethodConnect {
			plain.ServeHTTP(w, r)
			return
		}
		server, err := new(net.Dialer).DialContext(r.Context(), "tcp", r.Host)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	}))
	t.Cleanup(proxy.Close)
	return strings.Replace(proxy.URL, "//", "//user:pass@", 1), &served
}

func TestOutboundProxy(t *testing.T) {
	f := newFleet(t)
	proxy, served := newForwardProxy(t)
	f.reconfigure("proxy: " + proxy)
	f.client.Call("write").Result()
	require.Equal(t, int64(1), served.Load())

	cert := nettest.NewCertificate(t)
	f.upstream = mcptest.NewTLSServer(t, &tls.Config{Certificates: []tls.Certificate{cert.Pair}})
	f.reconfigure("proxy: "+proxy, fmt.Sprintf("ca: %q", cert.Cert))
	f.client.Call("write").Result()
	require.Equal(t, int64(2), served.Load())

	f.reconfigure("proxy: http://" + nettest.Reserve(t))
	reply := f.client.Call("write")
	reply.Failed("unreachable", "no")
	require.Contains(t, reply.Body, "through its proxy")
}

func TestRedirectsNeverTakeCredentialsElsewhere(t *testing.T) {
	f := newFleet(t, "headers: {X-Key: secret}")
	elsewhere := mcptest.NewServer(t)
	f.upstream.On("near", failOnce(mcptest.Status(http.StatusTemporaryRedirect, "Location", "/mcp/")))
	f.upstream.On("far", mcptest.Status(http.StatusTemporaryRedirect, "Location", elsewhere.URL))

	f.client.Call("near").Result()
	f.client.Call("far").Failed("misconfigured", "no")
	require.Empty(t, elsewhere.All())
}
