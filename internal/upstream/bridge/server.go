// Package bridge serves a stdio or an HTTP+SSE server as a streamable HTTP one, with a
// process or a stream for each session. It is what `breakwater bridge` runs.
//
// A session ends with its process or stream. The gateway then gets 404, and heals it as for any upstream.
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

// The defaults of a server.
const (
	MaxSessions = 32
	Idle        = 10 * time.Minute
)

// maxMessage bounds what a server sends at once.
const maxMessage = 64 << 20

// Link is one connection to the server behind.
type Link interface {
	// Send fails with ErrGone if the message has certainly not arrived.
	Send(ctx context.Context, message []byte) error
	// Receive returns the next message, or an error once there will be none.
	Receive() ([]byte, error)
	// Close returns once nothing is left of the link.
	Close()
}

// ErrGone says that a link had ended before a message was sent.
var ErrGone = errors.New("the server is gone")

// Server is a streamable HTTP endpoint, on any path.
type Server struct {
	Dial func(context.Context) (Link, error)
	// Token is needed of every request, unless it is "".
	Token       string
	MaxSessions int
	// Idle is how long a session lasts with no request open, or zero for ever.
	Idle time.Duration
	// Drain is how long calls get to finish once Serve is to end.
	Drain time.Duration
	// Candid has a failed handshake say why, which may quote the server.
	Candid bool
	Log    *slog.Logger

	draining <-chan struct{}
	mu       sync.Mutex
	sessions map[string]*session
	// taken also counts the links that are being opened or closed.
	taken   int
	closed  bool
	running sync.WaitGroup
}

// Serve answers until ctx ends, and then closes every link.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: s, ReadHeaderTimeout: 10 * time.Second, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelError)}
	s.draining = ctx.Done()
	defer s.running.Wait()
	defer s.endAll(func(*session) bool { return true }, true)
	if s.Idle > 0 {
		defer clock.Every(min(s.Idle/2, 10*time.Second), func() { s.endAll(func(one *session) bool { return one.idleFor() >= s.Idle }, false) })()
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.Drain)
	defer cancel()
	_ = server.Shutdown(patience) // what outlasts it is cut
	return nil
}

func (s *Server) endAll(ends func(*session) bool, closed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = s.closed || closed
	for _, one := range s.sessions {
		if ends(one) {
			one.end()
		}
	}
}

// refusal is a status with its words.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

var errNoSession = &refusal{http.StatusNotFound, "unknown session"}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := s.admit(r)
	if err == nil {
		err = s.serve(w, r)
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		if refused.status == http.StatusServiceUnavailable {
			w.Header().Set("Retry-After", "1")
		}
		http.Error(w, refused.message, refused.status)
	} else if err != nil {
		http.Error(w, "the server behind the bridge has failed; the bridge's log says why", http.StatusBadGateway)
	}
}

// admit keeps out web pages, which could otherwise have a browser start processes.
func (s *Server) admit(r *http.Request) error {
	given, want := sha256.Sum256([]byte(r.Header.Get("Authorization"))), sha256.Sum256([]byte("Bearer "+s.Token))
	switch {
	case r.Header.Get("Origin") != "", s.Token == "" && !config.Loopback((&url.URL{Host: r.Host}).Hostname()):
		return &refusal{http.StatusForbidden, "the bridge serves no web page, and without --token only loopback"}
	case s.Token != "" && subtle.ConstantTimeCompare(given[:], want[:]) != 1:
		return &refusal{http.StatusUnauthorized, "this needs the bridge's token, as Authorization: Bearer TOKEN"}
	default:
		return nil
	}
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) error {
	m, err := read(w, r)
	if err != nil {
		return err
	}
	id := r.Header.Get(mcp.HeaderSessionID)
	s.mu.Lock()
	one := s.sessions[id]
	s.mu.Unlock()
	switch {
	case id == "" && m.Method == wire.Initialize && m.Kind == wire.Request:
		return s.explain(w, m, s.open(w, r, m))
	case id == "":
		return &refusal{http.StatusBadRequest, "send initialize first"}
	case one == nil || one.ctx.Err() != nil:
		return errNoSession
	case r.Method == http.MethodPost:
		return one.post(w, r, m)
	case r.Method == http.MethodGet:
		return one.listen(w, r, s.draining)
	case r.Method == http.MethodDelete:
		one.end()
		w.WriteHeader(http.StatusNoContent)
		return nil
	default:
		return &refusal{http.StatusMethodNotAllowed, "an MCP endpoint takes POST, GET and DELETE"}
	}
}

