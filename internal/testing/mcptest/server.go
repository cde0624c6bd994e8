// Package mcptest has an upstream whose every byte a test can script, and a
// client that shows every byte it gets. Neither shares code with the gateway.
package mcptest

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/nettest"
)

// The revisions that tests speak unless they say otherwise.
const (
	Legacy = "2025-11-25"
	Modern = "2026-07-28"
)

// The names, in scripts and in Received.Name, of requests without a JSON-RPC method.
const (
	Get    = "GET"
	Delete = "DELETE"
	Answer = "answer"
	// Everything is the name for a script that answers every request.
	Everything = "*"
)

// Tools is what a server lists unless it is scripted otherwise.
const Tools = `[{"name":"read","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}},{"name":"write","inputSchema":{"type":"object"}}]`

// Received is one HTTP request that reached the server.
type Received struct {
	// Name is the tool for a tool call, and otherwise the method, or one of Get, Delete and Answer.
	Name    string
	Body    string
	Header  http.Header
	Session string
	// Refused is set if the server did not know the session.
	Refused bool
}

// Get returns the value at a gjson path in the body.
func (r Received) Get(path string) gjson.Result { return gjson.Get(r.Body, path) }

// Server is an upstream that speaks both eras. It keeps sessions. A request that has no script gets a successful answer.
type Server struct {
	URL string

	tb      testing.TB
	address string
	tls     *tls.Config

	mu         sync.Mutex
	http       *http.Server
	scripts    map[string]func(*Exchange)
	sessions   map[string]bool
	lostStatus int
	received   []Received
	gate       func(http.ResponseWriter, *http.Request) bool
}

// NewHandler returns a server that has no socket, for use as an http.Handler. Its Start and Stop must not be called.
func NewHandler() *Server {
	s := &Server{scripts: map[string]func(*Exchange){}}
	s.ForgetSessions(http.StatusNotFound)
	return s
}

// NewServer returns a running server.
func NewServer(tb testing.TB) *Server {
	tb.Helper()
	return NewTLSServer(tb, nil)
}

// NewTLSServer returns a running server, which speaks TLS unless conf is nil.
func NewTLSServer(tb testing.TB, conf *tls.Config) *Server {
	tb.Helper()
	s := NewHandler()
	s.tb, s.address, s.tls = tb, nettest.Reserve(tb), conf
	s.URL = "http://" + s.address + "/mcp"
	if conf != nil {
		s.URL = "https://" + s.address + "/mcp"
	}
	s.Start()
	tb.Cleanup(s.Stop)
	return s
}

// Start listens again after Stop.
func (s *Server) Start() {
	listener := nettest.Listen(s.tb, s.address)
	if s.tls != nil {
		listener = tls.NewListener(listener, s.tls)
	}
	server := &http.Server{Handler: s, ErrorLog: log.New(io.Discard, "", 0)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.http = server
	go func() { _ = server.Serve(listener) }()
}

// Stop drops every connection and refuses new ones.
func (s *Server) Stop() {
	s.mu.Lock()
	server := s.http
	s.http = nil
	s.mu.Unlock()
	if server != nil {
		_ = server.Close()
		nettest.AwaitClosed(s.tb, s.address)
	}
}

// ForgetSessions loses all sessions, as a restart does. From now on, a request with an unknown session gets this status.
func (s *Server) ForgetSessions(status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions, s.lostStatus = map[string]bool{}, status
}

// On scripts the answer to a tool or a method. A nil script restores the default answer.
func (s *Server) On(name string, script func(*Exchange)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scripts[name] = script
}

// Override is On for several names, until restore puts their earlier scripts back.
func (s *Server) Override(script func(*Exchange), names ...string) (restore func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	earlier := map[string]func(*Exchange){}
	for _, name := range names {
		earlier[name], s.scripts[name] = s.scripts[name], script
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		maps.Copy(s.scripts, earlier)
	}
}

// Intercept makes the server call f before it handles a request. If f answers the request, it is neither handled nor recorded.
func (s *Server) Intercept(f func(http.ResponseWriter, *http.Request) (answered bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gate = f
}

// SpeakOnly makes the server reject every request that is not of the given version's era.
func (s *Server) SpeakOnly(version string) {
	s.On("server/discover", Result(Discovery))
	s.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		otherEra := (r.Header.Get("Mcp-Protocol-Version") == Modern) != (version == Modern)
		if otherEra {
			http.Error(w, "unsupported protocol version", http.StatusBadRequest)
		}
		return otherEra
	})
}

// Requests returns the requests with the given name, except those that were refused for an unknown session.
func (s *Server) Requests(name string) []Received {
	return slices.DeleteFunc(s.All(), func(r Received) bool { return r.Name != name || r.Refused })
}

// Count returns the number of requests with the given name, except those that were refused for an unknown session.
func (s *Server) Count(name string) int { return len(s.Requests(name)) }

// All returns every request so far.
func (s *Server) All() []Received {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.received)
}

// Sessions returns how many sessions are open.
func (s *Server) Sessions() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sessions)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	gate := s.gate
	s.mu.Unlock()
	if gate != nil && gate(w, r) {
		return
	}
	body, _ := io.ReadAll(r.Body)
	x := &Exchange{W: w, R: r, server: s, Received: Received{Body: string(body), Header: r.Header, Session: r.Header.Get("Mcp-Session-Id")}}
	x.Name = x.Get("method").Str
	switch {
	case r.Method != http.MethodPost:
		x.Name = r.Method
	case x.Name == "":
		x.Name = Answer
	case x.Name == "tools/call":
		x.Name = x.Get("params.name").Str
	}

	s.mu.Lock()
	x.Refused = x.Session != "" && !s.sessions[x.Session]
	s.received = append(s.received, x.Received)
	all, script, lostStatus := s.scripts[Everything], s.scripts[x.Name], s.lostStatus
	s.mu.Unlock()
	switch {
	case all != nil:
		all(x)
	case x.Refused && lostStatus == http.StatusBadRequest:
		x.Respond(lostStatus, `{"jsonrpc":"2.0","error":{"code":-32000,"message":"Bad Request: no valid session"},"id":null}`)
	case x.Refused:
		http.Error(w, "session not found", lostStatus)
	case script != nil:
		script(x)
	default:
		x.Succeed()
	}
}

// OpenSession opens a session, and puts its id in the response's header.
func (x *Exchange) OpenSession() {
	id := rand.Text()
	x.server.mu.Lock()
	defer x.server.mu.Unlock()
	x.server.sessions[id] = true
	x.W.Header().Set("Mcp-Session-Id", id)
}

// Succeed answers as a working server would.
func (x *Exchange) Succeed() {
	s := x.server
	switch {
	case x.Name == "initialize":
		x.OpenSession()
		x.Result(fmt.Sprintf(`{"protocolVersion":%q,"capabilities":{"tools":{}},"serverInfo":{"name":"scripted","version":"1.2.3"}}`,
			x.Get("params.protocolVersion").Str))
	case x.Name == Delete:
		s.mu.Lock()
		delete(s.sessions, x.Session)
		s.mu.Unlock()
	case x.Name == Get:
		x.W.WriteHeader(http.StatusMethodNotAllowed)
	case x.Name == Answer || !x.Get("id").Exists():
		x.W.WriteHeader(http.StatusAccepted)
	case x.Name == "tools/list":
		x.Result(`{"tools":` + Tools + `}`)
	case x.Get("method").Str == "tools/call":
		x.Result(`{"content":[{"type":"text","text":"done"}]}`)
	default:
		x.Result(`{}`)
	}
}
