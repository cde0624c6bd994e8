package connpool

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/testkit"
)

// counted is a server that counts its connections, and an http.Client that reaches it through a pool.
type counted struct {
	url          string
	client       *http.Client
	opened, open atomic.Int64
}

func serve(t *testing.T, o Options, handler http.HandlerFunc) *counted {
	t.Helper()
	c, server := new(counted), httptest.NewUnstartedServer(handler)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			c.opened.Add(1)
			c.open.Add(1)
		case http.StateClosed:
			c.open.Add(-1)
		default:
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	require.NoError(t, err)
	o.DialContext = new(net.Dialer).DialContext
	c.url, c.client = server.URL, &http.Client{Transport: New(address, o)}
	t.Cleanup(c.client.CloseIdleConnections)
	return c
}

func (c *counted) get(ctx context.Context, t *testing.T) io.ReadCloser {
	t.Helper()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url, nil)
	require.NoError(t, err)
	res, err := c.client.Do(req)
	require.NoError(t, err)
	return res.Body
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

func readHello(t *testing.T, body io.ReadCloser) {
	t.Helper()
	defer body.Close()
	text, err := io.ReadAll(body)
	require.NoError(t, err)
	require.Equal(t, "hello", string(text))
}

func TestPoolKeepsAtMostMaxIdleConns(t *testing.T) {
	c := serve(t, Options{MaxIdleConns: 2, IdleConnTimeout: &IdleLimit{Max: time.Hour}}, hello)
	for _, body := range []io.ReadCloser{c.get(t.Context(), t), c.get(t.Context(), t), c.get(t.Context(), t)} {
		readHello(t, body)
	}
	testkit.Until(t, "the third connection is closed", func() bool { return c.open.Load() == 2 })
	readHello(t, c.get(t.Context(), t))
	require.EqualValues(t, 3, c.opened.Load())
}

func TestIdleConnectionIsClosedInTime(t *testing.T) {
	c := serve(t, Options{MaxIdleConns: 2, IdleConnTimeout: &IdleLimit{Max: time.Millisecond}}, hello)
	readHello(t, c.get(t.Context(), t))
	testkit.Until(t, "the connection is closed", func() bool { return c.open.Load() == 0 })
}

func TestUnreadBodyClosesItsConnection(t *testing.T) {
	c := serve(t, Options{MaxIdleConns: 2, IdleConnTimeout: &IdleLimit{Max: time.Hour}}, hello)
	require.NoError(t, c.get(t.Context(), t).Close())
	readHello(t, c.get(t.Context(), t))
	require.EqualValues(t, 2, c.opened.Load())
}

func TestContextEndsAStream(t *testing.T) {
	c := serve(t, Options{MaxIdleConns: 2, IdleConnTimeout: &IdleLimit{Max: time.Hour}}, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	ctx, cancel := context.WithCancel(t.Context())
	body := c.get(ctx, t)
	defer body.Close()
	cancel()
	_, err := io.ReadAll(body)
	require.ErrorIs(t, err, net.ErrClosed)
}