func read(w http.ResponseWriter, r *http.Request) (wire.Message, error) {
	if r.Method != http.MethodPost {
		return wire.Message{}, nil
	}
	raw, err := io.ReadAll(http.MaxBytesReader(w, r.Body, wire.MaxBody))
	if err != nil {
		return wire.Message{}, &refusal{http.StatusRequestEntityTooLarge, "the body is too large, or was cut short"}
	}
	body, err := wire.Decode(raw)
	if err != nil || body.Batch {
		return wire.Message{}, &refusal{http.StatusBadRequest, fmt.Sprint("the body must be one JSON-RPC message: ", cmp.Or(err, errors.New("it is a batch")))}
	}
	return body.Messages[0], nil
}

func (s *Server) open(w http.ResponseWriter, r *http.Request, hello wire.Message) error {
	if err := s.takePlace(r.Context()); err != nil {
		return err
	}
	leave := func(id string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sessions, id)
		s.taken--
		s.running.Done()
	}
	link, err := s.Dial(r.Context())
	if err != nil {
		s.Log.Error("cannot reach the server behind the bridge", "error", err)
		leave("")
		return err
	}
	id, one := rand.Text(), newSession(link, s.Log)
	s.mu.Lock()
	if s.sessions == nil {
		s.sessions = map[string]*session{}
	}
	if s.sessions[id] = one; s.closed {
		one.end()
	}
	s.mu.Unlock()
	go func() {
		defer leave(id)
		one.run()
	}()
	w.Header().Set(mcp.HeaderSessionID, id)
	err = one.post(w, r, hello)
	gone := errors.Is(err, errNoSession) || errors.Is(err, io.ErrUnexpectedEOF)
	if gone {
		select {
		case <-one.over: // it knows why
			err = cmp.Or(one.cause, ErrGone)
		case <-r.Context().Done():
		}
	}
	if err != nil || !one.greeted.Load() {
		one.end()
	}
	return err
}

// explain answers a handshake that has failed with its cause, if that may be told.
func (s *Server) explain(w http.ResponseWriter, hello wire.Message, err error) error {
	if _, refused := errors.AsType[*refusal](err); err == nil || refused || !s.Candid {
		return err
	}
	w.Header().Del(mcp.HeaderSessionID)
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write((&wire.Error{Code: wire.CodeInternal, Message: err.Error()}).Response(hello.ID).Raw)
	return nil
}

// takePlace waits for any link that is ending to be gone. If all places are taken, it ends the session that has idled longest.
func (s *Server) takePlace(ctx context.Context) error {
	for {
		s.mu.Lock()
		var ending, idlest *session
		for _, one := range s.sessions {
			if one.ctx.Err() != nil {
				ending = one
			}
			if one.idleFor() > 0 && (idlest == nil || one.idleFor() > idlest.idleFor()) {
				idlest = one
			}
		}
		full := s.taken >= s.MaxSessions
		switch {
		case s.closed, ending == nil && full && idlest == nil:
			s.mu.Unlock()
			return &refusal{http.StatusServiceUnavailable, fmt.Sprintf("all %d sessions of the bridge are in use (--max-sessions)", s.MaxSessions)}
		case ending == nil && !full:
			s.taken++
			s.running.Add(1)
			s.mu.Unlock()
			return nil
		case ending == nil:
			idlest.end()
		}
		s.mu.Unlock()
		if err := clock.Sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
}
