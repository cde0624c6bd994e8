package bridge

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"reflect"
	"sync"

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
	server config.Bridged
	conn   config.Connection
	front  config.Connection
	stop   func()
}

// Apply returns the config with a bridge in front of each such upstream. Those of an earlier config stay if they are the same.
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
		if command := u.Bridged.Command; len(command) > 0 {
			if _, err := programOf(*u.Bridged); err != nil {
				u.Problem = fmt.Sprintf("its command %.80q is not on PATH, or cannot be run", command[0])
				continue
			}
		}
		b := old[u.Name]
		if b != nil && reflect.DeepEqual(b.server, *u.Bridged) && reflect.DeepEqual(b.conn, u.Connection) {
			delete(old, u.Name)
		} else if b = s.start(u); b == nil {
			continue
		}
		s.bridges[u.Name] = b
		u.Behind, u.Connection, u.Problem, u.WrittenURL = fmt.Sprintf("%q %q", u.URL, u.Bridged.Command), b.front, "", ""
	}
	for _, b := range old {
		b.stop()
	}
	return cfg
}

func (s *Set) start(u *config.Upstream) *bridge {
	ctx, stop := context.WithCancel(context.Background())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		u.Problem = "its bridge cannot start: " + err.Error()
		stop()
		return nil
	}
	server := &Server{Dial: Stream(u.Connection), Token: rand.Text(), MaxSessions: MaxSessions, Idle: Idle, Candid: true, Log: s.Log.With("upstream", u.Name)}
	secrets := u.Secrets()
	if len(u.Bridged.Command) > 0 {
		server.Dial, secrets = Process(*u.Bridged, server.Log), u.Bridged.Secrets()
	}
	s.running.Go(func() {
		if err := server.Serve(ctx, listener); err != nil {
			server.Log.Error("its bridge has failed", "error", err)
		}
	})
	front := config.Connection{URL: "http://" + listener.Addr().String() + "/mcp", Headers: map[string]string{"Authorization": "Bearer " + server.Token}}
	front.BridgedSecrets = secrets
	return &bridge{*u.Bridged, u.Connection, front, stop}
}

// Close returns once every bridge has ended, with all its processes.
func (s *Set) Close() {
	s.Apply(config.Config{})
	s.running.Wait()
}
