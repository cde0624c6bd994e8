package e2e

import (
	"context"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/testkit"
)

func connect(t *testing.T, url string, options *mcp.ClientOptions) *mcp.ClientSession {
	t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, options)
	session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: url}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return session
}

func callText(t *testing.T, session *mcp.ClientSession, params *mcp.CallToolParams) string {
	t.Helper()
	result, err := session.CallTool(t.Context(), params)
	require.NoError(t, err)
	require.IsType(t, &mcp.TextContent{}, result.Content[0])
	text := result.Content[0].(*mcp.TextContent).Text
	require.False(t, result.IsError, text)
	return text
}

func TestGoSDKClient(t *testing.T) {
	t.Parallel()
	for version, asks := range map[string]*mcp.CallToolParams{
		mcptest.Legacy: {Name: "test_elicitation", Arguments: map[string]string{"message": "who?"}},
		mcptest.Modern: {Name: "test_input_required_result_elicitation"},
	} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			address, stateless := nettest.Reserve(t), version == mcptest.Modern
			upstream := startReference(t, address, stateless)
			f := newFleet(t, "mcpServers: {docs: {url: 'http://"+address+"', hold_timeout: 0}}")
			progress := make(chan float64, 10)
			session := connect(t, f.base+"/mcp/docs", &mcp.ClientOptions{
				ProgressNotificationHandler: func(_ context.Context, n *mcp.ProgressNotificationClientRequest) { progress <- n.Params.Progress },
				ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"username": "tester", "name": "tester", "email": "t@example.com"}}, nil
				},
			})
			require.Equal(t, version, session.InitializeResult().ProtocolVersion)
			works := func() {
				tools, err := session.ListTools(t.Context(), nil)
				require.NoError(t, err)
				require.NotEmpty(t, tools.Tools)
				callText(t, session, &mcp.CallToolParams{Name: "test_tool_with_progress", Meta: mcp.Meta{"progressToken": "p"}})
				require.Equal(t, []float64{0, 50, 100}, []float64{testkit.Receive(t, progress), testkit.Receive(t, progress), testkit.Receive(t, progress)})
				require.Contains(t, callText(t, session, asks), "tester")
			}
			works()

			upstream.Kill()
			_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "test_simple_text"})
			var failure *jsonrpc.Error
			require.ErrorAs(t, err, &failure)
			require.Contains(t, failure.Message, `Upstream "docs"`)
			startReference(t, address, stateless)
			works()

			f.replaceAll()
			works()
		})
	}
}
