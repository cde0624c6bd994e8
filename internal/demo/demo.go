// Package demo is an MCP server for trying the gateway without one of your own.
package demo

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"example.com/breakwater/internal/config"
)

// Server serves both eras of the protocol on a loopback port.
type Server struct {
	url  string
	http *http.Server
}

// Start returns a running server.
func Start(ctx context.Context) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the demo server: %w", err)
	}
	s := &Server{
		url:  "http://" + listener.Addr().String(),
		http: &http.Server{Handler: newEcho(), ReadHeaderTimeout: 10 * time.Second},
	}
	go func() { _ = s.http.Serve(listener) }() // the gateway reports an upstream that has stopped
	return s, nil
}

// Config returns the config that puts the server behind the gateway.
func (s *Server) Config() (config.Config, error) {
	return config.Config{Upstreams: []config.Upstream{config.NewUpstream("demo", s.url+"/mcp")}}, nil
}

// Close stops the server.
func (s *Server) Close() error { return s.http.Close() }

func newEcho() http.Handler {
	tools := server.NewMCPServer("breakwater-demo", "1.0.0", server.WithToolCapabilities(false))
	tools.AddTool(mcp.NewTool("echo",
		mcp.WithDescription("Returns the message that it is given."),
		mcp.WithString("message", mcp.Required(), mcp.Description("The text to send back.")),
		mcp.WithReadOnlyHintAnnotation(true),
		mcp.WithDestructiveHintAnnotation(false),
		mcp.WithOpenWorldHintAnnotation(false),
	), echo)
	return server.NewStreamableHTTPServer(tools, server.WithStreamableHTTPLogger(slog.New(slog.DiscardHandler)))
}

func echo(_ context.Context, call mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	message, err := call.RequireString("message")
	if err != nil {
		return mcp.NewToolResultError(err.Error()), nil
	}
	return mcp.NewToolResultText(message), nil
}
