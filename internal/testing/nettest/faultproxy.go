package nettest

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// FaultProxy is a TCP proxy for one server. It injects faults, and counts round trips.
type FaultProxy struct {
	// Addr is where to connect in place of the server.
	Addr string

	server     string
	roundTrips atomic.Int64
	mode       atomic.Int32
	delay      atomic.Int64
	// generation rises when the open connections are silenced. A connection from an earlier generation stays silent.
	generation atomic.Int64

	mu    sync.Mutex
	conns map[net.Conn]bool
}

const (
	working int32 = iota
	cut
	silent
	losingReply
)

// NewFaultProxy returns a proxy for the server at the address. It starts without a fault.
func NewFaultProxy(tb testing.TB, server string) *FaultProxy {
	tb.Helper()
	listener := Listen(tb, "127.0.0.1:0")
	l := &FaultProxy{Addr: listener.Addr().String(), server: server, conns: map[net.Conn]bool{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.relay(client)
		}
	}()
	tb.Cleanup(l.Cut)
	return l
}

// RoundTrips returns how often a client has sent data and then got a reply.
func (l *FaultProxy) RoundTrips() int { return int(l.roundTrips.Load()) }

// Delay holds back the start of each reply. A long pipeline is then sent whole
// before any of it is answered, and so counts as one round trip.
func (l *FaultProxy) Delay(d time.Duration) { l.delay.Store(int64(d)) }

// Cut closes every connection, and each new one at once.
func (l *FaultProxy) Cut() { l.reset(cut) }

// Silence leaves connections open and lets nothing through, like a frozen server.
func (l *FaultProxy) Silence() { l.mode.Store(silent) }

// SilenceOpenConnections drops all data on the open connections, as a NAT does that has forgotten them. New connections work.
func (l *FaultProxy) SilenceOpenConnections() { l.generation.Add(1) }

// LoseReply lets the next request through, and closes its connection in place of the reply.
func (l *FaultProxy) LoseReply() { l.mode.Store(losingReply) }

// Restore ends the fault. It closes every open connection, and new ones work.
func (l *FaultProxy) Restore() { l.reset(working) }

func (l *FaultProxy) reset(mode int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mode.Store(mode)
	for conn := range l.conns {
		_ = conn.Close()
	}
}

func (l *FaultProxy) add(conn net.Conn) (usable bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[conn] = true
	return l.mode.Load() != cut
}

func (l *FaultProxy) remove(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.conns, conn)
	_ = conn.Close()
}

func (l *FaultProxy) relay(client net.Conn) {
	defer l.remove(client)
	if !l.add(client) {
		return
	}
	server, err := dial(l.server)
	if err != nil {
		return
	}
	defer server.Close()
	var replyPending atomic.Bool
	go l.copy(server, client, func() bool {
		replyPending.Store(true)
		return true
	})
	l.copy(client, server, func() bool {
		if replyPending.Load() {
			time.Sleep(time.Duration(l.delay.Load()))
		}
		if replyPending.Swap(false) {
			l.roundTrips.Add(1)
		}
		return !l.mode.CompareAndSwap(losingReply, working)
	})
}

// copy forwards data until keepCopying returns false. It drops the data while the connection is silenced.
func (l *FaultProxy) copy(to, from net.Conn, keepCopying func() bool) {
	defer to.Close()
	for generation, buf := l.generation.Load(), make([]byte, 32<<10); ; {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		if l.mode.Load() == silent || l.generation.Load() != generation {
			continue
		}
		if !keepCopying() {
			return
		}
		_, _ = to.Write(buf[:n]) // the other direction notices a closed connection
	}
}
