package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

var benchServer = newProgram("./benchserver")

func startBenchServer(tb testing.TB, args ...string) (url string) {
	tb.Helper()
	return benchServer.start(tb, nil, args...).Await(listeningLine)
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// benchKey is the key that the clients of a benchmark send.
const benchKey = "bench"

// loadSpec describes a load. The zero value is small calls in legacy sessions.
type loadSpec struct {
	clients int
	modern  bool
	// tool is "echo" unless it is set, and padding is the size of its argument.
	tool    string
	padding int
	// keepsResults has each client read its results into a buffer, as a real one does.
	keepsResults bool
	// credential is benchKey unless it is set.
	credential string
	// arguments replaces those of a small call, and expected the text with which its result begins.
	arguments, expected string
}

// load is a set of clients that each make one call after another. They write
// prepared bytes, so that generating the load takes little CPU.
type load struct {
	address string
	// requests has a list for each client, which sends them in a cycle.
	requests     [][][]byte
	keepsResults bool
	expected     []byte
}

func (c loadSpec) at(tb testing.TB, endpoint string) *load {
	tb.Helper()
	u, err := url.Parse(endpoint)
	require.NoError(tb, err)
	l, tool := &load{address: u.Host, keepsResults: c.keepsResults, expected: []byte(cmp.Or(c.expected, `"text":"done`))}, cmp.Or(c.tool, "echo")
	credential := cmp.Or(c.credential, benchKey)
	for range cmp.Or(c.clients, 32) {
		meta, header := `,"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`,
			"Mcp-Protocol-Version: "+mcptest.Modern+"\r\nMcp-Method: tools/call\r\nMcp-Name: "+tool
		if !c.modern {
			session := mcptest.NewClient(tb, endpoint).With("Authorization", "Bearer "+credential).Open(mcptest.Legacy).Session
			meta, header = "", "Mcp-Protocol-Version: "+mcptest.Legacy+"\r\nMcp-Session-Id: "+session
		}
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s%s}}`,
			tool, cmp.Or(c.arguments, `{"message":"hello`+strings.Repeat("x", c.padding)+`"}`), meta)
		l.requests = append(l.requests, [][]byte{[]byte("POST " + u.RequestURI() + " HTTP/1.1\r\nHost: " + u.Host + "\r\n" +
			"Authorization: Bearer " + credential + "\r\nContent-Type: application/json\r\n" +
			"Accept: application/json, text/event-stream\r\n" + header + "\r\nContent-Length: " + strconv.Itoa(len(body)) + "\r\n\r\n" + body)})
	}
	return l
}

// spread makes the clients call the upstreams u0, u1 and so on in turn, instead of u0 alone.
func (l *load) spread(upstreams int) *load {
	for client, requests := range l.requests {
		l.requests[client] = nil
		for u := client; u < upstreams; u += len(l.requests) {
			l.requests[client] = append(l.requests[client], bytes.Replace(requests[0], []byte("/u0 "), fmt.Appendf(nil, "/u%d ", u), 1))
		}
	}
	return l
}

// run returns the calls per second, and how long each call took. Every call has to succeed.
func (l *load) run(b *testing.B, d time.Duration) (rate float64, latencies []time.Duration) {
	b.Helper()
	var clients sync.WaitGroup
	each, start := make([][]time.Duration, len(l.requests)), time.Now()
	for i, requests := range l.requests {
		clients.Go(func() {
			var err error
			if each[i], err = l.call(b, requests, start.Add(d)); err != nil {
				b.Error(err)
			}
		})
	}
	clients.Wait()
	elapsed := time.Since(start)
	latencies = slices.Concat(each...)
	return float64(len(latencies)) / elapsed.Seconds(), latencies
}

// call sends requests on one connection until the given time. It sends each at least once.
func (l *load) call(b *testing.B, requests [][]byte, until time.Time) (latencies []time.Duration, err error) {
	b.Helper()
	conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", l.address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	responses, head := bufio.NewReaderSize(conn, 64<<10), make([]byte, 512)
	for began := time.Now(); len(latencies) < len(requests) || began.Before(until); began = time.Now() {
		if _, err := conn.Write(requests[len(latencies)%len(requests)]); err != nil {
			return nil, err
		}
		res, err := http.ReadResponse(responses, nil) //nolint:bodyclose // it is read to its end
		if err != nil {
			return nil, err
		}
		n, _ := io.ReadFull(res.Body, head)
		if err := l.readRest(res); err != nil || !bytes.Contains(head[:n], l.expected) {
			return nil, fmt.Errorf("a call got %s: %s: %w", res.Status, head[:n], err)
		}
		latencies = append(latencies, time.Since(began))
	}
	return latencies, nil
}

func (l *load) readRest(res *http.Response) (err error) {
	if l.keepsResults {
		_, err = bytes.NewBuffer(make([]byte, 0, max(res.ContentLength, 0)+bytes.MinRead)).ReadFrom(res.Body)
	} else {
		_, err = io.Copy(io.Discard, res.Body)
	}
	return err
}

// volley sends the first client's request on n connections at once. It counts the answers by their outcome: "ok", or an error's reason and limit.
func (l *load) volley(tb testing.TB, n int) map[string]int {
	tb.Helper()
	outcomes := map[string]int{}
	for _, outcome := range testkit.Concurrently(n, func() string {
		conn, err := new(net.Dialer).DialContext(tb.Context(), "tcp", l.address)
		if err != nil {
			return err.Error()
		}
		defer conn.Close()
		_, _ = conn.Write(l.requests[0][0]) // if this fails, so does the read
		res, err := http.ReadResponse(bufio.NewReaderSize(conn, 64<<10), nil)
		if err != nil {
			return err.Error()
		}
		defer res.Body.Close()
		head, _ := io.ReadAll(io.LimitReader(res.Body, 2<<10))
		if err := l.readRest(res); err != nil {
			return err.Error()
		}
		return outcomeOf(res.StatusCode, string(head))
	}) {
		outcomes[outcome]++
	}
	return outcomes
}

// outcomeOf takes the start of a response.
func outcomeOf(status int, head string) string {
	_, message, _ := strings.Cut(head, "{")
	switch data := gjson.Get("{"+message, "error.data"); {
	case strings.Contains(head, `"result":{`):
		return "ok"
	case data.Exists():
		return strings.TrimSpace(data.Get("reason").Str + " " + data.Get("limit").Str)
	default:
		return strconv.Itoa(status)
	}
}

const turns, turn = 21, 500 * time.Millisecond

// compare returns the median ratio of measured to base. The two take turns, so that other load on the machine affects both.
func compare(b *testing.B, base, measured func() float64) float64 {
	b.Helper()
	return compareIn(b, turns, base, measured)
}

// compareIn is compare with another number of turns.
func compareIn(b *testing.B, turns int, base, measured func() float64) float64 {
	b.Helper()
	base()
	measured()
	var bases, measurements, ratios []float64
	for range turns {
		x, y := base(), measured()
		bases, measurements, ratios = append(bases, x), append(measurements, y), append(ratios, y/x)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(bases), "base")
	b.ReportMetric(median(measurements), "subject")
	b.ReportMetric(median(ratios), "ratio")
	b.Logf("each turn: %.2f", ratios)
	return median(ratios)
}

// rate measures a load in calls per second.
func (l *load) rate(b *testing.B) func() float64 {
	return func() float64 {
		rate, _ := l.run(b, turn)
		return rate
	}
}

// medianLatency measures a load in microseconds for each call.
func (l *load) medianLatency(b *testing.B) func() float64 {
	return func() float64 {
		_, latencies := l.run(b, turn)
		return float64(median(latencies)) / float64(time.Microsecond)
	}
}
