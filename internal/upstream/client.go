// Package upstream makes single HTTP exchanges with an MCP server, and says
// precisely how each one failed. It sends a request again only after a redirect
// or a rejected token. Every other retry is its caller's decision.
package upstream

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
)

const maxRedirects = 3

// SessionID is the id that an upstream gave its session. Clients never see it.
type SessionID string

// Session is what each request in a legacy session carries. The zero value is
// no session. An upstream that keeps no state leaves ID empty.
type Session struct {
	ID      SessionID
	Version wire.Version
	Cookies Cookies
	// Replica is where the session lives. It is "" for an upstream that has one endpoint.
	Replica ReplicaID
	// Account names the caller's sign-in with which the session was opened. It is "" for the operator's credentials.
	Account string
}

// ReplicaID names one of an upstream's endpoints, in the same way on every instance.
type ReplicaID string

// Request is one message for the upstream.
type Request struct {
	Message wire.Message
	Session Session
	// Header holds the client's headers that are to be passed on.
	Header http.Header
	// CookieJar, if it is not nil, is told when the response changes the session's cookies.
	CookieJar CookieJar
}

// Client sends MCP messages to one address, with one credential.
type Client struct {
	*Transport
	// Authorizer is nil if the configured headers are all that a request needs.
	Authorizer Authorizer
	// Identity adds who is calling, unless it is nil.
	Identity Authorizer
}

// CookieJar keeps a session's cookies for later requests.
type CookieJar interface {
	KeepCookies(ctx context.Context, cookies Cookies)
}

var (
	acceptEither = []string{"application/json, " + sse.ContentType}
	acceptStream = []string{sse.ContentType}
	contentJSON  = []string{"application/json"}
	userAgent    = []string{"breakwater"}
)

// Post sends a message. The response is nil if the message is not a request and
// the upstream accepted it. The error is always an *Error.
func (c Client) Post(ctx context.Context, req Request) (*Response, error) {
	header := c.headerFor(req.Session, req.Header)
	header["Accept"], header["Content-Type"] = acceptEither, contentJSON
	res, err := c.sendAuthorized(ctx, http.MethodPost, header, req.Message.Bytes())
	if err != nil {
		return nil, err
	}
	res.session = req.Session
	res.session.Cookies = c.cookiesAfter(req.Session.Cookies, res.http.Header)
	if res.session.Cookies != req.Session.Cookies && req.CookieJar != nil {
		req.CookieJar.KeepCookies(ctx, res.session.Cookies)
	}
	switch {
	case req.Message.Kind != wire.Request && res.succeeded():
		res.discard()
		return nil, nil
	case res.promisesAnswer(req.Message.ID):
		res.discard()
		c.answersOnStream.Store(true)
		return nil, ErrAnswerOnStream
	default:
		return res.open(req.Message.ID)
	}
}

// OpenStream opens a session's GET stream, after the given event if that is not "".
// To resume the stream of a call, req.Message holds the id of that call.
func (c Client) OpenStream(ctx context.Context, req Request, lastEventID string) (*Response, error) {
	header := c.headerFor(req.Session, req.Header)
	header["Accept"] = acceptStream
	if lastEventID != "" {
		header.Set(mcp.HeaderLastEventID, lastEventID)
	}
	res, err := c.sendAuthorized(ctx, http.MethodGet, header, nil)
	if err != nil {
		return nil, err
	}
	if res.succeeded() && !res.Streamed() {
		res.discard()
		return nil, &Error{Fault: WrongAddress, Status: res.http.StatusCode, Description: "answered GET without an event stream"}
	}
	return res.open(req.Message.ID)
}

// EndSession sends DELETE for a session. If that fails, the upstream's own timeout has to end the session.
func (c Client) EndSession(ctx context.Context, session Session) {
	if session.ID == "" {
		return
	}
	ctx, cancel := BestEffort(ctx)
	defer cancel()
	if res, err := c.sendAuthorized(ctx, http.MethodDelete, c.headerFor(session, nil), nil); err == nil {
		res.discard()
	}
}

func (c Client) headerFor(session Session, fromClient http.Header) http.Header {
	header := http.Header{"User-Agent": userAgent}
	if session.ID != "" {
		header[mcp.HeaderSessionID] = []string{string(session.ID)}
	}
	if session.Version != "" {
		header[mcp.HeaderProtocolVersion] = []string{string(session.Version)}
	}
	maps.Copy(header, fromClient)
	maps.Copy(header, c.header)
	if session.Cookies != "" {
		c.addCookies(header, session.Cookies)
	}
	return header
}

// followRedirects follows the redirects that keep the method and the origin, as
// from /mcp to /mcp/. Any other would take the credentials to another server.
func (c Client) followRedirects(ctx context.Context, method string, header http.Header, body []byte) (*Response, error) {
	address := c.url
	for redirects := 0; ; redirects++ {
		res, err := c.roundTrip(ctx, method, address, header, body)
		if err != nil {
			return nil, err
		}
		keepsMethod := res.http.StatusCode == http.StatusTemporaryRedirect || res.http.StatusCode == http.StatusPermanentRedirect
		if !keepsMethod || redirects == maxRedirects {
			return res, nil
		}
		address, err = address.Parse(res.http.Header.Get("Location"))
		if err != nil || config.OriginOf(address) != config.OriginOf(c.url) {
			return res, nil //nolint:nilerr // the redirect itself becomes the error
		}
		res.discard()
	}
}

func (c Client) roundTrip(ctx context.Context, method string, address *url.URL, header http.Header, body []byte) (*Response, error) {
	req := &http.Request{Method: method, URL: address, Host: c.header.Get("Host"), Header: header}
	if body != nil {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		req.Body, _ = req.GetBody()
		req.ContentLength = int64(len(body))
	}
	for _, authorizer := range [...]Authorizer{c.Identity, c.Authorizer} {
		if authorizer == nil {
			continue
		}
		if err := authorizer.Authorize(ctx, req, body); err != nil {
			return nil, credentialError(ctx, err)
		}
	}
	res, err := c.send(ctx, req) //nolint:bodyclose // Response.Close closes it
	if err != nil {
		return nil, err
	}
	return &Response{ctx: ctx, client: c, http: res, buffer: messageBuffer{ctx: ctx}}, nil
}
