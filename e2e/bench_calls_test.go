package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
)

var benchpeer = newProgram("./benchpeer")

func startPeer(b *testing.B, args ...string) (url string) {
	b.Helper()
	return benchpeer.start(b, nil, args...).Await(`listening on (\S+)\n`)
}

// BenchmarkCalls compares the gateway with a plain proxy on small calls. They take
// turns, so that whatever else the machine is doing weighs on both.
func BenchmarkCalls(b *testing.B) {
	const sessions, turns, turn, target = 32, 7, 2 * time.Second, 0.7
	upstream := startPeer(b, "upstream")
	proxy := newLoad(b, startPeer(b, "proxy", upstream)+"/mcp", sessions)
	gateway := newLoad(b, serve(b, redistest.Real(b), docsAt(upstream)).base+"/mcp/docs", sessions)
	proxy.run(b, turn/2)
	gateway.run(b, turn/2)

	var proxyRates, gatewayRates, ratios []float64
	for range turns {
		p, g := proxy.run(b, turn), gateway.run(b, turn)
		proxyRates, gatewayRates, ratios = append(proxyRates, p), append(gatewayRates, g), append(ratios, g/p)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(proxyRates), "proxy-calls/s")
	b.ReportMetric(median(gatewayRates), "gateway-calls/s")
	b.ReportMetric(median(ratios), "ratio")
	require.GreaterOrEqual(b, median(ratios), target, "each turn: %.2f", ratios)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// load is clients that each make one call after another. They write prepared
// bytes, so that little of the machine goes into making the load.
type load struct {
	address  string
	requests [][]byte
}

func newLoad(b *testing.B, endpoint string, sessions int) *load {
	b.Helper()
	u, err := url.Parse(endpoint)
	require.NoError(b, err)
	l := &load{address: u.Host}
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"message":"hello"}}}`
	for range sessions {
		l.requests = append(l.requests, fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\n"+
			"Accept: application/json, text/event-stream\r\nMcp-Protocol-Version: %s\r\nMcp-Session-Id: %s\r\nContent-Length: %d\r\n\r\n%s",
			u.Path, u.Host, mcptest.Legacy, mcptest.NewClient(b, endpoint).Open(mcptest.Legacy).Session, len(call), call))
	}
	return l
}

// run returns the calls per second. Every call has to succeed.
func (l *load) run(b *testing.B, d time.Duration) float64 {
	b.Helper()
	var calls atomic.Int64
	var clients sync.WaitGroup
	start := time.Now()
	for _, request := range l.requests {
		clients.Go(func() {
			if err := l.call(b, request, start.Add(d), &calls); err != nil {
				b.Error(err)
			}
		})
	}
	clients.Wait()
	return float64(calls.Load()) / time.Since(start).Seconds()
}

func (l *load) call(b *testing.B, request []byte, until time.Time, calls *atomic.Int64) error {
	b.Helper()
	conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", l.address)
	if err != nil {
		return err
	}
	defer conn.Close()
	for responses := bufio.NewReader(conn); time.Now().Before(until); calls.Add(1) {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		res, err := http.ReadResponse(responses, nil) //nolint:bodyclose // it is read to its end
		if err != nil {
			return err
		}
		if body, _ := io.ReadAll(res.Body); !bytes.Contains(body, []byte(`"text":"done"`)) {
			return fmt.Errorf("a call got %s: %s", res.Status, body)
		}
	}
	return nil
}
