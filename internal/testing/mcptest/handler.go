package mcptest

import "net/http"

// NewHandler returns a server that has no socket, for use as an http.Handler. Its Start and Stop must not be called.
func NewHandler() *Server {
	s := &Server{scripts: map[string]func(*Exchange){}}
	s.ForgetSessions(http.StatusNotFound)
	return s
}
