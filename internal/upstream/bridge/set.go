package bridge

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"reflect"
	"slices"
	"sync"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/config"
)

// Set runs a bridge on loopback for each upstream of a config that needs one.
type Set struct {
	Log *slog.Logger

	mu      sync.Mutex
	bridges map[string]*bridge
	// leaving holds the bridges that the config no longer has, and whose calls may still be finishing.
	leaving []*bridge
}

type bridge struct {
	server *Server
	url    string
	// entry is the upstream as the config has it.
	entry config.Upstream
	stop  func()
	// stopped is closed once the bridge and all its processes have ended.
	stopped chan struct{}
}

// Apply returns the config with a bridge in front of each upstream that needs one. A bridge from an
// earlier config keeps its address. If its server's settings have changed, it restarts the server.
func (s *Set) Apply(cfg config.Config) config.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := map[string]*config.Upstream{}
	for i := range cfg.Upstreams {
		if u := &cfg.Upstreams[i]; canRun(u) {
			wanted[u.Name] = u
		}
	}
	s.leaving = slices.DeleteFunc(s.leaving, (*bridge).hasStopped)
	kept := map[string]*bridge{}
	for name, b := range s.bridges {
		// If others can now read the upstream's requests, it gets a new bridge, so that an earlier token cannot reach them.
		if u := wanted[name]; u != nil && u.URL == b.entry.URL && u.Readers() == b.entry.Readers() {
			kept[name] = b
		} else {
			b.leave()
			s.leaving = append(s.leaving, b)
		}
	}
	s.bridges = kept
	for _, u := range wanted {
		if err := s.serve(u); err != nil {
			u.Problem = "its bridge cannot start: " + err.Error()
		}
	}
	return cfg
}

// canRun reports whether an upstream needs a bridge and can have one. If its process cannot start, canRun sets its Problem.
func canRun(u *config.Upstream) bool {
	if !u.NeedsOnlyBridge() {
		return false
	}
	if !u.RunsProcess() {
		return true
	}
	problem := startProblem(*u.Bridged)
	u.Problem = cmp.Or(problem, u.Problem)
	return problem == ""
}

// serve starts or updates an upstream's bridge, and points the upstream at it.
func (s *Set) serve(u *config.Upstream) (err error) {
	log := s.Log.With("upstream", u.Name)
	backend, b := s.backendFor(*u, log), s.bridges[u.Name]
	if b == nil {
		if b, err = startBridge(*u, backend, log); err != nil {
			return err
		}
		s.bridges[u.Name] = b
	}
	b.server.opener.use(backend) // even if the server is the same, later processes are denied the variables that the file now uses
	if !sameServer(b.entry, *u) {
		b.server.opener.restart()
	}
	b.entry = *u

	front := config.Connection{URL: b.url, BridgedSecrets: backend.secrets, Headers: map[string]string{"Authorization": "Bearer " + b.server.Token}}
	if !u.RunsProcess() {
		u.BehindSSE = new(u.Connection)
	}
	if u.BehindSSE != nil && !u.HasFixedCredentials() { // leave Authorization free for an OAuth token
		front.Headers, front.OAuth = map[string]string{tokenHeader: "Bearer " + b.server.Token}, u.OAuth
	}
	u.Behind = fmt.Sprintf("%q %q", u.URL, u.Bridged.Command)
	u.Connection, u.Problem, u.WrittenURL = front, "", ""
	return nil
}

func sameServer(a, b config.Upstream) bool {
	return a.Bridged.SameServer(*b.Bridged) && a.Protocol == b.Protocol && reflect.DeepEqual(a.Connection, b.Connection)
}

func (s *Set) backendFor(u config.Upstream, log *slog.Logger) Backend {
	if !u.RunsProcess() {
		backend := Stream(u.Connection)
		backend.CallTimeout = u.LongestCallTimeout()
		return backend
	}
	backend := Process(*u.Bridged, log)
	backend.Protocol, backend.CallTimeout = u.Protocol, u.LongestCallTimeout()
	// The entry may have been renamed, or removed and put back. Its server may take a lock.
	for _, former := range s.leaving {
		if slices.Equal(former.entry.Bridged.Command, u.Bridged.Command) {
			backend.Dial = after(former.stopped, backend.Dial)
		}
	}
	return backend
}

// after returns a dial that first waits until ready is closed.
func after(ready <-chan struct{}, dial func(context.Context) (Conn, error)) func(context.Context) (Conn, error) {
	return func(ctx context.Context) (Conn, error) {
		select {
		case <-ready:
			return dial(ctx)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func startBridge(u config.Upstream, backend Backend, log *slog.Logger) (*bridge, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	server := &Server{Backend: backend, Token: rand.Text(), MaxSessions: DefaultMaxSessions, Idle: DefaultIdle, Drain: grace, ShowCause: true, Log: log}
	server.init()
	b := &bridge{server: server, url: "http://" + listener.Addr().String() + "/mcp", entry: u, stop: stop, stopped: make(chan struct{})}
	go func() {
		defer close(b.stopped)
		if err := server.Serve(ctx, listener); err != nil {
			log.Error("the bridge has failed", "error", err)
		}
	}()
	return b, nil
}

// leave stops the bridge once its calls have finished. It listens until then, for the answers to their questions.
func (b *bridge) leave() {
	gone := b.server.opener.restart()
	go func() {
		defer b.stop()
		_ = clock.Poll(context.Background(), gone) // drainLimit bounds the wait
	}()
}

func (b *bridge) hasStopped() bool { return isClosed(b.stopped) }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// Close returns once every bridge has ended, with all its processes.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.AppendSeq(s.leaving, maps.Values(s.bridges))
	s.bridges, s.leaving = nil, nil
	for _, b := range all {
		b.stop()
	}
	for _, b := range all {
		<-b.stopped
	}
}
