package upstream

import (
	"bufio"
	"bytes"
	"cmp"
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

const (
	result = `{"jsonrpc":"2.0","id":1,"result":{}}`
	head   = "HTTP/1.1 200 OK\r\nContent-Length: 36\r\n"
	whole  = head + "\r\n" + result
)

var write = wire.NewRequest("1", wire.CallTool, `{"name":"write"}`)

func newClient(t *testing.T, conn config.Connection) Client {
	t.Helper()
	transport, err := NewTransport(conn, DialTCP)
	require.NoError(t, err)
	t.Cleanup(transport.Close)
	return Client{Transport: transport}
}

// post sends a request and returns its answer.
func post(t *testing.T, client Client, m wire.Message) (Frame, error) {
	t.Helper()
	res, err := client.Post(t.Context(), Request{Message: m})
	if err != nil {
		return Frame{}, err
	}
	defer res.Close()
	answer, err := res.ReadFrames(func(Frame) error { return nil })
	if err == nil {
		err = answer.Buffer()
	}
	return answer, err
}

// rawServer counts the requests that it has read, and lets a script answer each on the bare connection.
type rawServer struct {
	url             string
	dials, requests atomic.Int64
	served          chan struct{}
}

func serveRaw(t *testing.T, script func(conn *net.TCPConn, request int64)) *rawServer {
	t.Helper()
	listener := nettest.Listen(t, "127.0.0.1:0")
	s := &rawServer{url: "http://" + listener.Addr().String(), served: make(chan struct{}, 10)}
	serve := func(conn net.Conn) {
		defer conn.Close()
		in := bufio.NewReader(conn)
		for req, err := http.ReadRequest(in); err == nil; req, err = http.ReadRequest(in) {
			_, _ = io.Copy(io.Discard, req.Body)
			script(conn.(*net.TCPConn), s.requests.Add(1))
			s.served <- struct{}{}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.dials.Add(1)
			go serve(conn)
		}
	}()
	return s
}

func send(response string) func(*net.TCPConn) {
	return func(conn *net.TCPConn) { _, _ = io.WriteString(conn, response) }
}

func sendAndClose(response string) func(*net.TCPConn) {
	return func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, response)
		_ = conn.Close()
	}
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}

// onBothTransports runs a test on connpool and on http.Transport.
func onBothTransports(t *testing.T, test func(t *testing.T, connect func(url string) Client)) {
	t.Helper()
	t.Run("connpool", func(t *testing.T) {
		test(t, func(url string) Client {
			client := newClient(t, config.Connection{URL: url})
			require.NotNil(t, client.pool)
			return client
		})
	})
	t.Run("http.Transport", func(t *testing.T) {
		test(t, func(url string) Client {
			client := newClient(t, config.Connection{URL: url})
			client.pool = nil
			return client
		})
	})
}

