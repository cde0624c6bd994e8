// Package bridge serves a stdio or an HTTP+SSE server over streamable HTTP. `breakwater bridge` and `breakwater local` run it.
//
//	serve    check a request, and say why it has failed       server.go, failure.go
//	open     start the server, and find its era                opener.go, handshake.go, pool.go
//	send     pass a request on, when it is its turn            relay.go, turn.go, modern.go
//	route    give each message to the client that it is for    route.go
//	end      stop a server that is idle, or restart it         lifetime.go
//
// A legacy server gets one process or stream for each session. When that ends, the gateway gets 404, and
// heals the session as for any upstream. A server that speaks only the modern era gets one process for all.
package bridge

import (
	"cmp"
	"context"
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
	"example.com/breakwater/internal/upstream"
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

// Backend is the server behind a bridge.
type Backend struct {
	Dial func(context.Context) (Conn, error)
	// Protocol is a revision of the era in which to serve the server, or "" to find that out.
	Protocol wire.Version
	// CallTimeout is how long the gateway waits for a call, or zero if that is not known.
	CallTimeout time.Duration

	// secrets are hidden in the server's errors.
	secrets []string
	// isProcess is set if Dial starts a process.
	isProcess bool
}

// Server is a streamable HTTP endpoint, on any path. Start it with Serve.
type Server struct {
	Backend Backend
	// Token is the bearer token that every request needs, unless it is "".
	Token       string
	MaxSessions int
	// Idle is how long a session lasts with no request open, or zero for ever.
	Idle time.Duration
	// Drain is how long calls get to finish after Serve's context ends.
	Drain time.Duration
	// ShowCause lets the cause of a failure quote the server.
	ShowCause bool
	Log       *slog.Logger

	// serving is the context of Serve.
	serving context.Context
	prepare sync.Once
	pool    *pool
	opener  *opener
}

func (s *Server) init() {
	s.prepare.Do(func() {
		s.pool = &pool{limit: s.MaxSessions, sessions: map[string]*session{}}
		s.opener = &opener{pool: s.pool, log: s.Log, backend: s.Backend}
	})
}

// Serve answers until ctx ends, and then ends every session.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	s.init()
	s.serving = ctx
	defer s.pool.close()
	if s.Idle > 0 {
		stop := clock.Every(min(s.Idle/2, 10*time.Second), func() { s.pool.endIdle(s.Idle) })
		defer stop()
	}
	server := &http.Server{Handler: s, ReadHeaderTimeout: 10 * time.Second, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelError)}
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

func (s *Server) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	w := &responseWriter{ResponseWriter: rw}
	ctx, err := s.authorize(r)
	if err == nil {
		err = s.serve(ctx, w, r)
	}
	if err != nil {
		s.report(w, err)
	}
}

// authorize checks the token. It also keeps out web pages, which could otherwise start processes through a browser.
// If the token is in tokenHeader, Authorization is meant for the server, and the returned context carries it.
func (s *Server) authorize(r *http.Request) (context.Context, error) {
	ctx, token := r.Context(), r.Header.Get("Authorization")
	if own := r.Header.Get(tokenHeader); own != "" {
		ctx, token = withAuthorization(ctx, token), own
	}
	given, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte("Bearer "+s.Token))
	fromWebPage := r.Header.Get("Origin") != ""
	unprotected := s.Token == "" && !config.Loopback((&url.URL{Host: r.Host}).Hostname())
	switch {
	case fromWebPage, unprotected:
		return nil, &httpError{http.StatusForbidden, "the bridge serves no web page, and without --token only loopback"}
	case s.Token != "" && subtle.ConstantTimeCompare(given[:], want[:]) != 1:
		return nil, &httpError{http.StatusUnauthorized, "this needs the bridge's token, as Authorization: Bearer TOKEN"}
	default:
		return ctx, nil
	}
}

func (s *Server) serve(ctx context.Context, w *responseWriter, r *http.Request) error {
	if action := r.Header.Get(actionHeader); action != "" {
		return s.act(ctx, w, action)
	}
	m, err := readMessage(w.ResponseWriter, r)
	if err != nil {
		return err
	}
	if m.Method.IsHandshake() && s.opener.currentBackend().isProcess {
		w.Header().Set(upstream.ProcessHeader, "true") // so that checks keep no session open
	}
	id := r.Header.Get(mcp.HeaderSessionID)
	switch {
	case id != "":
		return s.serveSession(ctx, w, r.Method, id, m)
	case m.Method == wire.Initialize && m.Kind == wire.Request:
		return s.initialize(ctx, w, m)
	case m.Kind == wire.Request && m.Version != "":
		return s.serveModern(ctx, w, m)
	case m.Kind == wire.Notification && wire.Version(r.Header.Get(mcp.HeaderProtocolVersion)).Modern():
		w.WriteHeader(http.StatusAccepted) // a modern client cancels by hanging up, and has no other notification to send
		return nil
	default:
		return errInitializeFirst
	}
}

func (s *Server) serveSession(ctx context.Context, w *responseWriter, method, id string, m wire.Message) error {
	sess := s.pool.find(id)
	switch {
	case sess == nil:
		return errNoSession
	case m.Kind == wire.Request:
		return sess.call(ctx, m, w.message)
	case method == http.MethodPost:
		if err := sess.tell(ctx, m); err != nil {
			return err
		}
		w.WriteHeader(http.StatusAccepted)
	case method == http.MethodGet:
		ctx, cancel := s.untilShutdown(ctx)
		defer cancel()
		sess.listen(ctx, w)
	case method == http.MethodDelete:
		sess.end(errEnded)
		w.WriteHeader(http.StatusNoContent)
	default:
		return &httpError{http.StatusMethodNotAllowed, "an MCP endpoint takes POST, GET and DELETE"}
	}
	return nil
}

// untilShutdown returns the context for a stream. A stream never finishes by itself, so it ends as soon as the shutdown begins.
func (s *Server) untilShutdown(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.serving, func() { cancel(errEnded) })
	return ctx, func() {
		stop()
		cancel(nil)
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

func (s *Server) initialize(ctx context.Context, w *responseWriter, request wire.Message) error {
	sess, result := s.open(ctx, request)
	// Many clients quit without ending their session. If the server takes a lock, as on a file or a port,
	// the old session's process would keep the client out when it returns.
	_, serverFailed := errors.AsType[*failure](result.err)
	if serverFailed {
		if ended := s.pool.endLockHolder(); ended {
			sess, result = s.open(ctx, request)
		}
	}
	switch {
	case result.err != nil:
		return result.err
	case result.era == modernEra:
		asked := wire.Version(request.Param("protocolVersion"))
		refusal := wire.UnsupportedVersion("the server speaks only revision "+string(wire.LatestModern), asked, wire.LatestModern)
		return w.modernMessage(refusal.Response(request.ID))
	case result.opened():
		w.Header().Set(mcp.HeaderSessionID, sess.id)
	}
	return w.message(result.answer.WithID(request.ID))
}

// open makes a client's handshake. It begins again each time that a restart has interrupted it.
func (s *Server) open(ctx context.Context, request wire.Message) (*session, outcome) {
	for {
		if sess, result := s.opener.forInitialize(ctx, request); !errors.Is(result.err, errSuperseded) {
			return sess, result
		}
	}
}
