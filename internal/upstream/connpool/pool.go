// Package connpool is an HTTP/1.1 transport for small requests to one server.
//
// The caller's own goroutine writes the request and reads the response.
// http.Transport uses two more goroutines for each connection, which costs a
// small call a tenth of its time, and an open stream two stacks.
package connpool

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

// MaxBody is the largest request body to send through a Pool. It fits the socket's
// buffers, so writing it cannot block on a server that answers before it reads.
const MaxBody = 32 << 10

// sweepEvery is how often idle connections are looked at, and so how exactly the pool learns when the server closes them.
const sweepEvery = 250 * time.Millisecond

// Options have the same meaning as the fields of http.Transport.
type Options struct {
	DialContext         func(ctx context.Context, network, address string) (net.Conn, error)
	TLSClientConfig     *tls.Config
	TLSHandshakeTimeout time.Duration
	IdleConnTimeout     *IdleLimit
	MaxIdleConns        int
}

// Pool is an http.RoundTripper that never sends a request twice. It calls httptrace's GetConn and GotConn hooks.
type Pool struct {
	options Options
	address string
	tls     *tls.Config // nil for plain HTTP

	mu    sync.Mutex
	idle  []*conn // the longest idle first
	sweep *time.Timer
	// epoch rises with each CloseIdleConnections. A connection from an earlier epoch is not reused.
	epoch int
}

// New returns a pool that sends every request to the given server. It returns nil
// if this system cannot check an idle socket, or the host name needs IDNA encoding.
func New(server *url.URL, o Options) *Pool {
	if !canPeek || strings.ContainsFunc(server.Host, func(c rune) bool { return c > unicode.MaxASCII }) {
		return nil
	}
	p, port := &Pool{options: o}, "80"
	if server.Scheme == "https" {
		p.tls, port = cmp.Or(o.TLSClientConfig.Clone(), &tls.Config{MinVersion: tls.VersionTLS12}), "443"
		p.tls.ServerName = server.Hostname()
	}
	p.address = net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), port))
	return p
}

// RoundTrip implements http.RoundTripper.
func (p *Pool) RoundTrip(req *http.Request) (*http.Response, error) {
	c, err := p.get(req.Context())
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	b := &body{pool: p, conn: c, unwatch: context.AfterFunc(req.Context(), c.abort)}
	res, err := c.exchange(req)
	if err != nil {
		b.release(false)
		return nil, err
	}
	b.src, b.keepAlive = res.Body, !res.Close
	if res.Body == http.NoBody {
		b.release(b.keepAlive)
	}
	res.Body = b
	return res, nil
}

// get returns an idle connection, or else a new one.
func (p *Pool) get(ctx context.Context) (_ *conn, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	trace := httptrace.ContextClientTrace(ctx)
	if trace != nil && trace.GetConn != nil {
		trace.GetConn(p.address)
	}
	c, epoch := p.takeIdle()
	reused := c != nil
	if !reused {
		c, err = p.dial(ctx, epoch)
		if err != nil {
			return nil, err
		}
	}
	if trace != nil && trace.GotConn != nil {
		info := httptrace.GotConnInfo{Conn: c.Conn, Reused: reused, WasIdle: reused}
		if reused {
			info.IdleTime = time.Since(c.idleSince)
		}
		trace.GotConn(info)
	}
	return c, nil
}

// takeIdle returns the most recently used connection that is still open, or nil.
func (p *Pool) takeIdle() (_ *conn, epoch int) {
	for {
		p.mu.Lock()
		epoch = p.epoch
		last := len(p.idle) - 1
		if last < 0 {
			p.mu.Unlock()
			return nil, epoch
		}
		c := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		p.mu.Unlock()
		if p.usable(c) {
			return c, epoch
		}
		c.abort()
	}
}

// usable reports whether an idle connection can take a request. If the server has closed the connection, it shortens the idle limit.
func (p *Pool) usable(c *conn) bool {
	idleFor := time.Since(c.idleSince)
	if idleFor >= p.options.IdleConnTimeout.Get() {
		return false
	}
	if c.readable() {
		p.options.IdleConnTimeout.ClosedAfter(idleFor)
		return false
	}
	return true
}

func (p *Pool) putIdle(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == p.options.MaxIdleConns || c.epoch != p.epoch {
		c.abort()
		return
	}
	c.idleSince = time.Now()
	p.idle = append(p.idle, c)
	if p.sweep == nil {
		p.sweep = time.AfterFunc(sweepEvery, p.closeUnusable)
	}
}

// CloseIdleConnections closes the idle connections now, and the others when their responses end.
func (p *Pool) CloseIdleConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.epoch++
	p.closeOldestWhile(func(*conn) bool { return true })
}

func (p *Pool) closeUnusable() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeOldestWhile(func(c *conn) bool { return !p.usable(c) })
}

// closeOldestWhile must be called with the lock held.
func (p *Pool) closeOldestWhile(unwanted func(*conn) bool) {
	for len(p.idle) > 0 && unwanted(p.idle[0]) {
		p.idle[0].abort()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	if len(p.idle) > 0 {
		p.sweep.Reset(sweepEvery)
	} else if p.sweep != nil {
		p.sweep.Stop()
		p.sweep = nil
	}
}
