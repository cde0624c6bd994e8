package e2e

import (
	"fmt"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// fleet is two instances behind a load balancer that sends to them in turn.
type fleet struct {
	base string

	tb        testing.TB
	redis     *redistest.Server
	config    string
	env       []string
	instances atomic.Pointer[[2]instance]
}

func newFleet(tb testing.TB, config string) *fleet {
	tb.Helper()
	return newFleetAt(tb, "127.0.0.1:0", config)
}

// newFleetAt is newFleet with the load balancer's address, and with variables for the instances.
func newFleetAt(tb testing.TB, address, config string, env ...string) *fleet {
	tb.Helper()
	f := &fleet{tb: tb, redis: redistest.Start(tb), config: config, env: env}
	f.replaceAll()
	var turn atomic.Int64
	errorLog := log.New(testkit.NewOutput(tb, "the load balancer"), "", 0)
	balancer := httptest.NewUnstartedServer(nettest.Buffering(&httputil.ReverseProxy{FlushInterval: -1, ErrorLog: errorLog, Rewrite: func(r *httputil.ProxyRequest) {
		target, _ := url.Parse(f.instances.Load()[turn.Add(1)%2].base)
		r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host
	}}))
	_ = balancer.Listener.Close()
	balancer.Listener = nettest.Listen(tb, address)
	balancer.Start()
	tb.Cleanup(func() {
		balancer.CloseClientConnections()
		balancer.Close()
	})
	f.base = balancer.URL
	return f
}

// replaceAll kills the instances and starts new ones.
func (f *fleet) replaceAll() {
	if old := f.instances.Swap(&[2]instance{serve(f.tb, f.redis, f.config, f.env...), serve(f.tb, f.redis, f.config, f.env...)}); old != nil {
		old[0].Kill()
		old[1].Kill()
	}
}

// fixedProtocolFleet is a fleet whose upstream "docs" is the reference server, with its protocol set to version. The upstream has been listed.
func fixedProtocolFleet(t *testing.T, version string) *fleet {
	t.Helper()
	address := nettest.Reserve(t)
	startReference(t, address, version == mcptest.Modern)
	f := newFleet(t, fmt.Sprintf("max_tool_name: 64\nmcpServers: {docs: {url: 'http://%s', protocol: %s, bridge: always}}", address, version))
	testkit.Until(t, "the upstream is listed", func() bool { return apitest.NewOperator(t, f.base).OK("GET /health").Get("status").Str == "healthy" })
	return f
}
