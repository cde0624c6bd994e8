package demo

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
)

func TestMendedUpstreamHasForgottenItsSessions(t *testing.T) {
	s, err := Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	cfg, err := s.Config(t.Context())
	require.NoError(t, err)

	const echo = `{"name":"echo","arguments":{"message":"hello"}}`
	sessions := map[string]*mcptest.Client{}
	for _, u := range cfg.Upstreams {
		sessions[u.Name] = mcptest.NewClient(t, u.URL).Open(mcptest.Legacy)
		require.Equal(t, "hello", sessions[u.Name].Request("tools/call", echo).Result().Get("content.0.text").Str)
	}
	require.Equal(t, http.StatusOK, mcptest.NewClient(t, s.URL+"/mend").Post("").Status)
	require.Equal(t, http.StatusNotFound, sessions["flaky"].Request("tools/call", echo).Status)
	sessions["demo"].Request("tools/call", echo).Result()
}
