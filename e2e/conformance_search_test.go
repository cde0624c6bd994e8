//go:build conformance

package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/lambdatest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
)

func TestConformanceOfSearch(t *testing.T) {
	address := nettest.Reserve(t)
	startReference(t, address, false)
	config := fmt.Sprintf("mcpServers: {docs: {url: 'http://%s'}}\ntoolsets: {all: {tools: '*/*', search: true}}", address)
	for platform, open := range map[string]func(*testing.T) string{
		"fleet": func(t *testing.T) string { return newFleet(t, config).base },
		"Lambda": func(t *testing.T) string {
			base := deploy(t, lambdatest.REST, config).open(3)
			admin(t, base).OK("POST /admin/upstreams/docs/refresh-tools")
			return base
		},
	} {
		t.Run(platform, func(t *testing.T) {
			url := open(t) + "/mcp/sets/all"
			for sdk, era := range map[string]string{"v1": mcptest.Legacy, "v2": mcptest.Modern} {
				questions := "with-questions"
				if platform == "Lambda" && era == mcptest.Modern { // a legacy server's call cannot wait there for a later request
					questions = "without-questions"
				}
				require.Equal(t, era, node(t, "search.js", sdk, url, questions).Await(`all worked in (\S+)\n`))
				findAndCallWithTheGoSDK(t, url, era)
			}
		})
	}
}

func findAndCallWithTheGoSDK(t *testing.T, url, era string) {
	t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: url}, &mcp.ClientSessionOptions{ProtocolVersion: era})
	require.NoError(t, err)
	defer session.Close()
	require.Equal(t, era, session.InitializeResult().ProtocolVersion)
	found := callText(t, session, &mcp.CallToolParams{Name: "find_tools", Arguments: json.RawMessage(`{"query":"simple text"}`)})
	arguments := json.RawMessage(`{"name":` + gjson.Get(found, "tools.0.name").Raw + `}`)
	require.Contains(t, callText(t, session, &mcp.CallToolParams{Name: "call_tool", Arguments: arguments}), "simple text response")
}
