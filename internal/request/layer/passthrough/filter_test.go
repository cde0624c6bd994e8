package passthrough

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
)

func TestChangedFilterReachesASubscriptionThatTheUpstreamServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := uncatalogued(t, "", func(ctx context.Context, _ call.ResponseWriter, _ call.Call) error {
			<-ctx.Done()
			return nil
		})
		f.SetCatalogue("docs", layertest.Offer{Modern: true})
		reply := layertest.Start(t, f.layer, layertest.Request(f.Modern("docs"), wire.Listen, `{"notifications":{"toolsListChanged":true}}`))
		layertest.Advance(call.RecheckEvery)
		require.Empty(t, reply.Methods())

		file := f.Registry.File()
		file.Upstreams = slices.Clone(file.Upstreams)
		file.Upstreams[0].Tools.Exclude = []string{"write"}
		f.Registry.Apply(file)
		layertest.Advance(2 * call.RecheckEvery)
		require.Equal(t, []wire.Method{"notifications/tools/list_changed"}, reply.Methods())
		require.Contains(t, reply.Sent()[0].Params, "subscriptionId")
	})
}
