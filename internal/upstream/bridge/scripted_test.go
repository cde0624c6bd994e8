package bridge

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/upstream"
)

const canElicit = `{"elicitation":{}}`

// scriptedConn is a server that takes a while to start and to stop, and whose script answers what it can.
type scriptedConn struct {
	*fakeConn
	script  func(wire.Message) string
	readyAt time.Time
	crashed chan error

	mu    sync.Mutex
	heard []wire.Message
}

func (c *scriptedConn) Send(_ context.Context, raw []byte) error {
	m := wire.Inspect(raw)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heard = append(c.heard, m)
	if reply := c.script(m); reply != "" {
		time.AfterFunc(time.Until(c.readyAt), func() { c.outgoing <- reply })
	}
	return nil
}

func (c *scriptedConn) Receive() ([]byte, error) {
	select {
	case message := <-c.outgoing:
		return []byte(message), nil
	case err := <-c.crashed:
		return nil, err
	case <-c.closed:
		return nil, errEnded
	}
}

func (c *scriptedConn) Close() {
	time.Sleep(grace / 2)
	close(c.closed)
}

func (c *scriptedConn) crash() {
	c.crashed <- &failure{cause: "has stopped with exit status 3", detail: ", after saying: oops"}
	synctest.Wait()
}

// all returns the messages that the server has been sent.
func (c *scriptedConn) all() []wire.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.heard
}

func (c *scriptedConn) last() wire.Message { return c.all()[len(c.all())-1] }

func (c *scriptedConn) methods() string {
	var methods []string
	for _, m := range c.all() {
		methods = append(methods, string(m.Method))
	}
	return strings.Join(methods, " ")
}

func result(m wire.Message, value string) string { return string(wire.NewResult(m.ID, value).Raw) }

func refusal(m wire.Message, code wire.Code) string {
	return string((&wire.Error{Code: code, Message: "no"}).Response(m.ID).Raw)
}

func legacyScript(m wire.Message) string {
	if m.Method == wire.Initialize || m.Method.IsListing() {
		return result(m, `{"protocolVersion":"2025-11-25"}`)
	}
	return ""
}

func modernScript(m wire.Message) string {
	switch {
	case m.Method == wire.Initialize:
		return refusal(m, wire.CodeInvalidParams)
	case m.Method == wire.Discover, m.Method.IsListing():
		return result(m, mcptest.Discovery)
	default:
		return ""
	}
}

// scripted is a bridge in front of scripted servers.
type scripted struct {
	*fixture
	script    func(wire.Message) string
	startTime time.Duration
	started   []*scriptedConn
	// overlapped is set if a server was started while another was running.
	overlapped bool
}

func withScript(t *testing.T, script func(wire.Message) string, test func(*testing.T, *scripted)) {
	t.Helper()
	withServer(t, func(t *testing.T, f *fixture) {
		s := &scripted{fixture: f, script: script}
		f.pool.limit = DefaultMaxSessions
		f.opener.use(Backend{Dial: s.dial})
		test(t, s)
	})
}

func (s *scripted) dial(context.Context) (Conn, error) {
	for _, earlier := range s.started {
		s.overlapped = s.overlapped || !isClosed(earlier.closed)
	}
	conn := &fakeConn{outgoing: make(chan string, 10), closed: make(chan struct{})}
	s.started = append(s.started, &scriptedConn{fakeConn: conn, script: s.script, readyAt: time.Now().Add(s.startTime), crashed: make(chan error, 1)})
	return s.latest(), nil
}

func (s *scripted) latest() *scriptedConn { return s.started[len(s.started)-1] }

// pass lets time go by on the fake clock.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// hangable starts a POST whose client can hang up.
func (s *scripted) hangable(body, session string) (hangUp func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/mcp", strings.NewReader(body))
	r.Header.Set("Mcp-Session-Id", session)
	go s.ServeHTTP(w, r)
	synctest.Wait()
	return func() {
		cancel()
		synctest.Wait()
	}
}

func (s *scripted) restart() *httptest.ResponseRecorder {
	return s.do(http.MethodPost, "", actionHeader, restartAction)
}

func gatewayInitialize(capabilities string) string {
	return string(wire.NewRequest("0", wire.Initialize, era.InitializeParams(capabilities)).Raw)
}

// open makes a handshake, and returns its session.
func (s *scripted) open(initialize string) testSession {
	w := s.do(http.MethodPost, initialize)
	pass(2 * time.Second)
	require.NotEmpty(s.t, w.Header().Get("Mcp-Session-Id"), w.Body.String())
	return testSession{s.latest().fakeConn, s.fixture, w.Header().Get("Mcp-Session-Id")}
}

// modern returns a modern request of the gateway's own.
func modern(method wire.Method, params string) string {
	return string(era.ToModern(wire.NewRequest("1", method, params), era.InitializeParams(canElicit), "").Raw)
}

func cancellation(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, id)
}

func causeIn(t *testing.T, header http.Header) string {
	t.Helper()
	cause, err := url.PathUnescape(header.Get(upstream.CauseHeader))
	require.NoError(t, err)
	return cause
}
