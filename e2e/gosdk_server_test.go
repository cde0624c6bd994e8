package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

// A Go SDK server with KeepAlive closes a session whose ping goes unanswered. A modern client cannot answer one.
func TestGoSDKServerThatPingsKeepsAModernClientsSession(t *testing.T) {
	t.Parallel()
	var pongs atomic.Int64
	server := mcp.NewServer(&mcp.Implementation{Name: "pinging", Version: "1"}, &mcp.ServerOptions{KeepAlive: 2 * time.Second})
	server.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			if method == "ping" && err == nil {
				pongs.Add(1)
			}
			return result, err
		}
	})
	release := make(chan struct{})
	mcp.AddTool(server, &mcp.Tool{Name: "session"}, func(ctx context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, struct{}, error) {
		select {
		case <-release:
		case <-ctx.Done():
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: req.Session.ID()}}}, struct{}{}, nil
	})
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(upstream.Close)
	client := mcptest.NewClient(t, newFleet(t, docsAt(upstream.URL)).base+"/mcp")
	awaitPongs := func(count int64) {
		testkit.Until(t, "the server's ping is answered", func() bool { return pongs.Load() >= count })
	}

	longCall := testkit.Go(func() *mcptest.Reply { return client.Call("docs__session") })
	awaitPongs(2)
	close(release)
	session := testkit.Receive(t, longCall).Result().Get("content.0.text").Str
	require.NotEmpty(t, session)

	awaitPongs(pongs.Load() + 1)
	require.Equal(t, session, client.Call("docs__session").Result().Get("content.0.text").Str)
}
