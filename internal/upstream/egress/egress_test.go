package egress

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
)

// fake is a network without a socket. A name resolves to the addresses that it is listed with, and every server redirects if its path says so.
type fake struct {
	mu      sync.Mutex
	dialled []string
}

var names = map[string]string{
	"public.test": "203.0.113.7", "inside.test": "10.0.0.7", "local.test": "127.0.0.1", "cloud.test": "169.254.169.254", "mixed.test": "203.0.113.7 10.0.0.7",
}

func (f *fake) network() Network {
	return Network{
		Lookup: func(_ context.Context, _, host string) (addrs []netip.Addr, err error) {
			for text := range strings.FieldsSeq(names[host]) {
				addrs = append(addrs, netip.MustParseAddr(text))
			}
			return addrs, nil
		},
		Dial: func(_ context.Context, _, address string) (net.Conn, error) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.dialled = append(f.dialled, address)
			near, far := net.Pipe()
			go answer(far)
			return near, nil
		},
	}
}

func answer(conn net.Conn) {
	defer conn.Close()
	if req, err := http.ReadRequest(bufio.NewReader(conn)); err == nil && req.URL.Path != "/" {
		_, _ = io.WriteString(conn, "HTTP/1.1 307 Moved\r\nLocation: http:/"+req.URL.Path+"/\r\n\r\n")
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
}

// send returns what was dialled, and whether the request was refused as off limits.
func send(t *testing.T, upstream, proxy, method, address string) (dialled string, refused bool) {
	t.Helper()
	f := new(fake)
	client, err := f.network().Client(config.Connection{Proxy: proxy}, f.network().ZoneOf(t.Context(), upstream))
	require.NoError(t, err)
	if g := client.Transport.(guard); proxy == "" {
		g.proxy = http.ProxyURL(nil) // whatever the environment says
		client.Transport = g
	}
	req, err := http.NewRequestWithContext(t.Context(), method, address, nil)
	require.NoError(t, err)
	res, err := client.Do(req)
	if err == nil {
		require.NoError(t, res.Body.Close())
	}
	return strings.Join(f.dialled, " "), errors.Is(err, ErrOffLimits)
}

func TestUpstreamCannotPointFurtherInsideThanItIs(t *testing.T) {
	upstreams := map[string]Zone{"public.test": Public, "mixed.test": Public, "unknown.test": Public, "cloud.test": Loopback, "inside.test": Private, "::1": Loopback}
	for zone, hosts := range map[Zone]string{
		Public:    "public.test 203.0.113.9 [2001:db8::1]",
		Private:   "inside.test mixed.test 192.168.1.1 100.64.0.1 [fd12::1] [::ffff:172.16.0.1]",
		Loopback:  "local.test 127.8.8.8 [::1]",
		Forbidden: "cloud.test 169.254.170.2 [fe80::1%25eth0] [::ffff:169.254.169.254] [64:ff9b::a9fe:a9fe] [fd00:ec2::254] 0.0.0.0 [::] 224.0.0.1",
	} {
		for host := range strings.FieldsSeq(hosts) {
			for upstream, own := range upstreams {
				for _, proxy := range []string{"", "http://10.9.9.9:3128"} {
					dialled, refused := send(t, upstream, proxy, http.MethodGet, "http://"+host+"/")
					require.Equal(t, []bool{zone > own, zone > own}, []bool{refused, dialled == ""}, "%s from %s through %q", host, upstream, proxy)
				}
			}
		}
	}
}

func TestOnlyTheCheckedAddressIsDialled(t *testing.T) {
	dialled, refused := send(t, "public.test", "", http.MethodGet, "http://public.test/cloud.test")
	require.Equal(t, "203.0.113.7:80", dialled)
	require.True(t, refused, "a redirect is checked too")

	dialled, _ = send(t, "public.test", "", http.MethodPost, "http://public.test/203.0.113.9")
	require.Equal(t, "203.0.113.7:80", dialled, "a secret is posted nowhere else")

	dialled, _ = send(t, "public.test", "http://10.9.9.9:3128", http.MethodGet, "http://unknown.test/")
	require.Empty(t, dialled, "what cannot be checked is not left to the proxy")
}
