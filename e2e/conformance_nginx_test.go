//go:build conformance

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// composed is infra/compose without containers: two instances behind a real nginx that has its config.
type composed struct {
	t                  *testing.T
	redis              *redistest.Server
	config, front, dir string
	env                []string
	addresses          [2]string
	instances          [2]instance
	nginx              *testkit.Process
	reloads            int
}

// nginxMain stands in for the image's own nginx.conf.
const nginxMain = `daemon off; pid nginx.pid; error_log stderr notice;
events {}
http {
  access_log off; client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  %s
}`

func compose(t *testing.T, front, config string, env ...string) *composed {
	t.Helper()
	c := &composed{t: t, redis: redistest.Start(t), config: config, env: env, front: front, dir: t.TempDir(), addresses: [2]string{nettest.Reserve(t), nettest.Reserve(t)}}
	c.startInstance(0)
	c.startInstance(1)
	c.nginx = testkit.Start(t, nil, "nginx", "-p", c.dir, "-e", "stderr", "-c", c.writeConfig(""))
	t.Cleanup(func() { // killing it would leave its worker behind
		c.nginx.Signal(syscall.SIGTERM)
		c.nginx.Wait()
	})
	nettest.Await(t, c.front)
	return c
}

func (c *composed) startInstance(i int) {
	c.instances[i] = serve(c.t, c.redis, c.config, append([]string{"BREAKWATER_ADDR=" + c.addresses[i], "BREAKWATER_PUBLIC_URL=http://" + c.front}, c.env...)...)
}

// writeConfig marks the server at the address as down, as restart.sh does.
func (c *composed) writeConfig(down string) (path string) {
	text := readFile(c.t, "../infra/compose/nginx/instances.conf") + readFile(c.t, "../infra/compose/nginx/breakwater.conf")
	text = strings.NewReplacer("172.29.80.11:8080", c.addresses[0], "172.29.80.12:8080", c.addresses[1], "listen 8080", "listen "+c.front).Replace(text)
	if down != "" {
		text = strings.Replace(text, "server "+down, "server "+down+" down", 1)
	}
	path = filepath.Join(c.dir, "nginx.conf")
	require.NoError(c.t, os.WriteFile(path, fmt.Appendf(nil, nginxMain, text), 0o600))
	return path
}

// reload returns once the old worker takes no more requests.
func (c *composed) reload(down string) {
	c.writeConfig(down)
	c.nginx.Signal(syscall.SIGHUP)
	c.reloads++
	testkit.Until(c.t, "nginx has reloaded", func() bool { return strings.Count(c.nginx.Output.String(), "gracefully shutting down") == c.reloads })
}

func TestConformanceBehindNginx(t *testing.T) {
	upstream, release := mcptest.NewServer(t), make(chan struct{})
	large := strings.Repeat("x", 8<<20)
	upstream.On("large", mcptest.Result(`{"content":[{"type":"text","text":"`+large+`"}]}`))
	upstream.On("slow", func(x *mcptest.Exchange) {
		x.Event("", mcptest.Progress)
		x.Await(release)
		x.Succeed()
	})
	c := compose(t, nettest.Reserve(t), docsAt(upstream.URL))
	// nginx closes its idle connections on a reload, which can cut a request that is just being sent on one.
	session := mcptest.NewClient(t, "http://"+c.front+"/mcp/docs").With("Connection", "close").Open(mcptest.Legacy)

	answer := session.Request("tools/call", `{"name":"large","arguments":{"text":"`+large+`"}}`).Result()
	require.Len(t, answer.Get("content.0.text").Str, len(large))
	require.Len(t, upstream.Requests("large")[0].Get("params.arguments.text").Str, len(large))

	slow := session.StartCall("slow")
	require.Equal(t, "notifications/progress", slow.Next().Get("method").Str, "progress arrives before the answer exists")

	var done atomic.Bool
	var sent, failed atomic.Int64
	load := testkit.Go(func() []bool {
		return testkit.Concurrently(4, func() bool {
			for !done.Load() && sent.Add(1) < 1e6 {
				if reply := session.Call("write"); !reply.Get("result").Exists() {
					t.Log(reply.Status, reply.Body, reply.Err)
					failed.Add(1)
				}
			}
			return true
		})
	})
	moreCalls := func() {
		goal := sent.Load() + 100
		testkit.Until(t, "more calls are made", func() bool { return sent.Load() > goal })
	}
	for i, old := range c.instances {
		c.reload(c.addresses[i])
		moreCalls()
		old.Signal(syscall.SIGTERM)
		nettest.AwaitClosed(t, c.addresses[i])
		c.startInstance(i)
		c.reload("")
		moreCalls()
	}
	done.Store(true)
	testkit.Receive(t, load)
	close(release)
	slow.Finish().Result()
	require.Zero(t, failed.Load())
	require.Equal(t, int(sent.Load()), upstream.Count("write"), "each call ran once")
	t.Log(sent.Load(), "calls")
}
