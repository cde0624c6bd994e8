package bridge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/egress"
)

const (
	dialTimeout = 30 * time.Second
	// endpointWait is how long a stream may lack its endpoint event before the bridge tests whether the server speaks streamable HTTP.
	endpointWait = 2 * time.Second
	// typeTestLimit bounds that test.
	typeTestLimit = 5 * time.Second
)

var (
	errNoEndpoint = &failure{cause: "did not send the endpoint event that begins an HTTP+SSE stream; check its url and type"}
	errWrongType  = &failure{cause: `speaks streamable HTTP, not HTTP+SSE; set its type to "http", which needs no bridge`, setting: "type"}
)

// sseConn is a Conn over the HTTP+SSE transport of 2024-11-05: a GET stream, whose first event says where to POST.
type sseConn struct {
	conn     config.Connection
	client   *http.Client
	events   *sse.Reader
	endpoint string
	cancel   context.CancelCauseFunc
	// authorization is the latest header that the gateway has passed on, or nil. The bridge's own messages use it too.
	authorization atomic.Pointer[string]
}

// Stream returns the backend that connects to an HTTP+SSE server.
func Stream(conn config.Connection) Backend {
	return Backend{Protocol: wire.LatestLegacy, secrets: conn.Secrets(), Dial: func(dialling context.Context) (Conn, error) {
		client, err := egress.System().Client(conn, egress.Anywhere)
		if err != nil {
			return nil, err
		}
		client.Jar, _ = cookiejar.New(nil) // for a balancer that sticks by cookie; it cannot fail without options
		client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
			if len(via) > 3 || next.Method != via[0].Method || config.OriginOf(next.URL) != config.OriginOf(via[0].URL) {
				return http.ErrUseLastResponse // the configured headers must not go to another server
			}
			return nil
		}
		ctx, cancel := context.WithCancelCause(context.WithoutCancel(dialling))
		s := &sseConn{conn: conn, client: client, cancel: cancel}
		defer context.AfterFunc(dialling, s.Close)()
		defer time.AfterFunc(dialTimeout, func() { cancel(errNoEndpoint) }).Stop()
		if err := s.dial(ctx); err != nil {
			s.Close()
			return nil, err
		}
		return s, nil
	}}
}

// dial opens the stream. A streamable HTTP server may refuse that GET, answer it with something else, or stay silent on it.
func (s *sseConn) dial(ctx context.Context) error {
	var connected atomic.Bool
	defer time.AfterFunc(endpointWait, func() {
		if s.speaksStreamable(ctx) && !connected.Load() {
			s.cancel(errWrongType)
		}
	}).Stop()
	res, err := s.do(ctx, http.MethodGet, s.conn.URL, nil)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = res.Body.Close() })
		err = s.readEndpoint(ctx, res)
	}
	connected.Store(err == nil)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case res == nil:
		return networkFailure("cannot be reached", err)
	case !wasRefused(err) && s.speaksStreamable(ctx):
		return errWrongType
	default:
		return err
	}
}

func (s *sseConn) readEndpoint(ctx context.Context, res *http.Response) error {
	if res.StatusCode != http.StatusOK {
		return statusFailure(ctx, res)
	}
	body, _, err := upstream.Decompress(res)
	if err != nil {
		return errNoEndpoint
	}
	s.events = sse.NewReader(body, maxMessage)
	for {
		event, err := s.events.Next()
		if err != nil || event.Rest != nil {
			return errNoEndpoint
		}
		if event.Name != "endpoint" {
			continue
		}
		endpoint, err := res.Request.URL.Parse(strings.TrimSpace(string(event.Data)))
		if err != nil || config.OriginOf(endpoint) != config.OriginOf(res.Request.URL) {
			return &failure{cause: "sent an endpoint event that points to another server"}
		}
		s.endpoint = endpoint.String()
		return nil
	}
}

// speaksStreamable reports whether the stream's address takes a handshake by POST.
func (s *sseConn) speaksStreamable(ctx context.Context) bool {
	conn := s.conn
	conn.Headers = s.headers(ctx)
	transport, err := upstream.NewTransport(conn, upstream.DialTCP)
	if err != nil {
		return false
	}
	defer transport.Close()
	ctx, cancel := context.WithTimeout(ctx, typeTestLimit)
	defer cancel()
	client := upstream.Client{Transport: transport}
	handshake, err := client.Connect(ctx, "")
	client.EndSession(ctx, handshake.Session)
	return err == nil
}

// headers returns the configured headers, and the Authorization that the gateway has passed on.
func (s *sseConn) headers(ctx context.Context) map[string]string {
	if value, given := authorizationOf(ctx); given {
		s.authorization.Store(&value)
	}
	headers := map[string]string{}
	if value := s.authorization.Load(); value != nil && *value != "" {
		headers["Authorization"] = *value
	}
	maps.Copy(headers, s.conn.Headers)
	return headers
}

// do sends a request. Its errors leave out the address, which may contain a key.
func (s *sseConn) do(ctx context.Context, method, address string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the server's address is not a valid URL")
	}
	for name, value := range s.headers(ctx) {
		req.Header.Set(name, value)
	}
	req.Header.Set("Accept", sse.ContentType)
	if body != nil {
		req.Header.Set("Accept", "*/*")
		req.Header.Set("Content-Type", "application/json")
	}
	res, err := s.client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return res, err
}

// networkFailure quotes only the innermost error, since the ones around it name addresses.
func networkFailure(cause string, err error) *failure {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return &failure{cause: cause, detail: ": " + err.Error()}
}

// passedOn holds the statuses that the gateway gets as they are. Each says that the request has not run, and what to do about it.
var passedOn = []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestEntityTooLarge, http.StatusTooManyRequests}

func statusFailure(ctx context.Context, res *http.Response) *failure {
	f := &failure{cause: strings.TrimSpace(fmt.Sprintf("answered HTTP %d %s", res.StatusCode, http.StatusText(res.StatusCode)))}
	if !slices.Contains(passedOn, res.StatusCode) {
		return f
	}
	f.status, f.header = res.StatusCode, http.Header{"Retry-After": res.Header["Retry-After"]}
	if _, signsIn := authorizationOf(ctx); signsIn {
		f.header["Www-Authenticate"] = upstream.ChallengeLines(res.Header)
	}
	return f
}

// Send implements Conn.
func (s *sseConn) Send(ctx context.Context, message []byte) error {
	res, err := s.do(ctx, http.MethodPost, s.endpoint, message)
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case op != nil && op.Op == "dial":
		return s.closeAsGone()
	case err != nil:
		return networkFailure("broke off the exchange", err)
	}
	_ = res.Body.Close()
	switch {
	case res.StatusCode == http.StatusNotFound:
		return s.closeAsGone()
	case res.StatusCode/100 != 2:
		return statusFailure(ctx, res)
	default:
		return nil
	}
}

// closeAsGone ends a stream to which no message can be sent any more, and returns ErrGone.
func (s *sseConn) closeAsGone() error {
	s.Close()
	return ErrGone
}

// Receive implements Conn.
func (s *sseConn) Receive() ([]byte, error) {
	for {
		event, err := s.events.Next()
		switch {
		case err != nil:
			return nil, &failure{cause: "has lost its HTTP+SSE stream"}
		case event.Rest != nil:
			return nil, errTooLarge
		case event.Name == "" || event.Name == "message":
			return bytes.TrimPrefix(event.Data, []byte("\uFEFF")), nil
		}
	}
}

// Close implements Conn.
func (s *sseConn) Close() { s.cancel(nil) }
