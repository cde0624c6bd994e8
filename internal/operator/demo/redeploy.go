package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/clock"
)

const (
	usualGap   = "5s"
	longestGap = 20 * time.Second
	callEvery  = 500 * time.Millisecond
)

// deployment is the upstream "demo". It has a port of its own, so that it can stop as a real server does.
type deployment struct {
	// address stays the same from one start to the next.
	address string
	// redeploying is held for the whole of a redeploy, and guards server.
	redeploying sync.Mutex
	server      *http.Server
}

func (d *deployment) start(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(d.address, "127.0.0.1:0"))
	if err != nil {
		return fmt.Errorf("start the demo's upstream: %w", err)
	}
	server := &http.Server{Handler: newEcho(), ReadHeaderTimeout: 10 * time.Second}
	d.server = server
	if d.address == "" {
		d.address = listener.Addr().String()
	}
	go func() { _ = server.Serve(listener) }() // the gateway reports an upstream that has stopped
	return nil
}

func (d *deployment) close() error {
	d.redeploying.Lock()
	defer d.redeploying.Unlock()
	return d.server.Close()
}

// redeploy stops the upstream and starts it again, while a client calls it through the gateway. The response says what happens.
func (s *Server) redeploy(w http.ResponseWriter, r *http.Request) {
	gap, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("gap"), usualGap))
	if err != nil || gap < 0 || gap > longestGap {
		http.Error(w, fmt.Sprintf("gap must be a duration of at most %v", longestGap), http.StatusBadRequest)
		return
	}
	if !s.demo.redeploying.TryLock() {
		http.Error(w, "a redeploy is under way", http.StatusConflict)
		return
	}
	defer s.demo.redeploying.Unlock()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	ctx, story := r.Context(), &narrator{w: w, began: time.Now()}
	stopCalling, err := keepCalling(ctx, *s.gateway.Load()+"/mcp/demo", story)
	if err != nil {
		story.say("The client cannot connect: %v", err)
		return
	}

	_ = clock.Sleep(ctx, 2*callEvery) // if the reader leaves, the rest happens at once
	story.say("The server stops.")
	_ = s.demo.server.Close()
	_ = clock.Sleep(ctx, gap)
	if err := s.demo.start(context.WithoutCancel(ctx)); err != nil {
		story.say("%v", err)
	} else {
		story.say("The server is back.")
	}
	_ = clock.Sleep(ctx, 2*callEvery)
	calls, failed := stopCalling()
	story.say("%d calls, %d failed.", calls, failed)
}

// keepCalling starts a call at each interval. stop waits for the last of them, and counts them.
func keepCalling(ctx context.Context, url string, story *narrator) (stop func() (calls, failed int), _ error) {
	caller, err := client.NewStreamableHttpClient(url)
	if err != nil {
		return nil, err
	}
	hello := mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "breakwater-demo", Version: "1.0.0"}}}
	if _, err := caller.Initialize(ctx, hello); err != nil {
		return nil, errors.Join(err, caller.Close())
	}
	var (
		calling  sync.WaitGroup
		calls    int
		failures atomic.Int64
	)
	stopStarting := clock.Every(callEvery, func() {
		calls++
		number, began := calls, time.Now()
		calling.Go(func() {
			_, err := caller.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "echo", Arguments: map[string]string{"message": "hello"}}})
			if err != nil {
				failures.Add(1)
				story.say("Call %d has failed: %v", number, err)
				return
			}
			story.say("Call %d is answered after %v.", number, time.Since(began).Round(time.Millisecond))
		})
	})
	return func() (int, int) {
		stopStarting()
		calling.Wait()
		_ = caller.Close()
		return calls, int(failures.Load())
	}, nil
}

// narrator writes lines to a response as things happen.
type narrator struct {
	mu    sync.Mutex
	w     http.ResponseWriter
	began time.Time
}

func (n *narrator) say(format string, args ...any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	_, _ = io.WriteString(n.w, fmt.Sprintf("%4.1f s  ", time.Since(n.began).Seconds())+fmt.Sprintf(format, args...)+"\n")
	_ = http.NewResponseController(n.w).Flush()
}
