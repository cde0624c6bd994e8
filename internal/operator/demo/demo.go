// Package demo is an MCP server for trying the gateway without one of your own.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"example.com/breakwater/internal/config"
)

// Server serves both eras of the protocol on a loopback port.
type Server struct {
	// URL is where a POST to /redeploy restarts the upstream "demo", and one to /break, /hang or /mend changes the upstream "flaky".
	URL     string
	http    *http.Server
	demo    deployment
	gateway atomic.Pointer[string]
}

// Start returns a running server.
func Start(ctx context.Context) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the demo server: %w", err)
	}
	mux := http.NewServeMux()
	addFlaky(mux)
	s := &Server{
		URL:  "http://" + listener.Addr().String(),
		http: &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second},
	}
	s.gateway.Store(new(""))
	mux.HandleFunc("POST /redeploy", s.redeploy)
	if err := s.demo.start(ctx); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	go func() { _ = s.http.Serve(listener) }() // the gateway reports an upstream that has stopped
	return s, nil
}

// Config returns the config that puts the upstreams "demo" and "flaky" behind the
// gateway. "flaky" holds no calls and has short timeouts, so that a whole outage takes about a minute.
func (s *Server) Config(context.Context) (config.Config, error) {
	flaky := config.NewUpstream("flaky", s.URL+"/flaky")
	flaky.HealthCheckInterval, flaky.UnstableInterval, flaky.ProbeTimeout = 2*time.Second, 2*time.Second, time.Second
	flaky.CallTimeout, flaky.ConnectTimeout, flaky.AutoDisableAfter = 5*time.Second, 5*time.Second, 30*time.Second
	flaky.HoldTimeout = 0
	upstreams := []config.Upstream{config.NewUpstream("demo", "http://"+s.demo.address+"/mcp"), flaky}
	return config.Config{Upstreams: upstreams, History: config.DefaultHistory()}, nil
}

// SetGateway says where the gateway is, for the client that calls during a redeploy.
func (s *Server) SetGateway(url string) { s.gateway.Store(&url) }

// Close stops the server.
func (s *Server) Close() error { return errors.Join(s.http.Close(), s.demo.close()) }

func newEcho(options ...server.StreamableHTTPOption) http.Handler {
	tools := server.NewMCPServer("breakwater-demo", "1.0.0", server.WithToolCapabilities(false))
	tools.AddTool(mcp.NewTool("echo",
		mcp.WithDescription("Returns the message that it is given."),
		mcp.WithString("message", mcp.Required(), mcp.Description("The text to send back.")),
		mcp.WithReadOnlyHintAnnotation(true),
		mcp.WithDestructiveHintAnnotation(false),
		mcp.WithOpenWorldHintAnnotation(false),
	), echo)
	return server.NewStreamableHTTPServer(tools, append(options, server.WithStreamableHTTPLogger(slog.New(slog.DiscardHandler)))...)
}

func echo(_ context.Context, call mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	message, err := call.RequireString("message")
	if err != nil {
		return mcp.NewToolResultError(err.Error()), nil
	}
	return mcp.NewToolResultText(message), nil
}

// addFlaky adds an echo server at /flaky, and the routes that make it fail and recover.
func addFlaky(mux *http.ServeMux) {
	var current atomic.Pointer[http.HandlerFunc]
	use := func(handler http.HandlerFunc) { current.Store(&handler) }
	restart := func() { use(newEcho(server.WithStateful(true)).ServeHTTP) }
	restart()
	mux.HandleFunc("/flaky", func(w http.ResponseWriter, r *http.Request) { current.Load().ServeHTTP(w, r) })
	control := func(pattern, reply string, change func()) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			change()
			_, _ = io.WriteString(w, reply+"\n")
		})
	}
	control("POST /break", "flaky now drops every connection.", func() {
		use(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	})
	control("POST /hang", "flaky now answers nothing.", func() {
		use(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body) // net/http notices a disconnect only after the body is read
			<-r.Context().Done()
		})
	})
	control("POST /mend", "flaky has restarted, and has forgotten its sessions.", restart)
}
