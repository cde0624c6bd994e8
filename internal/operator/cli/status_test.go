package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStatusCheckExitsWith3WithoutAnAnswer(t *testing.T) {
	t.Setenv("BREAKWATER_VIEWER_TOKEN", "viewer")
	notAGateway := httptest.NewServer(http.NotFoundHandler())
	defer notAGateway.Close()
	for flag, want := range map[string]int{"--check": 3, "--check=true": 3, "--check=false": 1} {
		require.Equal(t, want, Run(t.Context(), []string{"status", "--url", notAGateway.URL, flag}, nil, io.Discard, io.Discard), flag)
	}
}
