package redistest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/testkit"
)

// Cluster returns a Redis Cluster of three masters, or skips the test.
func Cluster(tb testing.TB) *Server {
	tb.Helper()
	return cluster(tb, 0)
}

// ClusterWithReplicas is like Cluster, but each master has a replica, which takes over within seconds.
func ClusterWithReplicas(tb testing.TB) *Server {
	tb.Helper()
	return cluster(tb, 3, "--cluster-node-timeout", "1500", "--repl-ping-replica-period", "1", "--cluster-replica-validity-factor", "0")
}

func cluster(tb testing.TB, replicas int, args ...string) *Server {
	tb.Helper()
	const masters, slots = 3, 16384
	ctx := tb.Context()
	var nodes []*Server
	var busPorts, addresses []string
	for i := range masters + replicas {
		busPorts = append(busPorts, port(nettest.Reserve(tb)))
		node := Real(tb, append([]string{"--cluster-enabled", "yes", "--cluster-port", busPorts[i]}, args...)...)
		nodes, addresses = append(nodes, node), append(addresses, node.Addr())
		if i < masters {
			require.NoError(tb, node.Client.ClusterAddSlotsRange(ctx, i*slots/masters, (i+1)*slots/masters-1).Err())
		}
		require.NoError(tb, node.Client.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", port(addresses[0]), busPorts[0]).Err())
	}
	for i, replica := range nodes[masters:] {
		master := nodes[i].Client.Do(ctx, "CLUSTER", "MYID").Val()
		testkit.Until(tb, "a replica knows its master", func() bool { return replica.Client.Do(ctx, "CLUSTER", "REPLICATE", master).Err() == nil })
		replica.awaitSync(tb)
	}
	for _, node := range nodes {
		testkit.Until(tb, "the cluster has formed", func() bool {
			stateOK := strings.Contains(node.Client.ClusterInfo(ctx).Val(), "cluster_state:ok")
			return stateOK && strings.Count(node.Client.ClusterNodes(ctx).Val(), "slave") == replicas
		})
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addresses})
	tb.Cleanup(func() { _ = client.Close() })
	return &Server{URL: nodes[0].URL, Mode: "cluster", Client: client, nodes: nodes}
}

func (s *Server) isMaster(tb testing.TB) bool {
	tb.Helper()
	return strings.Contains(s.Client.Info(tb.Context(), "replication").Val(), "role:master")
}

func (s *Server) awaitSync(tb testing.TB) {
	tb.Helper()
	testkit.Until(tb, "a replica is in sync", func() bool {
		return strings.Contains(s.Client.Info(tb.Context(), "replication").Val(), "master_link_status:up")
	})
}

// Sentinel returns a master and its replica behind one sentinel, or skips the test.
func Sentinel(tb testing.TB) *Server {
	tb.Helper()
	master := Real(tb)
	replica := Real(tb, "--replicaof", "127.0.0.1", port(master.Addr()))
	replica.awaitSync(tb)
	file := filepath.Join(tb.TempDir(), "sentinel.conf")
	settings := fmt.Appendf(nil, "sentinel monitor main 127.0.0.1 %s 1\nsentinel down-after-milliseconds main 2000\n", port(master.Addr()))
	require.NoError(tb, os.WriteFile(file, settings, 0o600))
	address := nettest.Reserve(tb)
	testkit.Start(tb, nil, program, file, "--sentinel", "--bind", "127.0.0.1", "--port", port(address))
	nettest.Await(tb, address)
	sentinel := standalone(tb, "redis://"+address)
	return &Server{URL: sentinel.URL + "?master_name=main", Mode: "sentinel", Client: master.Client, sentinel: sentinel, nodes: []*Server{master, replica}}
}

// KillMaster kills the master that holds a key, and returns once its replica has taken over.
// The server must come from Sentinel or ClusterWithReplicas.
func (s *Server) KillMaster(tb testing.TB, key string) {
	tb.Helper()
	ctx := tb.Context()
	i := slices.IndexFunc(s.nodes, func(node *Server) bool { return node.Client.Exists(ctx, key).Val() == 1 })
	require.GreaterOrEqual(tb, i, 0, "no node holds %s", key)
	replica := s.nodes[i+len(s.nodes)/2]
	s.nodes[i].Process.Kill()
	testkit.Until(tb, "the replica has taken over", func() bool { return replica.isMaster(tb) })
	if cluster, ok := s.Client.(*redis.ClusterClient); ok {
		testkit.Until(tb, "the cluster agrees", func() bool {
			cluster.ReloadState(ctx)
			return cluster.Exists(ctx, key).Val() == 1
		})
	} else {
		s.Client = replica.Client
	}
}
