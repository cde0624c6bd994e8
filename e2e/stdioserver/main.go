// Command stdioserver is a server for the tests of the bridge: over stdio, or over HTTP+SSE at the address that it is given.
//
// With WORK_DIR it has two more tools, and with LOCK_FILE it takes a lock. With MODERN it refuses initialize.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func text(s string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
}

func main() {
	server := mcp.NewServer(&mcp.Implementation{Name: "stdioserver", Version: "1"}, nil)
	add := func(name string, run func() string) {
		tool := &mcp.Tool{Name: name, InputSchema: map[string]string{"type": "object"}}
		server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return text(run()), nil })
	}
	add("pid", func() string { return fmt.Sprint(os.Getpid()) })
	add("environment", func() string { return fmt.Sprint(os.Environ()) })
	add("crash", func() string {
		os.Exit(1)
		return ""
	})
	if dir := os.Getenv("WORK_DIR"); dir != "" {
		addSlowTools(server, dir)
	}
	if os.Getenv("MODERN") != "" {
		server.AddReceivingMiddleware(refuseInitialize)
	}
	if len(os.Args) > 1 {
		log.Fatal(http.ListenAndServe(os.Args[1], mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return server }, nil))) //nolint:gosec // on loopback
	}
	if path := os.Getenv("LOCK_FILE"); path != "" {
		defer lock(path).Close()
	}
	fmt.Println("a line that is no message")
	signal.Ignore(syscall.SIGTERM, syscall.SIGPIPE)
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
	if os.Getenv("STUBBORN") != "" {
		time.Sleep(5 * time.Minute)
	}
}
