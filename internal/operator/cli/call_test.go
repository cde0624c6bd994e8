package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// gatewayThatFails returns the address of a server that answers one method with 503.
func gatewayThatFails(t *testing.T, method string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch gjson.GetBytes(body, "method").Str {
		case method:
			w.WriteHeader(http.StatusServiceUnavailable)
		case "initialize":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-11-25"}}`, gjson.GetBytes(body, "id").Raw)
		default:
			w.WriteHeader(http.StatusAccepted)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestCallSaysThatAToolMayHaveRunOnlyIfItWasSent(t *testing.T) {
	for failing, want := range map[string]string{
		"initialize":                `503.*, so the tool was not called\n`,
		"notifications/initialized": `503.*, so the tool was not called\n`,
		"tools/call":                `503.*, so the tool may or may not have run\n`,
	} {
		var output strings.Builder
		args := []string{"call", "--url", gatewayThatFails(t, failing), "--key", "k", "docs", "write"}
		require.Equal(t, 1, Run(t.Context(), args, nil, &output, &output))
		require.Regexp(t, want, output.String(), failing)
	}
}