func TestRequestIsSentAtMostOnce(t *testing.T) {
	for name, c := range map[string]struct {
		respond func(*net.TCPConn)
		fault   Fault
		// silent says that the connection broke before the head of a response had come.
		silent bool
	}{
		"answered":                 {respond: send(whole)},
		"answered in chunks":       {respond: send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n24\r\n" + result + "\r\n0\r\n\r\n")},
		"answered after 103":       {respond: send("HTTP/1.1 103 Early Hints\r\n\r\n" + whole)},
		"answered and closed":      {respond: sendAndClose(head + "Connection: close\r\n\r\n" + result)},
		"closed without a word":    {respond: sendAndClose(""), fault: Broken, silent: true},
		"reset":                    {respond: reset, fault: Broken, silent: true},
		"closed in the headers":    {respond: sendAndClose(head), fault: Broken, silent: true},
		"closed in the body":       {respond: sendAndClose(whole[:len(whole)-9]), fault: Broken},
		"not HTTP":                 {respond: sendAndClose("SSH-2.0\r\n\r\n"), fault: Broken, silent: true},
		"endless headers":          {respond: sendAndClose(head + strings.Repeat("X: y\r\n", 2<<20)), fault: Broken, silent: true},
		"503":                      {respond: send("HTTP/1.1 503 Unavailable\r\nContent-Length: 0\r\n\r\n"), fault: ServerError},
		"answered another request": {respond: send(strings.Replace(whole, `"id":1`, `"id":2`, 1)), fault: Malformed},
	} {
		for connection, earlier := range map[string]int64{"new connection": 0, "reused connection": 1} {
			t.Run(name+"/"+connection, func(t *testing.T) {
				onBothTransports(t, func(t *testing.T, connect func(string) Client) {
					server := serveRaw(t, func(conn *net.TCPConn, request int64) {
						if request == earlier+1 {
							c.respond(conn)
						} else {
							send(whole)(conn)
						}
					})
					client := connect(server.url)
					for range earlier {
						_, err := post(t, client, write)
						require.NoError(t, err)
					}

					_, err := post(t, client, write)
					require.Equal(t, earlier+1, server.requests.Load(), "a second send would have been answered")
					require.EqualValues(t, 1, server.dials.Load())
					if c.fault == "" {
						require.NoError(t, err)
						return
					}
					e := AsError(err)
					require.Equal(t, c.fault, e.Fault)
					require.True(t, e.MayHaveRun())
					require.Equal(t, c.silent && earlier > 0, e.Stale)
				})
			})
		}
	}
}

func TestBodyThatNeverEndsIsNotWaitedFor(t *testing.T) {
	onBothTransports(t, func(t *testing.T, connect func(string) Client) {
		for status, fault := range map[string]Fault{"202 Accepted": "", "500 Internal Server Error": ServerError} {
			server := serveRaw(t, func(conn *net.TCPConn, _ int64) { send("HTTP/1.1 " + status + "\r\nContent-Length: 9\r\n\r\n")(conn) })
			err := testkit.Receive(t, testkit.Go(func() error {
				_, err := connect(server.url).Post(t.Context(), Request{Message: wire.NewNotification(wire.Initialized, "")})
				return err
			}))
			require.Equal(t, fault, cmp.Or(AsError(err), new(Error)).Fault)
		}
	})
}

func TestRequestWithoutAConnectionHasNotRun(t *testing.T) {
	onBothTransports(t, func(t *testing.T, connect func(string) Client) {
		untrusted := httptest.NewTLSServer(nil)
		defer untrusted.Close()
		for _, url := range []string{"http://" + nettest.Reserve(t), untrusted.URL} {
			_, err := post(t, connect(url), write)
			require.Equal(t, Unreachable, AsError(err).Fault, url)
			require.False(t, AsError(err).MayHaveRun())
		}
	})
}

func TestConnectionIsReusedOnlyIfItsLastExchangeEndedCleanly(t *testing.T) {
	for name, c := range map[string]struct {
		respond func(*net.TCPConn)
		dials   int64
	}{
		"plain":               {send(whole), 1},
		"chunked":             {send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n24\r\n" + result + "\r\n0\r\n\r\n"), 1},
		"after early hints":   {send("HTTP/1.1 103 Early Hints\r\n\r\n" + whole), 1},
		"asked to close":      {send(head + "Connection: close\r\n\r\n" + result), 3},
		"closed unannounced":  {sendAndClose(whole), 3},
		"one answer too many": {send(whole + whole), 3},
	} {
		t.Run(name, func(t *testing.T) {
			server := serveRaw(t, func(conn *net.TCPConn, _ int64) { c.respond(conn) })
			client := newClient(t, config.Connection{URL: server.url})
			for range 3 {
				_, err := post(t, client, write)
				require.NoError(t, err)
				testkit.Receive(t, server.served)
			}
			require.Equal(t, c.dials, server.dials.Load())
		})
	}
}

// corked collects what is written once held is set, so that a test can send it in one piece.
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

func TestConnectionIsNotReusedAfterTLSClosingAlert(t *testing.T) {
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
	client := newClient(t, config.Connection{URL: "https://" + listener.Addr().String(), CA: certificate.Cert})
	for range 3 {
		_, err := client.Post(t.Context(), Request{Message: wire.NewNotification(wire.Initialized, "")})
		require.NoError(t, err)
	}
}

func TestOneDroppedConnectionRetiresTheOthers(t *testing.T) {
	server := serveRaw(t, func(conn *net.TCPConn, request int64) {
		if request == 4 {
			reset(conn)
		} else {
			send(whole)(conn)
		}
	})
	client := newClient(t, config.Connection{URL: server.url})
	begin := func() (finish func()) {
		res, err := client.Post(t.Context(), Request{Message: write})
		require.NoError(t, err)
		return func() {
			defer res.Close()
			_, err := res.ReadFrames(nil)
			require.NoError(t, err)
		}
	}

	busy, idle, dropped := begin(), begin(), begin()
	idle()
	dropped()
	_, err := post(t, client, write)
	require.True(t, AsError(err).Stale)
	busy()
	require.EqualValues(t, 3, server.dials.Load())
	begin()()
	require.EqualValues(t, 4, server.dials.Load())
}
