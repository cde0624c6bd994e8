// Package redistest starts stores for tests: redis-server where it is on PATH,
// alone, as a cluster or behind a sentinel, and the embedded store.
package redistest

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/memstore"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/testkit"
)

const program = "redis-server"

// Server is a store that lasts as long as its test.
type Server struct {
	URL, Mode string
	// Client is a direct connection to the store, for the test itself.
	Client redis.UniversalClient
	// Process is set for a standalone redis-server.
	Process *testkit.Process

	args     []string
	nodes    []*Server
	sentinel *Server
}

// Start returns a real Redis if redis-server is on PATH, and otherwise the embedded store.
func Start(tb testing.TB) *Server {
	tb.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testkit.ReportUntested(tb, "real Redis: redis-server is not on PATH, so the embedded store stood in")
		return Embedded(tb)
	}
	return Real(tb)
}

// Embedded returns the store that cmd/local falls back on.
func Embedded(tb testing.TB) *Server {
	tb.Helper()
	embedded, err := memstore.Start()
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, embedded.Close()) })
	return standalone(tb, embedded.URL())
}

// Real returns a redis-server with the given arguments, or skips the test.
func Real(tb testing.TB, args ...string) *Server {
	tb.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testkit.Skip(tb, "redis-server is not on PATH")
	}
	address := nettest.Reserve(tb)
	s := standalone(tb, "redis://"+address)
	s.args = append([]string{
		"--bind", "127.0.0.1", "--port", port(address), "--dir", tb.TempDir(), "--save", "", "--logfile", "redis.log", "--repl-diskless-sync-delay", "0",
	}, args...)
	s.Launch(tb)
	return s
}

// Launch starts the process of a server from Real. It loads whatever an earlier process has saved.
func (s *Server) Launch(tb testing.TB) {
	tb.Helper()
	s.Process = testkit.Start(tb, nil, program, s.args...)
	nettest.Await(tb, s.Addr())
}

// Addr returns the store's host and port.
func (s *Server) Addr() string {
	u, _ := url.Parse(s.URL)
	return u.Host
}

// BehindProxy puts a fault-injecting proxy before the store. It returns the proxy, and the URL that leads through it.
func (s *Server) BehindProxy(tb testing.TB) (*nettest.FaultProxy, string) {
	tb.Helper()
	proxy := nettest.NewFaultProxy(tb, s.Addr())
	return proxy, strings.Replace(s.URL, s.Addr(), proxy.Addr, 1)
}

// Keys returns the keys that match a pattern, from every master that is alive.
func (s *Server) Keys(tb testing.TB, pattern string) (keys []string) {
	tb.Helper()
	for _, node := range s.nodes {
		if !node.Process.Exited() && node.isMaster(tb) {
			keys = append(keys, node.Keys(tb, pattern)...)
		}
	}
	if s.nodes != nil {
		return keys
	}
	keys, err := s.Client.Keys(tb.Context(), pattern).Result()
	require.NoError(tb, err)
	return keys
}

// Connections counts the client connections of every node that is alive, and of the sentinel.
func (s *Server) Connections(tb testing.TB) (n int) {
	tb.Helper()
	for _, node := range s.nodes {
		if !node.Process.Exited() {
			n += node.Connections(tb)
		}
	}
	if s.sentinel != nil {
		n += s.sentinel.Connections(tb)
	}
	if s.nodes != nil {
		return n
	}
	clients, err := s.Client.ClientList(tb.Context()).Result()
	require.NoError(tb, err)
	return strings.Count(clients, "flags=N")
}

// Dump returns every key with its content, as text.
func (s *Server) Dump(tb testing.TB) string {
	tb.Helper()
	var dump strings.Builder
	ctx := context.WithoutCancel(tb.Context())
	for _, key := range s.Client.Keys(ctx, "*").Val() {
		read := map[string][]any{
			"string": {"GET", key}, "hash": {"HGETALL", key}, "zset": {"ZRANGE", key, 0, -1}, "list": {"LRANGE", key, 0, -1},
			"stream": {"XRANGE", key, "-", "+"}, "none": {"EXISTS", key},
		}[s.Client.Type(ctx, key).Val()]
		require.NotNil(tb, read, key)
		fmt.Fprintln(&dump, key, s.Client.Do(ctx, read...).Val())
	}
	return dump.String()
}

func standalone(tb testing.TB, address string) *Server {
	tb.Helper()
	options, err := redis.ParseURL(address)
	require.NoError(tb, err)
	options.Protocol, options.DisableIdentity = 2, true
	client := redis.NewClient(options)
	tb.Cleanup(func() { _ = client.Close() })
	return &Server{URL: address, Mode: "standalone", Client: client}
}

func port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
