package upstream

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/testkit"
)

// serveRaw answers each request with the same bytes, on one connection at a time.
func serveRaw(t *testing.T, response string, hangUp bool) (url string, dials *atomic.Int64, served chan struct{}) {
	t.Helper()
	listener := nettest.Listen(t, "127.0.0.1:0")
	dials, served = new(atomic.Int64), make(chan struct{}, 3)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			dials.Add(1)
			in := bufio.NewReader(conn)
			for req, err := http.ReadRequest(in); err == nil; req, err = http.ReadRequest(in) {
				_, _ = io.Copy(io.Discard, req.Body)
				if _, _ = io.WriteString(conn, response); hangUp {
					_ = conn.Close()
				}
				served <- struct{}{}
			}
			_ = conn.Close()
		}
	}()
	return "http://" + listener.Addr().String(), dials, served
}

func TestConnectionIsUsedAgainOnlyIfItsLastExchangeEndedCleanly(t *testing.T) {
	const body, head = `{"jsonrpc":"2.0","id":1,"result":{}}`, "HTTP/1.1 200 OK\r\nContent-Length: 36\r\n"
	for name, c := range map[string]struct {
		response string
		hangUp   bool
		fault    Fault
		dials    int64
	}{
		"plain":               {response: head + "\r\n" + body, dials: 1},
		"chunked":             {response: "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n24\r\n" + body + "\r\n0\r\n\r\n", dials: 1},
		"after early hints":   {response: "HTTP/1.1 103 Early Hints\r\n\r\n" + head + "\r\n" + body, dials: 1},
		"asked to close":      {response: head + "Connection: close\r\n\r\n" + body, dials: 3},
		"closed unannounced":  {response: head + "\r\n" + body, hangUp: true, dials: 3},
		"one answer too many": {response: strings.Repeat(head+"\r\n"+body, 2), dials: 3},
		"cut short":           {response: head + "\r\n" + body[:9], hangUp: true, fault: Broken, dials: 3},
		"endless headers":     {response: head + strings.Repeat("X: y\r\n", maxHeaders/5), fault: Broken, dials: 3},
	} {
		t.Run(name, func(t *testing.T) {
			url, dials, served := serveRaw(t, c.response, c.hangUp)
			client, err := NewClient(config.Connection{URL: url}, nil)
			require.NoError(t, err)
			defer client.Close()
			for range 3 {
				res, err := client.Post(t.Context(), Request{Message: wire.NewRequest("1", wire.Ping, "")})
				if err == nil {
					_, err = res.Next()
					res.Close()
				}
				if testkit.Receive(t, served); c.fault == "" {
					require.NoError(t, err)
				} else {
					require.Equal(t, c.fault, AsError(err).Fault)
				}
			}
			require.Equal(t, c.dials, dials.Load())
		})
	}
}

// corked sends all that is written after cork in one piece, and keeps its socket open.
type corked struct {
	net.Conn
	held *bytes.Buffer
}

func (c *corked) Write(p []byte) (int, error) {
	if c.held != nil {
		return c.held.Write(p)
	}
	return c.Conn.Write(p)
}

func TestConnectionIsNotUsedAgainAfterAGoodbyeInTLS(t *testing.T) {
	certificate, listener := nettest.NewCertificate(t), nettest.Listen(t, "127.0.0.1:0")
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			defer socket.Close()
			cork := &corked{Conn: socket}
			conn := tls.Server(cork, &tls.Config{Certificates: []tls.Certificate{certificate.Pair}})
			_, _ = http.ReadRequest(bufio.NewReader(conn))
			cork.held = new(bytes.Buffer)
			_, _ = io.WriteString(conn, "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")
			_ = conn.CloseWrite()
			_ = socket.SetWriteDeadline(time.Time{})
			_, _ = cork.held.WriteTo(socket)
		}
	}()
	client, err := NewClient(config.Connection{URL: "https://" + listener.Addr().String(), CA: certificate.Cert}, nil)
	require.NoError(t, err)
	defer client.Close()
	for range 3 {
		_, err := client.Post(t.Context(), Request{Message: wire.NewNotification(wire.Initialized, "")})
		require.NoError(t, err)
	}
}

func TestConnectionsAreRetiredWithOneThatTheServerDrops(t *testing.T) {
	var dials atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); bytes.Contains(body, []byte(wire.CallTool)) {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"result":{}}`)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			dials.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	client, err := NewClient(config.Connection{URL: server.URL}, nil)
	require.NoError(t, err)
	defer client.Close()
	begin := func() (finish func()) {
		res, err := client.Post(t.Context(), Request{Message: wire.NewRequest("1", wire.Ping, "")})
		require.NoError(t, err)
		return func() {
			defer res.Close()
			_, err := res.Next()
			require.NoError(t, err)
		}
	}

	busy, idle, dropped := begin(), begin(), begin()
	idle()
	dropped()
	_, err = client.Post(t.Context(), Request{Message: wire.NewRequest("1", wire.CallTool, `{"name":"write"}`)})
	require.True(t, AsError(err).Stale)
	busy()
	require.EqualValues(t, 3, dials.Load())
	begin()()
	require.EqualValues(t, 4, dials.Load())
}
