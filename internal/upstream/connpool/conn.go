package connpool

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// maxHeaderBytes bounds the status line and headers of a response.
const maxHeaderBytes = 1 << 20

type conn struct {
	net.Conn  // the socket, or TLS on top of it
	socket    net.Conn
	limit     io.LimitedReader
	in        *bufio.Reader
	idleSince time.Time
	epoch     int
}

func (p *Pool) dial(ctx context.Context, epoch int) (*conn, error) {
	socket, err := p.options.DialContext(ctx, "tcp", p.address)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: socket, socket: socket, epoch: epoch}
	if p.tls != nil {
		ctx, cancel := context.WithTimeout(ctx, p.options.TLSHandshakeTimeout)
		defer cancel()
		secured := tls.Client(socket, p.tls)
		if err := secured.HandshakeContext(ctx); err != nil {
			c.abort()
			return nil, err
		}
		c.Conn = secured
	}
	c.limit.R, c.in = c.Conn, bufio.NewReader(&c.limit)
	return c, nil
}

// abort closes the socket without TLS's closing alert, which could block.
func (c *conn) abort() { _ = c.socket.Close() }

var writers = sync.Pool{New: func() any { return bufio.NewWriter(nil) }}

// exchange writes a request, and reads the head of its response. It skips 1xx responses.
func (c *conn) exchange(req *http.Request) (*http.Response, error) {
	out, _ := writers.Get().(*bufio.Writer)
	out.Reset(c.Conn)
	err := req.Write(out)
	if err == nil {
		err = out.Flush()
	}
	out.Reset(nil)
	writers.Put(out)
	if err != nil {
		return nil, err
	}
	c.limit.N = maxHeaderBytes
	for {
		res, err := http.ReadResponse(c.in, req)
		if err != nil || res.StatusCode >= http.StatusOK {
			c.limit.N = math.MaxInt64
			return res, err
		}
	}
}

// readable reports whether the server has closed an idle connection, or sent data on it.
func (c *conn) readable() bool {
	if c.Conn != c.socket { // TLS may have buffered a closing alert along with the last response
		_ = c.SetReadDeadline(time.Unix(1, 0))
		_, err := c.in.Peek(1)
		if c.SetReadDeadline(time.Time{}) != nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			return true
		}
	}
	return Readable(c.socket)
}

// body is a response body. If it is read to its end, its connection goes back to the pool.
type body struct {
	pool      *Pool
	conn      *conn
	src       io.Reader
	keepAlive bool
	// unwatch stops the request's context from closing the connection. It returns false if that is too late.
	unwatch  func() bool
	released atomic.Bool
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.src.Read(p) // after its end, src no longer touches the connection
	if err != nil {
		b.release(b.keepAlive && err == io.EOF)
	}
	return n, err
}

func (b *body) Close() error {
	b.release(false)
	return nil
}

func (b *body) release(reuse bool) {
	if b.released.Swap(true) {
		return
	}
	open := b.unwatch()
	if open && reuse && b.conn.in.Buffered() == 0 {
		b.pool.putIdle(b.conn)
	} else {
		b.conn.abort()
	}
}
