// Package memstore runs a stand-in for Redis inside the process. It runs the
// same scripts, and keeps nothing when the process ends.
package memstore

import (
	"crypto/rand"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"

	"example.com/breakwater/internal/clock"
)

// tick is how late a key may expire.
const tick = 50 * time.Millisecond

// Server listens on loopback, behind a password that only this process knows.
type Server struct {
	redis     *miniredis.Miniredis
	url       string
	stopClock func()
}

// Start returns a running, empty server.
func Start() (*Server, error) {
	redis, password := miniredis.NewMiniRedis(), rand.Text()
	redis.RequireAuth(password)
	if err := redis.Start(); err != nil {
		return nil, fmt.Errorf("start the embedded store: %w", err)
	}
	// miniredis expires keys only in FastForward. Round(0) selects the wall clock,
	// which also counts the time that a laptop spends asleep.
	last := time.Now().Round(0)
	stop := clock.Every(tick, func() {
		now := time.Now().Round(0)
		redis.FastForward(max(now.Sub(last), 0))
		last = now
	})
	return &Server{redis: redis, url: "redis://:" + password + "@" + redis.Addr(), stopClock: stop}, nil
}

// URL is the server's address, with its password.
func (s *Server) URL() string { return s.url }

// Close stops the server.
func (s *Server) Close() {
	s.stopClock()
	s.redis.Close()
}
