// Package redistest starts stores for tests: redis-server where it is on PATH,
// alone, as a cluster or behind a sentinel, and the embedded store.
package redistest

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/memstore"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/testkit"
)

const program = "redis-server"

// Server is a store that lasts as long as its test.
type Server struct {
	URL, Mode string
	// Client reaches the store behind the gateway's back.
	Client redis.UniversalClient
}

// Start returns a real Redis if there is one to be had, and the embedded store if not.
func Start(tb testing.TB) *Server {
	tb.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testkit.Lacking(tb, "real Redis: redis-server is not on PATH, so the embedded store stood in")
		return Embedded(tb)
	}
	return Real(tb)
}

// Embedded returns the store that cmd/local falls back on.
func Embedded(tb testing.TB) *Server {
	tb.Helper()
	embedded, err := memstore.Start()
	require.NoError(tb, err)
	tb.Cleanup(embedded.Close)
	return standalone(tb, embedded.URL())
}

// Real returns a redis-server with the given arguments, or skips the test.
func Real(tb testing.TB, args ...string) *Server {
	tb.Helper()
	return standalone(tb, "redis://"+launch(tb, args...))
}

// Cluster returns a Redis Cluster of three masters, or skips the test.
func Cluster(tb testing.TB) *Server {
	tb.Helper()
	const masters, slots = 3, 16384
	ctx := tb.Context()
	var nodes []*Server
	var firstBus string
	for i := range masters {
		bus := port(nettest.Reserve(tb))
		node := Real(tb, "--cluster-enabled", "yes", "--cluster-port", bus)
		nodes = append(nodes, node)
		require.NoError(tb, node.Client.ClusterAddSlotsRange(ctx, i*slots/masters, (i+1)*slots/masters-1).Err())
		if i == 0 {
			firstBus = bus
		}
		require.NoError(tb, node.Client.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", port(nodes[0].Addr()), firstBus).Err())
	}
	for _, node := range nodes {
		testkit.Until(tb, "the cluster has formed", func() bool {
			return strings.Contains(node.Client.ClusterInfo(ctx).Val(), "cluster_state:ok")
		})
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{nodes[0].Addr()}})
	tb.Cleanup(func() { _ = client.Close() })
	return &Server{URL: nodes[0].URL, Mode: "cluster", Client: client}
}

// Sentinel returns a master behind one sentinel, or skips the test.
func Sentinel(tb testing.TB) *Server {
	tb.Helper()
	master := Real(tb)
	file := filepath.Join(tb.TempDir(), "sentinel.conf")
	require.NoError(tb, os.WriteFile(file, fmt.Appendf(nil, "sentinel monitor main 127.0.0.1 %s 1\n", port(master.Addr())), 0o600))
	address := nettest.Reserve(tb)
	testkit.Start(tb, nil, program, file, "--sentinel", "--bind", "127.0.0.1", "--port", port(address))
	nettest.Await(tb, address)
	return &Server{URL: "redis://" + address + "?master_name=main", Mode: "sentinel", Client: master.Client}
}

// Addr returns the store's host and port.
func (s *Server) Addr() string {
	u, _ := url.Parse(s.URL)
	return u.Host
}

// Behind returns a link to the store that the test can break, and the URL that leads through it.
func (s *Server) Behind(tb testing.TB) (*nettest.Link, string) {
	tb.Helper()
	link := nettest.NewLink(tb, s.Addr())
	return link, strings.Replace(s.URL, s.Addr(), link.Addr, 1)
}

// Keys returns the keys that match a pattern, from every node.
func (s *Server) Keys(tb testing.TB, pattern string) []string {
	tb.Helper()
	cluster, ok := s.Client.(*redis.ClusterClient)
	if !ok {
		keys, err := s.Client.Keys(tb.Context(), pattern).Result()
		require.NoError(tb, err)
		return keys
	}
	found := make(chan []string, 16)
	require.NoError(tb, cluster.ForEachMaster(tb.Context(), func(ctx context.Context, node *redis.Client) error {
		keys, err := node.Keys(ctx, pattern).Result()
		found <- keys
		return err
	}))
	close(found)
	var all []string
	for keys := range found {
		all = append(all, keys...)
	}
	return all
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

func launch(tb testing.TB, args ...string) (address string) {
	tb.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testkit.Skip(tb, "redis-server is not on PATH")
	}
	address = nettest.Reserve(tb)
	args = append([]string{"--bind", "127.0.0.1", "--port", port(address), "--save", "", "--logfile", "redis.log"}, args...)
	testkit.Start(tb, nil, program, args...)
	nettest.Await(tb, address)
	return address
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
