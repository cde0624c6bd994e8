package oauthclient

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream/egress"
)

func TestMain(m *testing.M) {
	_ = os.Setenv("NO_PROXY", "*") // the fake dialer stands for the whole network
	m.Run()
}

func register(t *testing.T, m Metadata) Client {
	id, _, err := Register(m)
	require.NoError(t, err)
	c, err := Find(t.Context(), id, nil)
	require.NoError(t, err)
	return c
}

func TestRedirectMatchesExactlyButForALoopbackPort(t *testing.T) {
	c := register(t, Metadata{Redirects: []string{"https://app.example/cb", "http://localhost:1/cb", "http://[::1]/cb", "cursor://app/cb?x=1"}})
	for asked, allowed := range map[string]bool{
		"https://app.example/cb": true, "http://localhost:5555/cb": true, "http://localhost/cb": true, "http://[::1]:2/cb": true, "cursor://app/cb?x=1": true,
		"": false, "https://app.example:444/cb": false, "https://app.example/cb/": false, "https://app.example/cb?x": false, "https://app.example.evil.example/cb": false,
		"http://127.0.0.1:1/cb": false, "http://localhost:1@evil.example/cb": false, "http://localhost:1/cb#x": false, "cursor://app/cb": false,
	} {
		_, err := c.Redirect(asked)
		require.Equal(t, allowed, err == nil, asked)
	}
	require.Equal(t, "cursor://app/cb?x=1&code=a+b", Redirect("cursor://app/cb?x=1").With(map[string][]string{"code": {"a b"}}))
}

func TestRegistrationIsBounded(t *testing.T) {
	long := "https://app.example/" + strings.Repeat("x", 480)
	for _, redirects := range [][]string{
		nil, {"/cb"}, {"http://app.example/cb"}, {"JavaScript:alert(1)"}, {"data:text/html,x"}, {"https:///cb"}, {`https://a.example\@b.example`}, {"https://аpp.example"},
		{long + long}, slices.Repeat([]string{long}, 4), slices.Repeat([]string{"https://a"}, 11),
	} {
		_, _, err := Register(Metadata{Redirects: redirects})
		require.Error(t, err, redirects)
	}
	c := register(t, Metadata{Name: "a\u202e\n b" + strings.Repeat("é", 100), Redirects: []string{long}})
	require.Equal(t, "a b"+strings.Repeat("é", 77), c.Name)
	_, err := Find(t.Context(), c.ID[:len(c.ID)-9], nil)
	require.ErrorIs(t, err, errUnknown)
}

const documentURL = "https://example.com/client.json"

// fakeNetwork has example.com resolve to any address. Whatever is dialled, it connects to a server on loopback.
type fakeNetwork struct {
	*Documents
	clock    *testkit.Clock
	resolved string
	dialled  []string
	serve    http.HandlerFunc
}

func newFakeNetwork(t *testing.T) *fakeNetwork {
	n := &fakeNetwork{clock: testkit.NewClock(), resolved: "203.0.113.7"}
	n.publish(`"client_name":"Chat"`)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { n.serve(w, r) }))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	n.Documents = &Documents{Connection: config.Connection{CA: string(ca)}, Now: n.clock.Now, Network: egress.Network{
		Lookup: func(context.Context, string, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr(n.resolved)}, nil
		},
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			n.dialled = append(n.dialled, address)
			return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
		},
	}}
	return n
}

// publish serves a valid document with more members, which win over its own.
func (n *fakeNetwork) publish(members string) {
	n.serve = func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, fmt.Sprintf(`{"client_id":%q,"redirect_uris":["https://example.com/cb"],%s}`, documentURL, members))
	}
}

func TestDocumentIsFetchedFromTheCheckedAddressAndCached(t *testing.T) {
	n := newFakeNetwork(t)
	for range 2 {
		c, err := Find(t.Context(), documentURL, n.Documents)
		require.NoError(t, err)
		require.Equal(t, Client{ID: documentURL, Name: "Chat", Publisher: "example.com", redirects: []string{"https://example.com/cb"}}, c)
	}
	require.Equal(t, []string{"203.0.113.7:443"}, n.dialled)
	n.clock.Advance(cacheFor)
	n.publish(`"client_name":"Renamed","token_endpoint_auth_method":"private_key_jwt","token_endpoint_auth_methods_supported":["none"]`)
	c, err := Find(t.Context(), documentURL, n.Documents)
	require.NoError(t, err)
	require.Equal(t, "Renamed", c.Name)
}

func TestDocumentAtAnInternalAddressIsNotFetched(t *testing.T) {
	n := newFakeNetwork(t)
	for _, n.resolved = range []string{"127.0.0.1", "10.0.0.1", "169.254.0.1", "::ffff:192.168.0.1", "fd00::1", "0.0.0.0"} {
		for _, id := range []string{documentURL, "https://" + net.JoinHostPort(n.resolved, "443") + "/client.json"} {
			_, err := Find(t.Context(), id, n.Documents)
			require.ErrorContains(t, err, errUnreachable.Error(), id)
		}
	}
	n.resolved = "203.0.113.7"
	for _, id := range []string{"http://example.com/client.json", "https://example.com/", "https://example.com/a/../b", "https://u@example.com/c", documentURL + "#x"} {
		_, err := Find(t.Context(), id, n.Documents)
		require.Error(t, err, id)
	}
	require.Empty(t, n.dialled)
}

func TestDocumentThatIsNotValid(t *testing.T) {
	n := newFakeNetwork(t)
	for members, want := range map[string]string{
		`"client_id":"https://example.com/other.json"`: "not its own address", `"redirect_uris":["javascript:x"]`: "must use https",
		`"token_endpoint_auth_method":"client_secret_basic"`: "only the token_endpoint_auth_method none", `"x":"` + strings.Repeat("x", maxDocumentSize) + `"`: "at most 16 KiB",
	} {
		n.publish(members)
		_, err := Find(t.Context(), documentURL, n.Documents)
		require.ErrorContains(t, err, want)
	}
	n.dialled, n.serve = nil, http.RedirectHandler("https://example.com/moved", http.StatusFound).ServeHTTP
	_, err := Find(t.Context(), documentURL, n.Documents)
	require.ErrorContains(t, err, "HTTP 302")
	require.Len(t, n.dialled, 1)
}
