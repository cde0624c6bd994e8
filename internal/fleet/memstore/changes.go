package memstore

import (
	"maps"
	"slices"
	"sync"

	"github.com/alicebob/miniredis/v2/server"
)

// changes collects the keys that commands have written, those inside scripts included.
type changes struct {
	server *server.Server

	mu   sync.Mutex
	keys map[string]struct{}
	// untracked is set by a command whose effect cannot be told from its keys.
	untracked bool
	// running holds the connections whose command observe is running.
	running map[*server.Peer]struct{}
}

// Any other command that is not read-only writes the key that is its first argument.
var (
	writeNothing  = []string{"EVALSHA", "EVAL", "SCRIPT", "PING", "AUTH", "HELLO", "CLIENT", "INFO", "TIME", "PUBLISH", "SUBSCRIBE", "UNSUBSCRIBE", "MULTI"}
	writeSeveral  = []string{"DEL", "UNLINK", "MSET", "MSETNX", "RENAME", "RENAMENX", "COPY", "SMOVE", "LMOVE", "RPOPLPUSH"}
	writeAnything = []string{"EXEC", "FLUSHALL", "FLUSHDB", "XDEL"}
)

func watch(s *server.Server) *changes {
	c := &changes{server: s, keys: map[string]struct{}{}, running: map[*server.Peer]struct{}{}}
	s.SetPreHook(c.observe)
	return c
}

// observe is called before each command. It runs a write itself, so that it can record the keys afterwards.
// If they were recorded first, the saver could take a key and still read its old value.
func (c *changes) observe(peer *server.Peer, command string, args ...string) (handled bool) {
	if slices.Contains(writeNothing, command) || c.server.IsReadOnlyCommand(command) {
		return false
	}
	if !c.begin(peer) {
		return false // this is the call from Dispatch below
	}
	c.server.Dispatch(peer, append([]string{command}, args...))

	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.running, peer)
	c.untracked = c.untracked || slices.Contains(writeAnything, command)
	if !slices.Contains(writeSeveral, command) {
		args = args[:min(len(args), 1)]
	}
	for _, key := range args {
		c.keys[key] = struct{}{}
	}
	return true
}

func (c *changes) begin(peer *server.Peer) (first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, running := c.running[peer]
	c.running[peer] = struct{}{}
	return !running
}

// takeKeys returns the keys that have been written since it was last called.
func (c *changes) takeKeys() (keys []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	keys = slices.Collect(maps.Keys(c.keys))
	clear(c.keys)
	return keys
}

// takeUntracked reports whether other keys may have been written since it was last called.
func (c *changes) takeUntracked() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	untracked := c.untracked
	c.untracked = false
	return untracked
}
