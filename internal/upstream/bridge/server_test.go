package bridge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/testing/mcptest"
)

const (
	listChanged = `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`
	logLine     = `{"jsonrpc":"2.0","method":"notifications/message"}`
	question    = `{"jsonrpc":"2.0","id":1,"method":"roots/list"}`
)

func call(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"_meta":{"progressToken":"p%[1]d"}}}`, id)
}

func answer(id int) string { return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"result":{}}`, id) }

func progress(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"p%d"}}`, id)
}

// fakeConn is a server that answers the handshake, and otherwise says what the test tells it to.
type fakeConn struct {
	received, outgoing chan string
	closed             chan struct{}
}

func (c *fakeConn) Send(_ context.Context, message []byte) error {
	if wire.Inspect(message).Method == wire.Initialize {
		c.outgoing <- answer(0)
	} else {
		c.received <- string(message)
	}
	return nil
}

func (c *fakeConn) Receive() ([]byte, error) {
	select {
	case message := <-c.outgoing:
		return []byte(message), nil
	case <-c.closed:
		return nil, io.EOF
	}
}

func (c *fakeConn) Close() { close(c.closed) }

func (c *fakeConn) isClosed() bool {
	synctest.Wait()
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

func (c *fakeConn) say(messages ...string) {
	for _, message := range messages {
		c.outgoing <- message
		synctest.Wait()
	}
}

// idleListener accepts nothing. The tests call ServeHTTP themselves, since a socket would keep synctest's clock from moving.
type idleListener struct {
	net.Listener
	closed chan struct{}
}

func (l idleListener) Accept() (net.Conn, error) {
	<-l.closed
	return nil, net.ErrClosed
}

func (l idleListener) Close() error {
	close(l.closed)
	return nil
}

type fixture struct {
	*Server
	t    *testing.T
	stop func()
	// dialed is the latest connection.
	dialed *fakeConn
}

// withServer runs a test on a fake clock, with a bridge that allows two sessions.
func withServer(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, Server: &Server{MaxSessions: 2, Idle: DefaultIdle, Log: slog.New(slog.DiscardHandler)}}
		f.Backend.Dial = func(context.Context) (Conn, error) {
			f.dialed = &fakeConn{make(chan string, 10), make(chan string, 10), make(chan struct{})}
			return f.dialed, nil
		}
		ctx, cancel := context.WithCancel(t.Context())
		var serving sync.WaitGroup
		serving.Go(func() { assert.NoError(t, f.Serve(ctx, idleListener{closed: make(chan struct{})})) })
		f.stop = func() {
			cancel()
			serving.Wait()
		}
		defer f.stop()
		synctest.Wait()
		test(t, f)
	})
}

// do starts a request, and returns once the bridge has done all that it can for now.
func (f *fixture) do(method, body string, header ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(f.t.Context(), method, "http://localhost/mcp", strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	if host := r.Header.Get("Host"); host != "" {
		r.Host = host
	}
	go f.ServeHTTP(w, r)
	synctest.Wait()
	return w
}

func (f *fixture) initialize(header ...string) *httptest.ResponseRecorder {
	w := f.do(http.MethodPost, mcptest.InitializeRequest(mcptest.Legacy), header...)
	time.Sleep(time.Second) // on the fake clock, for an evicted session to end
	synctest.Wait()
	return w
}

type testSession struct {
	*fakeConn
	f  *fixture
	id string
}

func (f *fixture) openSession() testSession {
	w := f.initialize()
	require.Equal(f.t, []string{answer(0)}, eventsOf(w))
	return testSession{f.dialed, f, w.Header().Get("Mcp-Session-Id")}
}

func (s testSession) do(method, body string) *httptest.ResponseRecorder {
	return s.f.do(method, body, "Mcp-Session-Id", s.id)
}

func (s testSession) post(body string) *httptest.ResponseRecorder { return s.do(http.MethodPost, body) }
func (s testSession) listen() *httptest.ResponseRecorder          { return s.do(http.MethodGet, "") }

func eventsOf(w *httptest.ResponseRecorder) (messages []string) {
	for line := range strings.Lines(w.Body.String()) {
		if data, ok := strings.CutPrefix(strings.TrimSpace(line), "data: "); ok {
			messages = append(messages, data)
		}
	}
	return messages
}

func TestEachSessionHasItsOwnConnection(t *testing.T) {
	withServer(t, func(t *testing.T, f *fixture) {
		first, second := f.openSession(), f.openSession()
		require.Equal(t, http.StatusAccepted, second.post(logLine).Code)
		require.Equal(t, logLine, <-second.received)
		require.Empty(t, first.received)

		require.Equal(t, http.StatusNoContent, first.do(http.MethodDelete, "").Code)
		require.True(t, first.isClosed())
		require.Equal(t, http.StatusNotFound, first.post(call(1)).Code)
		require.False(t, second.isClosed())
		f.stop()
		require.True(t, second.isClosed())
	})
}

func TestBadRequestsReachNoServer(t *testing.T) {
	withServer(t, func(t *testing.T, f *fixture) {
		s := f.openSession()
		require.Equal(t, http.StatusBadRequest, f.do(http.MethodPost, call(1)).Code)
		require.Equal(t, http.StatusBadRequest, s.post("{").Code)
		require.Equal(t, http.StatusBadRequest, s.post("["+call(1)+"]").Code)
		require.Equal(t, http.StatusMethodNotAllowed, s.do(http.MethodPut, call(1)).Code)
		require.Empty(t, s.received)
	})
}

func TestWhoMayUseTheBridge(t *testing.T) {
	withServer(t, func(t *testing.T, f *fixture) {
		require.Equal(t, http.StatusForbidden, f.initialize("Host", "bridge.test").Code)
		require.Equal(t, http.StatusForbidden, f.initialize("Origin", "http://localhost").Code)
		f.Token = "t"
		require.Equal(t, http.StatusUnauthorized, f.initialize().Code)
		require.Equal(t, http.StatusUnauthorized, f.initialize("Authorization", "Bearer other").Code)
		require.Equal(t, http.StatusForbidden, f.initialize("Authorization", "Bearer t", "Origin", "http://localhost").Code)
		require.Nil(t, f.dialed)
		require.Equal(t, []string{answer(0)}, eventsOf(f.initialize("Authorization", "Bearer t", "Host", "bridge.test")))
	})
}

func TestSessionLimitEvictsTheLongestIdleAndNeverABusySession(t *testing.T) {
	withServer(t, func(t *testing.T, f *fixture) {
		first, second := f.openSession(), f.openSession()
		first.post(call(1))
		first.say(answer(1))
		time.Sleep(time.Second)
		third := f.openSession()
		require.True(t, second.isClosed())

		first.post(call(2))
		third.listen()
		refused := f.initialize()
		require.Equal(t, http.StatusServiceUnavailable, refused.Code)
		require.Equal(t, "1", refused.Header().Get("Retry-After"))
		require.False(t, first.isClosed() || third.isClosed())
	})
}

func TestFailedDialFreesItsSlotAndHidesItsCause(t *testing.T) {
	withServer(t, func(t *testing.T, f *fixture) {
		f.opener.use(Backend{Dial: func(context.Context) (Conn, error) { return nil, errors.New("hush") }})
		for range f.MaxSessions + 1 {
			w := f.initialize()
			require.Equal(t, http.StatusBadGateway, w.Code)
			require.NotContains(t, w.Body.String(), "hush")
		}
	})
}

func TestIdleSessionEnds(t *testing.T) {
	withServer(t, func(t *testing.T, f *fixture) {
		idle, listening := f.openSession(), f.openSession()
		listening.listen()
		time.Sleep(DefaultIdle - time.Minute)
		require.False(t, idle.isClosed())
		time.Sleep(2 * time.Minute)
		require.True(t, idle.isClosed())
		require.False(t, listening.isClosed())
	})
}

func TestAnswersAndProgressGoToTheirOwnCall(t *testing.T) {
	withServer(t, func(t *testing.T, f *fixture) {
		s := f.openSession()
		stream, first, second := s.listen(), s.post(call(1)), s.post(call(2))
		s.say(progress(1), progress(9), answer(9), "not JSON", "["+answer(2)+","+answer(1)+"]")
		require.Equal(t, []string{progress(1), answer(1)}, eventsOf(first))
		require.Equal(t, []string{answer(2)}, eventsOf(second))
		require.Empty(t, eventsOf(stream))
	})
}

func TestQuestionsGoToTheLatestCallAndListChangesToTheStream(t *testing.T) {
	withServer(t, func(t *testing.T, f *fixture) {
		s := f.openSession()
		stream, first, second := s.listen(), s.post(call(1)), s.post(call(2))
		ping := s.post(`{"jsonrpc":"2.0","id":3,"method":"ping"}`)
		s.say(question, logLine, listChanged, answer(1), answer(2), answer(3), logLine)
		require.Equal(t, []string{answer(1)}, eventsOf(first))
		require.Equal(t, []string{question, logLine, answer(2)}, eventsOf(second))
		require.Equal(t, []string{answer(3)}, eventsOf(ping))
		require.Equal(t, []string{listChanged, logLine}, eventsOf(stream))
	})
}

func TestMessagesWaitForAnOpenResponse(t *testing.T) {
	withServer(t, func(t *testing.T, f *fixture) {
		s := f.openSession()
		s.say(listChanged)
		for range maxQueued - 1 {
			s.say(logLine)
		}
		s.say(question)
		require.Equal(t, []string{question}, eventsOf(s.post(call(1))))
		queued := eventsOf(s.listen())
		require.Len(t, queued, maxQueued-1)
		require.NotContains(t, queued, listChanged, "the oldest is dropped")
	})
}

func TestCancellationEndsTheResponseOfItsCall(t *testing.T) {
	withServer(t, func(t *testing.T, f *fixture) {
		const cancel = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
		s := f.openSession()
		cancelled, other := s.post(call(1)), s.post(call(2))
		s.post(cancel)
		s.say(answer(1), answer(2))
		require.Equal(t, []string{call(1), call(2), cancel}, []string{<-s.received, <-s.received, <-s.received})
		require.Empty(t, eventsOf(cancelled))
		require.Equal(t, []string{answer(2)}, eventsOf(other))
	})
}
