package registry

import (
	"context"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAddressesDifferAndHoldNoSecret(t *testing.T) {
	resolve := func(context.Context, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("::ffff:127.0.0.1"), netip.MustParseAddr("127.0.0.2"), netip.MustParseAddr("127.0.0.1")}, nil
	}
	for name, row := range map[string]struct {
		keys string
		want []string
	}{
		"plain":             {"url: 'http://a.test/mcp', replicas: ['http://b.test:81/mcp']", []string{"http://a.test/mcp", "http://b.test:81/mcp"}},
		"user and query":    {"url: 'http://me:secret@a.test/mcp', replicas: ['http://b.test/mcp?k=secret']", []string{"http://a.test/mcp", "http://b.test/mcp"}},
		"keys in the path":  {"url: 'http://a.test/s/secret/mcp', replicas: ['http://b.test/secret12345']", []string{"http://a.test", "http://b.test"}},
		"only queries vary": {"url: 'http://a.test/mcp?n=1', replicas: ['http://a.test/mcp?n=2']", []string{"http://a.test/mcp", "http://a.test/mcp#2"}},
		"only paths vary":   {"url: 'http://a.test/one/mcp', replicas: ['http://a.test/two/mcp']", []string{"http://a.test", "http://a.test#2"}},
		"hosts that share addresses": {
			"url: 'http://a.test:81/mcp', replicas: ['http://b.test:81/mcp'], resolve_replicas: true",
			[]string{"127.0.0.1:81", "127.0.0.2:81", "127.0.0.1:81#2", "127.0.0.2:81#2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRegistry()
			r.Resolve = resolve
			u := applyDocs(t, r, row.keys)
			u.Pool.resolveIfDue(t.Context())
			var addresses []string
			for _, e := range u.Pool.Endpoints() {
				addresses = append(addresses, e.Address())
				require.NotContains(t, e.Key, "secret")
			}
			require.Equal(t, row.want, addresses)
		})
	}
}
