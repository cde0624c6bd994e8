// Package bridge serves a stdio or an HTTP+SSE server over streamable HTTP, with one
// process or stream for each session. `breakwater bridge` and cmd/local run it.
//
// A session ends with its process or stream. The gateway then gets 404, and heals the session as for any upstream.
package bridge

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
)

// The defaults for the Server fields of the same names.
const (
	DefaultMaxSessions = 32
	DefaultIdle        = 10 * time.Minute
)

// maxMessage is the size of the largest message that a server may send.
const maxMessage = 64 << 20

// Conn is one connection to the server behind the bridge.
type Conn interface {
	// Send fails with ErrGone if the message has certainly not arrived.
	Send(ctx context.Context, message []byte) error
	// Receive returns the next message, or an error once there will be none.
	Receive() ([]byte, error)
	// Close returns once the process or stream has ended.
	Close()
}

// ErrGone says that a connection had ended before a message was sent.
var ErrGone = errors.New("the server is gone")

// Server is a streamable HTTP endpoint, on any path. Start it with Serve.
type Server struct {
	Dial func(context.Context) (Conn, error)
	// Token is the bearer token that every request needs, unless it is "".
	Token       string
	MaxSessions int
	// Idle is how long a session lasts with no request open, or zero for ever.
	Idle time.Duration
	// Drain is how long calls get to finish after Serve's context ends.
	Drain time.Duration
	// ShowCause tells the client why a handshake failed. The cause may quote the server.
	ShowCause bool
	Log       *slog.Logger

	// serving is the context of Serve.
	serving  context.Context
	mu       sync.Mutex
	sessions map[string]*session
	// slots counts the sessions, including those that are being opened or closed.
	slots   int
	closed  bool
	running sync.WaitGroup
}

// Serve answers until ctx ends, and then ends every session.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: s, ReadHeaderTimeout: 10 * time.Second, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelError)}
	s.serving, s.sessions = ctx, map[string]*session{}
	defer s.running.Wait()
	defer s.endAll()
	if s.Idle > 0 {
		stop := clock.Every(min(s.Idle/2, 10*time.Second), s.endIdle)
		defer stop()
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.Drain)
	defer cancel()
	_ = server.Shutdown(drain) // calls that take longer are cut off
	return nil
}

// endAll ends every session, and refuses new ones.
func (s *Server) endAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, sess := range s.sessions {
		sess.end()
	}
}

func (s *Server) endIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sess := range s.sessions {
		if sess.idleFor() >= s.Idle {
			sess.end()
		}
	}
}

// httpError is sent to the client as it is.
type httpError struct {
	status  int
	message string
}

func (e *httpError) Error() string { return e.message }

var errNoSession = &httpError{http.StatusNotFound, "unknown session"}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := s.serve(w, r)
	if refused, ok := errors.AsType[*httpError](err); ok {
		if refused.status == http.StatusServiceUnavailable {
			w.Header().Set("Retry-After", "1")
		}
		http.Error(w, refused.message, refused.status)
	} else if err != nil {
		http.Error(w, "the server behind the bridge has failed; the bridge's log says why", http.StatusBadGateway)
	}
}

// authorize checks the token. It also keeps out web pages, which could otherwise start processes through a browser.
func (s *Server) authorize(r *http.Request) error {
	given, want := sha256.Sum256([]byte(r.Header.Get("Authorization"))), sha256.Sum256([]byte("Bearer "+s.Token))
	switch {
	case r.Header.Get("Origin") != "", s.Token == "" && !config.Loopback((&url.URL{Host: r.Host}).Hostname()):
		return &httpError{http.StatusForbidden, "the bridge serves no web page, and without --token only loopback"}
	case s.Token != "" && subtle.ConstantTimeCompare(given[:], want[:]) != 1:
		return &httpError{http.StatusUnauthorized, "this needs the bridge's token, as Authorization: Bearer TOKEN"}
	default:
		return nil
	}
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) error {
	if err := s.authorize(r); err != nil {
		return err
	}
	m, err := readMessage(w, r)
	if err != nil {
		return err
	}
	id := r.Header.Get(mcp.HeaderSessionID)
	s.mu.Lock()
	sess := s.sessions[id]
	s.mu.Unlock()
	switch {
	case id == "" && m.Method == wire.Initialize && m.Kind == wire.Request:
		return s.explain(w, m, s.initialize(w, r, m))
	case id == "":
		return &httpError{http.StatusBadRequest, "send initialize first"}
	case sess == nil || sess.ctx.Err() != nil:
		return errNoSession
	case r.Method == http.MethodPost:
		return sess.post(w, r, m)
	case r.Method == http.MethodGet:
		return sess.listen(s.serving, w, r)
	case r.Method == http.MethodDelete:
		sess.end()
		w.WriteHeader(http.StatusNoContent)
		return nil
	default:
		return &httpError{http.StatusMethodNotAllowed, "an MCP endpoint takes POST, GET and DELETE"}
	}
}

