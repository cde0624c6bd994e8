package doctor

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

func TestStepsEndAtTheFirstThatFails(t *testing.T) {
	server := mcptest.NewServer(t)
	u := config.NewUpstream("docs", server.URL)
	transport, err := upstream.NewTransport(u.Connection, new(net.Dialer).DialContext)
	require.NoError(t, err)
	t.Cleanup(transport.Close)
	last := func() Result {
		results := Run(t.Context(), At(u, registry.Location{URL: u.URL}, upstream.Client{Transport: transport}), testkit.WaitLimit)
		return results[len(results)-1]
	}
	require.Equal(t, Result{Step: "listing", Text: "tools: 2"}, last())
	require.Zero(t, server.Sessions(), "the doctor ends its session")

	server.Stop()
	failed := last()
	require.Equal(t, Result{"connect", failed.Text, true}, failed)
	require.Contains(t, failed.Text, "refused")
}
