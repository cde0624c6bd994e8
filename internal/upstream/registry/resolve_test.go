package registry

import (
	"context"
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/upstream"
)

// A client's GET stream goes on looking for its replica after a reload has made the upstream unusable.
func TestDiscoverLeavesAMisconfiguredUpstreamAlone(t *testing.T) {
	now := time.Now()
	r := New(Options{
		Now: func() time.Time { return now }, Log: slog.New(slog.DiscardHandler),
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
		},
	})
	u := applyDocs(t, r, docsURL+", resolve_replicas: true, identity: jwt")
	require.True(t, u.ResolveReplicas)
	require.NotEmpty(t, u.Problem, "identity: jwt needs a secret key")
	before := u.Pool.Endpoints()

	onLostReplica := upstream.Session{ID: "session", Replica: "gone"}
	u.Pool.Discover(t.Context(), onLostReplica)
	now = now.Add(retireAfter)
	u.Pool.Discover(t.Context(), onLostReplica)

	require.Equal(t, before, u.Pool.Endpoints())
}