func readMessage(w http.ResponseWriter, r *http.Request) (wire.Message, error) {
	if r.Method != http.MethodPost {
		return wire.Message{}, nil
	}
	raw, err := io.ReadAll(http.MaxBytesReader(w, r.Body, wire.MaxBody))
	if err != nil {
		return wire.Message{}, &httpError{http.StatusRequestEntityTooLarge, "the body is too large, or was cut short"}
	}
	body, err := wire.Decode(raw)
	if err != nil || body.Batch {
		return wire.Message{}, &httpError{http.StatusBadRequest, fmt.Sprint("the body must be one JSON-RPC message: ", cmp.Or(err, errors.New("it is a batch")))}
	}
	return body.Messages[0], nil
}

func (s *Server) initialize(w http.ResponseWriter, r *http.Request, request wire.Message) error {
	if err := s.takeSlot(r.Context()); err != nil {
		return err
	}
	release := func(id string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sessions, id)
		s.slots--
		s.running.Done()
	}
	conn, err := s.Dial(r.Context())
	if err != nil {
		s.Log.Error("cannot reach the server behind the bridge", "error", err)
		release("")
		return err
	}
	id, sess := rand.Text(), newSession(conn, s.Log)
	s.mu.Lock()
	s.sessions[id] = sess
	if s.closed {
		sess.end()
	}
	s.mu.Unlock()
	go func() {
		defer release(id)
		sess.run()
	}()
	w.Header().Set(mcp.HeaderSessionID, id)
	err = sess.post(w, r, request)
	gone := errors.Is(err, errNoSession) || errors.Is(err, io.ErrUnexpectedEOF)
	if gone {
		select {
		case <-sess.ended: // sess.cause is now set
			err = cmp.Or(sess.cause, ErrGone)
		case <-r.Context().Done():
		}
	}
	if err != nil || !sess.initialized.Load() {
		sess.end()
	}
	return err
}

// explain answers a failed handshake with its cause as a JSON-RPC error, if ShowCause is set.
func (s *Server) explain(w http.ResponseWriter, request wire.Message, err error) error {
	if _, refused := errors.AsType[*httpError](err); err == nil || refused || !s.ShowCause {
		return err
	}
	w.Header().Del(mcp.HeaderSessionID)
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write((&wire.Error{Code: wire.CodeInternal, Message: err.Error()}).Response(request.ID).Raw)
	return nil
}

// takeSlot reserves a slot for a new session. It first waits until the sessions that are ending have closed their connections.
func (s *Server) takeSlot(ctx context.Context) error {
	for {
		if taken, err := s.tryTakeSlot(); taken || err != nil {
			return err
		}
		if err := clock.Sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
}

// tryTakeSlot ends the session that has been idle longest if every slot is in use. The caller then tries again.
func (s *Server) tryTakeSlot() (taken bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var idlest *session
	for _, sess := range s.sessions {
		if sess.ctx.Err() != nil && !s.closed {
			return false, nil
		}
		if sess.idleFor() > 0 && (idlest == nil || sess.idleFor() > idlest.idleFor()) {
			idlest = sess
		}
	}
	full := s.slots >= s.MaxSessions
	if s.closed || full && idlest == nil {
		return false, &httpError{http.StatusServiceUnavailable, fmt.Sprintf("all %d sessions of the bridge are in use (--max-sessions)", s.MaxSessions)}
	}
	if full {
		idlest.end()
		return false, nil
	}
	s.slots++
	s.running.Add(1)
	return true, nil
}
