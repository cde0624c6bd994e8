package upstream_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
)

func TestFindingTheProtocol(t *testing.T) {
	type script = func(*mcptest.Exchange)
	slowlyModern := func(x *mcptest.Exchange) {
		time.Sleep(20 * time.Second)
		x.Result(mcptest.Discovery)
	}
	for name, row := range map[string]struct {
		discover, initialize script
		version              wire.Version
		took                 time.Duration
	}{
		"a modern server":      {mcptest.Result(mcptest.Discovery), nil, mcptest.Modern, 0},
		"discover gets 401":    {mcptest.Status(http.StatusUnauthorized), nil, mcptest.Legacy, 0},
		"discover is dropped":  {(*mcptest.Exchange).Drop, nil, mcptest.Legacy, 0},
		"discover is ignored":  {(*mcptest.Exchange).Hang, nil, mcptest.Legacy, 3 * time.Second},
		"a slow modern server": {slowlyModern, mcptest.Status(http.StatusBadRequest), mcptest.Modern, 20 * time.Second},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			in := layertest.New(t, "docs {}")
			in.Server("docs").On("server/discover", row.discover)
			in.Server("docs").On("initialize", row.initialize)
			began := time.Now()
			handshake, err := in.Legacy("docs").Upstream.Client().Connect(t.Context(), "")
			require.NoError(t, err)
			require.Equal(t, row.version, handshake.Version)
			require.Equal(t, row.took, time.Since(began))
		})
	}
}
