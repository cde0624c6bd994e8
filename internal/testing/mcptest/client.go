package mcptest

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/testing/testkit"
)

// Client sends raw requests, to each of its URLs in turn. It is a modern client
// unless it comes from Open, which returns a legacy client.
type Client struct {
	// Session is the id of the client's legacy session, if it has one.
	Session string

	tb     testing.TB
	urls   []string
	header []string
	http   *http.Client
	turn   *atomic.Int64
	lastID *atomic.Int64
}

// NewClient returns a client that sends to the given URLs.
func NewClient(tb testing.TB, urls ...string) *Client {
	tb.Helper()
	transport := &http.Transport{MaxIdleConnsPerHost: 128}
	tb.Cleanup(transport.CloseIdleConnections)
	return &Client{tb: tb, urls: urls, turn: new(atomic.Int64), lastID: new(atomic.Int64), http: &http.Client{
		Transport: transport, Timeout: 2 * testkit.WaitLimit,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// At returns the same client, with its session, for other URLs.
func (c *Client) At(urls ...string) *Client {
	other := *c
	other.urls = urls
	return &other
}

// CloseIdleConnections closes the connections that are idle.
func (c *Client) CloseIdleConnections() { c.http.CloseIdleConnections() }

// With returns the same client with more header pairs. An empty value removes a header.
func (c *Client) With(header ...string) *Client {
	other := *c
	other.header = slices.Concat(c.header, header)
	return &other
}

// InitializeRequest returns an initialize request.
func InitializeRequest(version string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":%q,`+
		`"capabilities":{"elicitation":{}},"clientInfo":{"name":"raw","version":"1"}}}`, version)
}

// Open returns a client with a new legacy session.
func (c *Client) Open(version string) *Client {
	c.tb.Helper()
	reply := c.Post(InitializeRequest(version))
	reply.Result()
	opened := c.With("Mcp-Session-Id", reply.Header.Get("Mcp-Session-Id"), "Mcp-Protocol-Version", version)
	opened.Session = reply.Header.Get("Mcp-Session-Id")
	require.NotEmpty(c.tb, opened.Session)
	require.Equal(c.tb, http.StatusAccepted, opened.Post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`).Status)
	return opened
}

// Call calls a tool without arguments.
func (c *Client) Call(tool string) *Reply { return c.StartCall(tool).Finish() }

// StartCall is like Call, but returns as soon as the response has begun.
func (c *Client) StartCall(tool string) *Stream {
	return c.Start("tools/call", fmt.Sprintf(`{"name":%q,"arguments":{}}`, tool))
}

// Request sends a request in the client's era.
func (c *Client) Request(method, params string) *Reply { return c.Start(method, params).Finish() }

// Start is like Request, but returns as soon as the response has begun.
func (c *Client) Start(method, params string) *Stream {
	return c.StartContext(c.tb.Context(), method, params)
}

// StartContext is like Start, but the client disconnects when ctx ends.
func (c *Client) StartContext(ctx context.Context, method, params string) *Stream {
	if c.Session == "" {
		params, _ = sjson.SetRaw(params, "_meta.io\\.modelcontextprotocol/protocolVersion", `"`+Modern+`"`)
		if !strings.Contains(params, "clientCapabilities") {
			params, _ = sjson.SetRaw(params, "_meta.io\\.modelcontextprotocol/clientCapabilities", `{}`)
		}
		named := Received{Body: params}
		c = c.With("Mcp-Protocol-Version", Modern, "Mcp-Method", method, "Mcp-Name", named.Get("name").Str+named.Get("uri").Str)
	}
	return c.Send(ctx, http.MethodPost, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, c.lastID.Add(1), method, params))
}

// Post sends a body as it is.
func (c *Client) Post(body string) *Reply { return c.Do(http.MethodPost, body) }

// Listen opens the GET stream.
func (c *Client) Listen() *Stream { return c.Send(c.tb.Context(), http.MethodGet, "") }

// Do makes any request, and reads the whole response.
func (c *Client) Do(method, body string) *Reply { return c.Send(c.tb.Context(), method, body).Finish() }

// Send makes any request, and returns as soon as the response has begun or the request has failed.
func (c *Client) Send(ctx context.Context, method, body string) *Stream {
	url := c.urls[c.turn.Add(1)%int64(len(c.urls))]
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return newStream(c.tb, nil, err)
	}
	setHeaders(req.Header, append([]string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream"}, c.header...))
	if host := req.Header.Get("Host"); host != "" {
		req.Host = host
	}
	res, err := c.http.Do(req) //nolint:bodyclose // the Stream closes it
	return newStream(c.tb, res, err)
}

func setHeaders(header http.Header, pairs []string) {
	for pair := range slices.Chunk(pairs, 2) {
		if name, value := pair[0], pair[1]; value == "" {
			header.Del(name)
		} else {
			header.Set(name, value)
		}
	}
}
