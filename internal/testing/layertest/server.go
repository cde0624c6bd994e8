package layertest

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/breakwater/internal/testing/mcptest"
)

// Server is a scripted upstream behind a real HTTP server, which is reached over net.Pipe.
type Server struct {
	*mcptest.Server

	name     string
	listener *listener
	stopped  atomic.Bool
	dials    atomic.Int64
}

func newServer(t *testing.T, name string) *Server {
	s := &Server{Server: mcptest.NewHandler(), name: name, listener: &listener{make(chan net.Conn), make(chan struct{})}}
	server := &http.Server{Handler: s.Server, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(s.listener) }()
	t.Cleanup(func() {
		_ = server.Close()
		Advance(time.Hour) // a bubble must not end while a script is asleep
	})
	return s
}

// Stop has the server refuse new connections. The gateway never reuses a pipe, so that stops every new request.
func (s *Server) Stop() { s.stopped.Store(true) }

// Start undoes Stop.
func (s *Server) Start() { s.stopped.Store(false) }

// Dials returns how often the gateway has tried to connect.
func (s *Server) Dials() int { return int(s.dials.Load()) }

// Names returns the name of every request so far, in order.
func (s *Server) Names() (names []string) {
	for _, received := range s.All() {
		names = append(names, received.Name)
	}
	return names
}

// InTurn returns a script that uses each of the given ones for one request, and the last for all further requests.
func InTurn(scripts ...func(*mcptest.Exchange)) func(*mcptest.Exchange) {
	var turn atomic.Int64
	return func(x *mcptest.Exchange) { scripts[min(int(turn.Add(1)), len(scripts))-1](x) }
}

// network holds the servers by their addresses.
type network map[string]*Server

// addReplicas adds the servers that an upstream needs to have count of them, and returns their URLs as the items of a list.
func (n network) addReplicas(t *testing.T, name, count string) string {
	var urls []string
	last, _ := strconv.Atoi(count) // "" is no replica
	for i := 2; i <= last; i++ {
		address := fmt.Sprintf("localhost:%d", 9001+len(n))
		n[address], urls = newServer(t, fmt.Sprint(name, i)), append(urls, "'http://"+address+"/mcp'")
	}
	return strings.Join(urls, ", ")
}

func (n network) find(name string) *Server {
	for _, s := range n {
		if s.name == name {
			return s
		}
	}
	panic("no server is called " + name)
}

func (n network) dial(_ context.Context, _, address string) (net.Conn, error) {
	s := n[address]
	s.dials.Add(1)
	if s.stopped.Load() {
		return nil, syscall.ECONNREFUSED
	}
	client, server := net.Pipe()
	select {
	case s.listener.conns <- server:
		return client, nil
	case <-s.listener.closed:
		return nil, syscall.ECONNREFUSED
	}
}

type listener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	close(l.closed)
	return nil
}

func (*listener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
