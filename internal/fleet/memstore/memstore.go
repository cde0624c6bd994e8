// Package memstore runs a stand-in for Redis inside the process. It runs the
// same scripts, and can save its keys to a file so that they outlive the process.
package memstore

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync"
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
	// saver is nil if the server keeps nothing.
	saver *saver

	mu sync.Mutex
	// now is the moment from which the TTLs in redis count. It is read from the wall
	// clock, which also counts the time that a laptop spends asleep.
	now time.Time
}

// Start returns a running, empty server that keeps nothing when it ends.
func Start() (*Server, error) {
	redis, password := miniredis.NewMiniRedis(), rand.Text()
	redis.RequireAuth(password)
	if err := redis.Start(); err != nil {
		return nil, fmt.Errorf("start the embedded store: %w", err)
	}
	s := &Server{redis: redis, url: "redis://:" + password + "@" + redis.Addr(), now: time.Now().Round(0)}
	s.stopClock = clock.Every(tick, s.advance)
	return s, nil
}

// Open returns a running server with the keys that were saved at path, and goes on saving there. A file that cannot
// be understood is renamed and reported to log. Open fails with ErrInUse while another server has the same path.
func Open(path string, log *slog.Logger) (*Server, error) {
	s, err := Start()
	if err != nil {
		return nil, err
	}
	s.saver, err = startSaver(s, path, log)
	if err != nil {
		_ = s.Close() // without a saver it cannot fail
		return nil, err
	}
	return s, nil
}

// advance expires keys, which miniredis does only in FastForward.
func (s *Server) advance() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now().Round(0)
	s.redis.FastForward(max(now.Sub(s.now), 0))
	s.now = now
}

// URL is the server's address, with its password.
func (s *Server) URL() string { return s.url }

// Close stops the server. It fails if the last changes could not be saved.
func (s *Server) Close() error {
	s.stopClock()
	s.redis.Close()
	if s.saver == nil {
		return nil
	}
	return s.saver.close()
}
