// Package upstream carries out single HTTP exchanges with an MCP server, and
// says precisely how each one failed. It repeats a request only after a redirect
// or a rejected token. Any other such decision belongs to its callers.
package upstream

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"syscall"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
)

const (
	dialTimeout = 10 * time.Second
	// Node and uvicorn close a connection that has idled for 5 s. A write sent
	// at that moment could neither be confirmed nor repeated, so we close first.
	idleTimeout  = 4 * time.Second
	maxIdleConns = 256
	maxRedirects = 3
)

// SessionID is the id that an upstream gave its session. Clients never see it.
type SessionID string

// Session is what each request on a legacy session carries. The zero value is
// no session, and an upstream that keeps no state leaves ID empty.
type Session struct {
	ID      SessionID
	Version wire.Version
}

// Request is one message for the upstream.
type Request struct {
	Message wire.Message
	Session Session
	// Header holds the client's headers that are to be passed on.
	Header http.Header
}

// Client talks to one upstream, over connections of its own.
type Client struct {
	url         *url.URL
	host        string
	header      http.Header
	transport   *http.Transport
	direct      *direct // nil if every request needs the transport
	connections connections
	authorizer  Authorizer
	scrub       func(string) string
}

// NewClient returns a client for the connection. The authorizer may be nil. Its errors hold no secret.
func NewClient(conn config.Connection, authorizer Authorizer) (*Client, error) {
	tlsConfig, err := conn.TLS()
	if err != nil {
		return nil, err
	}
	c := &Client{authorizer: authorizer, header: make(http.Header), transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: dialTimeout,
		IdleConnTimeout:     idleTimeout,
		MaxIdleConnsPerHost: maxIdleConns,
		DisableCompression:  true,
		// Go's HTTP/2 client sends a POST again when the server resets its stream
		// with PROTOCOL_ERROR, though the server may have run it.
		Protocols: new(http.Protocols),
	}}
	c.transport.DialContext = c.connections.dial
	c.transport.Protocols.SetHTTP1(true)
	if conn.Proxy != "" {
		proxy, err := parseURL("proxy", conn.Proxy)
		if err != nil {
			return nil, err
		}
		c.transport.Proxy = http.ProxyURL(proxy)
	}
	if c.url, err = parseURL("url", conn.URL); err != nil {
		return nil, err
	}
	if user := c.url.User; user != nil {
		password, _ := user.Password()
		c.header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
		c.url.User = nil
	}
	for name, value := range conn.Headers {
		c.header.Set(name, value)
	}
	if proxy, err := c.transport.Proxy(&http.Request{URL: c.url}); canPeek && proxy == nil && err == nil {
		c.direct = newDirect(c.url, tlsConfig)
	}
	c.host, c.scrub = c.header.Get("Host"), conn.Scrub
	if renewer, ok := authorizer.(Renewer); ok {
		c.scrub = func(text string) string { return conn.Scrub(renewer.Scrub(text)) }
	}
	return c, nil
}

func parseURL(key, text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: it is not a valid URL", key) // err would quote it
	}
	return u, nil
}

// Close drops the idle connections. Exchanges in progress go on.
func (c *Client) Close() {
	if c.transport.CloseIdleConnections(); c.direct != nil {
		c.direct.retire()
	}
}

var (
	acceptEither = []string{"application/json, " + sse.ContentType}
	acceptStream = []string{sse.ContentType}
	contentJSON  = []string{"application/json"}
	userAgent    = []string{"breakwater"}
)

// Post sends a message. The response is nil if the message is no request and
// the upstream accepted it. Errors are always an *Error.
func (c *Client) Post(ctx context.Context, req Request) (*Response, error) {
	header := c.headerFor(req.Session, req.Header)
	header["Accept"], header["Content-Type"] = acceptEither, contentJSON
	res, err := c.exchange(ctx, http.MethodPost, header, req.Message.Raw)
	if err != nil {
		return nil, err
	}
	if req.Message.Kind != wire.Request && succeeded(res) {
		return nil, res.discard()
	}
	return res.open(req.Message.ID)
}

