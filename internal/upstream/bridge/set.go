package bridge

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"reflect"
	"sync"
	"sync/atomic"

	"example.com/breakwater/internal/config"
)

// Set runs a bridge on loopback for each upstream of a config that needs one.
type Set struct {
	Log *slog.Logger

	mu      sync.Mutex
	bridges map[string]*bridge
	running sync.WaitGroup
}

type bridge struct {
	// server and behind are the upstream as the config has it, and front is how the gateway reaches the bridge.
	server        atomic.Pointer[config.Bridged]
	behind, front config.Connection
	stop          func()
}

// Apply returns the config with a bridge in front of each upstream that needs one.
// A bridge from an earlier config keeps running if its server's settings are unchanged.
func (s *Set) Apply(cfg config.Config) config.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.bridges
	s.bridges = map[string]*bridge{}
	for i := range cfg.Upstreams {
		u := &cfg.Upstreams[i]
		if u.Bridged == nil || !u.Bridged.Ready {
			continue
		}
		b, err := s.bridgeFor(u, old[u.Name])
		if err != nil {
			u.Problem = err.Error()
			continue
		}
		s.bridges[u.Name] = b
		u.Behind, u.Connection, u.Problem, u.WrittenURL = fmt.Sprintf("%q %q", u.URL, u.Bridged.Command), b.front, "", ""
	}
	for name, b := range old {
		if s.bridges[name] != b {
			b.stop()
		}
	}
	return cfg
}

// bridgeFor returns old, which may be nil, if it still fits the upstream. Otherwise it starts a new bridge.
func (s *Set) bridgeFor(u *config.Upstream, old *bridge) (*bridge, error) {
	if command := u.Bridged.Command; len(command) > 0 {
		if _, err := findProgram(*u.Bridged); err != nil {
			return nil, fmt.Errorf("its command %.80q is not on PATH, or cannot be run", command[0])
		}
	}
	if old != nil && old.server.Load().SameServer(*u.Bridged) && reflect.DeepEqual(old.behind, u.Connection) {
		old.server.Store(u.Bridged) // later processes are denied the variables that the file now uses
		return old, nil
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("its bridge cannot start: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	server := &Server{Dial: Stream(u.Connection), Token: rand.Text(), MaxSessions: DefaultMaxSessions, Idle: DefaultIdle, ShowCause: true, Log: s.Log.With("upstream", u.Name)}
	b, secrets := &bridge{behind: u.Connection, stop: stop}, u.Secrets()
	b.server.Store(u.Bridged)
	if len(u.Bridged.Command) > 0 {
		server.Dial = func(ctx context.Context) (Conn, error) { return Process(*b.server.Load(), server.Log)(ctx) }
		secrets = u.Bridged.Secrets()
	}
	s.running.Go(func() {
		if err := server.Serve(ctx, listener); err != nil {
			server.Log.Error("the bridge has failed", "error", err)
		}
	})
	b.front = config.Connection{URL: "http://" + listener.Addr().String() + "/mcp", BridgedSecrets: secrets}
	b.front.Headers = map[string]string{"Authorization": "Bearer " + server.Token}
	return b, nil
}

// Close returns once every bridge has ended, with all its processes.
func (s *Set) Close() {
	s.Apply(config.Config{})
	s.running.Wait()
}
