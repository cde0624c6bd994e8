package upstream

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/upstream/connpool"
)

const (
	dialTimeout = 10 * time.Second
	// Node and uvicorn close a connection that has been idle for 5 s.
	idleTimeout  = 4 * time.Second
	maxIdleConns = 256
)

// Dialer opens a network connection.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// DialTCP is the Dialer for real servers.
var DialTCP Dialer = (&net.Dialer{Timeout: dialTimeout}).DialContext

// Transport holds the connections to one address, and the headers that the config sets for it.
type Transport struct {
	// Secrets are hidden in every error from the server.
	Secrets []string
	// Keys seal the cookies of sessions, if there is a key.
	Keys secret.Keyring
	// Replica is put into each session that is opened here.
	Replica ReplicaID

	url            *url.URL
	header         http.Header
	notRunStatuses []int

	// pool sends the small requests, and standard the rest. pool is nil if it cannot be used, as behind a proxy.
	pool     *connpool.Pool
	standard *http.Transport
	// sockets holds the open connections of standard, for Thaw.
	sockets sync.Map
	// standardUsedAt is when standard last got a response, in Unix nanoseconds.
	standardUsedAt atomic.Int64
	idleLimit      connpool.IdleLimit

	answersOnStream, isBridge atomic.Bool
}

// NewTransport returns a transport with no connection yet. Its errors contain no secret.
func NewTransport(conn config.Connection, dial Dialer) (*Transport, error) {
	tlsConfig, err := conn.TLS()
	if err != nil {
		return nil, err
	}
	t := &Transport{header: http.Header{}, Secrets: conn.Secrets(), notRunStatuses: conn.NotRunStatuses, idleLimit: connpool.IdleLimit{Max: idleTimeout}}
	t.standard = &http.Transport{
		DialContext: t.tracking(dial), Proxy: http.ProxyFromEnvironment, DisableCompression: true,
		TLSClientConfig: tlsConfig, TLSHandshakeTimeout: dialTimeout, IdleConnTimeout: idleTimeout, MaxIdleConnsPerHost: maxIdleConns,
		Protocols: new(http.Protocols), OnProxyConnectResponse: checkTunnel,
	}
	// Go's HTTP/2 client sends a POST again when the server resets its stream
	// with PROTOCOL_ERROR, though the server may have run it.
	t.standard.Protocols.SetHTTP1(true)
	if conn.Proxy != "" {
		proxy, err := parseURL("proxy", conn.Proxy)
		if err != nil {
			return nil, err
		}
		t.standard.Proxy = http.ProxyURL(proxy)
	}
	t.url, err = parseURL("url", conn.URL)
	if err != nil {
		return nil, err
	}
	if user := t.url.User; user != nil {
		password, _ := user.Password()
		t.header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
		t.url.User = nil
	}
	for name, value := range conn.Headers {
		t.header.Set(name, value)
	}
	if proxy, err := t.standard.Proxy(&http.Request{URL: t.url}); proxy == nil && err == nil {
		t.pool = connpool.New(t.url, connpool.Options{
			DialContext: dial, TLSClientConfig: tlsConfig, TLSHandshakeTimeout: dialTimeout, IdleConnTimeout: &t.idleLimit, MaxIdleConns: maxIdleConns,
		})
	}
	return t, nil
}

func parseURL(key, text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: it is not a valid URL", key) // err would quote the URL, which may hold a secret
	}
	return u, nil
}

// send makes one round trip. Its error is an *Error that says whether the request may have arrived.
func (t *Transport) send(ctx context.Context, req *http.Request) (*http.Response, error) {
	roundTrip := t.roundTripStandard
	if t.pool != nil && req.ContentLength <= connpool.MaxBody {
		roundTrip = t.pool.RoundTrip
	}
	// http.Transport asks for a second connection only if it wrote nothing to the
	// first, so GetConn resets what is known. Both hooks run on this goroutine.
	var got httptrace.GotConnInfo
	res, err := roundTrip(req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { got = httptrace.GotConnInfo{} },
		GotConn: func(info httptrace.GotConnInfo) { got = info },
	})))
	if err == nil {
		t.idleLimit.Honour(res.Header)
		return res, nil
	}
	e := transportError(ctx, err, got.Conn != nil)
	e.Stale = e.Fault == Broken && got.Reused
	if e.Stale {
		t.idleLimit.ClosedAfter(got.IdleTime)
	}
	if e.Stale || errors.Is(err, syscall.ECONNREFUSED) {
		t.Close() // a server that is stopping will not serve the other connections either
	}
	return nil, e
}

// roundTripStandard applies the idle limit to http.Transport, whose own limit cannot be changed.
func (t *Transport) roundTripStandard(req *http.Request) (*http.Response, error) {
	if limit := t.idleLimit.Get(); limit < idleTimeout && time.Since(time.Unix(0, t.standardUsedAt.Load())) > limit {
		t.standard.CloseIdleConnections()
	}
	defer func() { t.standardUsedAt.Store(time.Now().UnixNano()) }()
	return t.standard.RoundTrip(req)
}

// Close closes the idle connections. Requests in progress go on.
func (t *Transport) Close() {
	t.standard.CloseIdleConnections()
	if t.pool != nil {
		t.pool.CloseIdleConnections()
	}
}

// Thaw closes the idle connections if any may have died while the process was
// frozen. http.Transport would notice too late, and a write that is sent on a
// dead connection can be neither confirmed nor repeated.
func (t *Transport) Thaw(frozenFor time.Duration) {
	suspect := frozenFor > time.Second // after a longer freeze, even a connection that looks open is not trusted
	for socket := range t.sockets.Range {
		socket, _ := socket.(net.Conn)
		suspect = suspect || connpool.Readable(socket)
	}
	if suspect {
		t.Close()
	}
}

// tracking returns a dialer whose connections are in t.sockets while they are open.
func (t *Transport) tracking(dial Dialer) Dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		t.sockets.Store(socket, nil)
		return trackedConn{socket, &t.sockets}, nil
	}
}

type trackedConn struct {
	net.Conn
	sockets *sync.Map
}

func (c trackedConn) Close() error {
	c.sockets.Delete(c.Conn)
	return c.Conn.Close()
}