// Listen opens a session's GET stream, after the given event if that is not "".
// call is the id of the request whose stream is being resumed, if any.
func (c *Client) Listen(ctx context.Context, req Request, lastEventID string, call wire.ID) (*Response, error) {
	header := c.headerFor(req.Session, req.Header)
	header["Accept"] = acceptStream
	if lastEventID != "" {
		header.Set(mcp.HeaderLastEventID, lastEventID)
	}
	res, err := c.exchange(ctx, http.MethodGet, header, nil)
	if err != nil {
		return nil, err
	}
	if succeeded(res) && !res.Streamed() {
		_ = res.discard()
		return nil, &Error{Fault: WrongAddress, Status: res.http.StatusCode, What: "answered GET without an event stream"}
	}
	return res.open(call)
}

// Discard tells the upstream that a session is no longer needed. If that fails, its own timeout will end it.
func (c *Client) Discard(ctx context.Context, session Session) {
	if session.ID == "" {
		return
	}
	ctx, cancel := Courtesy(ctx)
	defer cancel()
	if res, err := c.exchange(ctx, http.MethodDelete, c.headerFor(session, nil), nil); err == nil {
		_ = res.discard()
	}
}

func (c *Client) headerFor(session Session, passed http.Header) http.Header {
	header := http.Header{"User-Agent": userAgent}
	if session.ID != "" {
		header[mcp.HeaderSessionID] = []string{string(session.ID)}
	}
	if session.Version != "" {
		header[mcp.HeaderProtocolVersion] = []string{string(session.Version)}
	}
	maps.Copy(header, passed)
	maps.Copy(header, c.header)
	return header
}

// follow follows redirects that keep the method and stay with the same
// server, as from /mcp to /mcp/. Any other would take the credentials elsewhere.
func (c *Client) follow(ctx context.Context, authorizer Authorizer, method string, header http.Header, body []byte) (*Response, error) {
	target := c.url
	for redirects := 0; ; redirects++ {
		res, err := c.roundTrip(ctx, authorizer, method, target, header, body)
		if err != nil {
			return nil, err
		}
		status := res.http.StatusCode
		if status != http.StatusTemporaryRedirect && status != http.StatusPermanentRedirect || redirects == maxRedirects {
			return res, nil
		}
		target, err = target.Parse(res.http.Header.Get("Location"))
		if err != nil || config.OriginOf(target) != config.OriginOf(c.url) {
			return res, nil //nolint:nilerr // the redirect itself becomes the error
		}
		_ = res.discard()
	}
}

func (c *Client) roundTrip(ctx context.Context, authorizer Authorizer, method string, target *url.URL, header http.Header, body []byte) (*Response, error) {
	res := new(Response)
	res.ctx, res.cancel = context.WithCancel(ctx)
	req := &http.Request{Method: method, URL: target, Host: c.host, Header: header}
	if body != nil {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		req.Body, _ = req.GetBody()
		req.ContentLength = int64(len(body))
	}
	if authorizer != nil {
		if err := authorizer.Authorize(ctx, req, body); err != nil {
			defer res.cancel()
			return nil, withoutCredentials(ctx, err)
		}
	}
	send := c.overTransport
	if c.direct != nil && len(body) <= maxDirectBody {
		send = c.direct.roundTrip
	}
	sent, on, err := send(res.ctx, req) //nolint:bodyclose // Response.Close does
	if res.http = sent; err != nil {
		defer res.cancel()
		e := transportError(ctx, err, on != unconnected)
		if e.Stale = e.Fault == Broken && on == keptAlive; e.Stale || errors.Is(err, syscall.ECONNREFUSED) {
			c.Close() // a server that is stopping will not serve the other connections either
		}
		return nil, e
	}
	return res, nil
}

// carrier is the kind of connection that a request went on.
type carrier uint8

const (
	unconnected carrier = iota // so nothing was sent
	dialled
	keptAlive
)

// overTransport is direct.roundTrip for any request.
func (c *Client) overTransport(ctx context.Context, req *http.Request) (res *http.Response, on carrier, err error) {
	// The transport asks for a second connection only if it wrote nothing to the first, so each request for one starts afresh.
	// Both hooks run on this goroutine.
	res, err = c.transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { on = unconnected },
		GotConn: func(conn httptrace.GotConnInfo) {
			if on = dialled; conn.Reused {
				on = keptAlive
			}
		},
	})))
	return res, on, err
}
