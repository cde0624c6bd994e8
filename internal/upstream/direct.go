package upstream

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
)

const (
	// A request up to this size fits the socket's buffers, so writing it cannot wait on a server that answers before it reads.
	maxDirectBody = 32 << 10
	maxHeaders    = 1 << 20
)

// direct is a pool of connections on which the caller's own goroutine writes a request and reads its response, both
// with net/http. That package's transport hands each to two more goroutines, which costs a small call a tenth of its
// time and an open stream two stacks. It is left the large requests, and those through a proxy.
type direct struct {
	address string
	tls     *tls.Config // nil for plain HTTP

	mu    sync.Mutex
	idle  []*directConn // the longest idle first
	sweep *time.Timer
	// epoch rises with each retire. A connection from an earlier one is not kept.
	epoch int
}

// newDirect returns nil for a name that only the transport can spell for DNS.
func newDirect(u *url.URL, settings *tls.Config) *direct {
	if strings.ContainsFunc(u.Host, func(c rune) bool { return c > unicode.MaxASCII }) {
		return nil
	}
	d, port := new(direct), "80"
	if u.Scheme == "https" {
		d.tls, port = cmp.Or(settings.Clone(), &tls.Config{MinVersion: tls.VersionTLS12}), "443"
		d.tls.ServerName = u.Hostname()
	}
	d.address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	return d
}

type directConn struct {
	net.Conn
	socket net.Conn
	limit  io.LimitedReader
	in     *bufio.Reader
	since  time.Time
	epoch  int
}

var writers = sync.Pool{New: func() any { return bufio.NewWriter(nil) }}

// roundTrip never repeats a request.
func (d *direct) roundTrip(ctx context.Context, req *http.Request) (_ *http.Response, _ carrier, err error) {
	if err := ctx.Err(); err != nil {
		return nil, unconnected, err
	}
	conn, epoch := d.take()
	on := keptAlive
	if conn == nil {
		if conn, err = d.dial(ctx); err != nil {
			return nil, unconnected, err
		}
		conn.epoch, on = epoch, dialled
	}
	body := &directBody{pool: d, conn: conn, detach: context.AfterFunc(ctx, func() { _ = conn.socket.Close() })}
	res, err := conn.exchange(req)
	if err != nil {
		body.finish(false)
		return nil, on, err
	}
	if body.src, body.reusable = res.Body, !res.Close; res.Body == http.NoBody {
		body.finish(body.reusable)
	}
	res.Body = body
	return res, on, nil
}

func (c *directConn) exchange(req *http.Request) (*http.Response, error) {
	out, _ := writers.Get().(*bufio.Writer)
	out.Reset(c.Conn)
	err := req.Write(out)
	if err == nil {
		err = out.Flush()
	}
	out.Reset(nil)
	if writers.Put(out); err != nil {
		return nil, err
	}
	for c.limit.N = maxHeaders; ; {
		res, err := http.ReadResponse(c.in, req)
		if err != nil || res.StatusCode >= http.StatusOK {
			c.limit.N = math.MaxInt64
			return res, err
		}
	}
}

func (d *direct) dial(ctx context.Context) (*directConn, error) {
	socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", d.address)
	if err != nil {
		return nil, err
	}
	c := &directConn{Conn: socket, socket: socket}
	if d.tls != nil {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		secured := tls.Client(socket, d.tls)
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = socket.Close()
			return nil, err
		}
		c.Conn = secured
	}
	c.limit.R, c.in = c.Conn, bufio.NewReader(&c.limit)
	return c, nil
}

// take returns the connection that was used last and is still open, or nil.
func (d *direct) take() (_ *directConn, epoch int) {
	for {
		d.mu.Lock()
		if epoch = d.epoch; len(d.idle) == 0 {
			d.mu.Unlock()
			return nil, epoch
		}
		last := len(d.idle) - 1
		conn := d.idle[last]
		d.idle = slices.Delete(d.idle, last, last+1)
		d.mu.Unlock()
		if time.Since(conn.since) < idleTimeout && !conn.hasNews() {
			return conn, epoch
		}
		_ = conn.socket.Close()
	}
}

// hasNews reports whether the server has closed an idle connection, or sent something on it.
func (c *directConn) hasNews() bool {
	if c.Conn != c.socket { // TLS may have read a goodbye along with the last response
		_ = c.SetReadDeadline(time.Unix(1, 0))
		_, err := c.in.Peek(1)
		if c.SetReadDeadline(time.Time{}) != nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			return true
		}
	}
	return hasNews(c.socket)
}

func (d *direct) put(conn *directConn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.idle) == maxIdleConns || conn.epoch != d.epoch {
		_ = conn.socket.Close()
		return
	}
	if conn.since, d.idle = time.Now(), append(d.idle, conn); d.sweep == nil {
		d.sweep = time.AfterFunc(idleTimeout, func() { d.closeIdle(idleTimeout) })
	}
}

// retire closes the idle connections now, and the others when their exchanges end.
func (d *direct) retire() {
	d.mu.Lock()
	d.epoch++
	d.mu.Unlock()
	d.closeIdle(0)
}

// closeIdle closes the connections that have idled for that long.
func (d *direct) closeIdle(longer time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.idle = slices.DeleteFunc(d.idle, func(conn *directConn) bool {
		old := time.Since(conn.since) >= longer
		if old {
			_ = conn.socket.Close()
		}
		return old
	})
	if len(d.idle) > 0 {
		d.sweep.Reset(idleTimeout - time.Since(d.idle[0].since))
	} else if d.sweep != nil {
		d.sweep.Stop()
		d.sweep = nil
	}
}

// directBody gives its connection back once it has been read to its end, and otherwise closes it.
type directBody struct {
	pool     *direct
	conn     *directConn
	src      io.Reader
	reusable bool
	// detach keeps the request's context from closing the connection, and reports whether it has come in time.
	detach   func() bool
	finished atomic.Bool
}

func (b *directBody) Read(p []byte) (int, error) {
	n, err := b.src.Read(p) // which after its end does not touch the connection
	if err != nil {
		b.finish(b.reusable && err == io.EOF)
	}
	return n, err
}

func (b *directBody) Close() error {
	b.finish(false)
	return nil
}

func (b *directBody) finish(reuse bool) {
	switch {
	case b.finished.Swap(true):
	case b.detach() && reuse && b.conn.in.Buffered() == 0:
		b.pool.put(b.conn)
	default:
		_ = b.conn.socket.Close()
	}
}
