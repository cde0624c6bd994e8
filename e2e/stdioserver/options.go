package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/breakwater/internal/clock"
)

// addSlowTools adds tools that note their start in dir, report progress, and go on once dir has a file called "go".
// "wait" then returns $VALUE, and "confirm" asks a question. A cancelled call leaves a file too.
func addSlowTools(server *mcp.Server, dir string) {
	add := func(name string, finish func(context.Context, *mcp.ServerSession) (string, error)) {
		tool := &mcp.Tool{Name: name, InputSchema: map[string]string{"type": "object"}}
		server.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			touch(dir, "started-*")
			if token := req.Params.GetProgressToken(); token != nil {
				_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: 1})
			}
			err := clock.Poll(ctx, func() bool {
				_, err := os.Stat(filepath.Join(dir, "go"))
				return err == nil
			})
			if err != nil {
				touch(dir, "cancelled-*")
				return nil, err
			}
			result, err := finish(ctx, req.Session)
			return text(result), err
		})
	}
	add("wait", func(context.Context, *mcp.ServerSession) (string, error) { return os.Getenv("VALUE"), nil })
	add("confirm", func(ctx context.Context, session *mcp.ServerSession) (string, error) {
		answer, err := session.Elicit(ctx, &mcp.ElicitParams{Message: "Delete?"})
		if err != nil {
			return "", fmt.Errorf("ask: %w", err)
		}
		return answer.Action, nil
	})
}

func touch(dir, pattern string) {
	if file, err := os.CreateTemp(dir, pattern); err == nil {
		_ = file.Close()
	}
}

func lock(path string) *os.File {
	file, err := os.Create(path) //nolint:gosec // the test names it
	if err == nil {
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	}
	if err != nil {
		log.Fatal("another process has the lock: ", err)
	}
	return file
}

func refuseInitialize(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if method == "initialize" {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "use 2026-07-28"}
		}
		return next(ctx, method, req)
	}
}
