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
	p := &FaultProxy{Addr: listener.Addr().String(), server: server, conns: map[net.Conn]bool{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client)
		}
	}()
	tb.Cleanup(p.Cut)
	return p
}

// RoundTrips returns how often a client has sent data and then got a reply.
func (p *FaultProxy) RoundTrips() int { return int(p.roundTrips.Load()) }

// Delay holds back the start of each reply. A long pipeline is then sent whole
// before any of it is answered, and so counts as one round trip.
func (p *FaultProxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Cut closes every connection, and each new one at once.
func (p *FaultProxy) Cut() { p.reset(cut) }

// Silence leaves connections open and lets nothing through, like a frozen server.
func (p *FaultProxy) Silence() { p.mode.Store(silent) }

// SilenceOpenConnections drops all data on the open connections, as a NAT does that has forgotten them. New connections work.
func (p *FaultProxy) SilenceOpenConnections() { p.generation.Add(1) }

// LoseReply lets the next request through, and closes its connection in place of the reply.
func (p *FaultProxy) LoseReply() { p.mode.Store(losingReply) }

// Restore ends the fault. It closes every open connection, and new ones work.
func (p *FaultProxy) Restore() { p.reset(working) }

func (p *FaultProxy) reset(mode int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mode.Store(mode)
	for conn := range p.conns {
		_ = conn.Close()
	}
}

func (p *FaultProxy) add(conn net.Conn) (usable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns[conn] = true
	return p.mode.Load() != cut
}

func (p *FaultProxy) remove(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, conn)
	_ = conn.Close()
}

func (p *FaultProxy) relay(client net.Conn) {
	defer p.remove(client)
	if !p.add(client) {
		return
	}
	server, err := dial(p.server)
	if err != nil {
		return
	}
	defer server.Close()
	var replyPending atomic.Bool
	go p.copy(server, client, func() bool {
		replyPending.Store(true)
		return true
	})
	p.copy(client, server, func() bool {
		if replyPending.Load() {
			time.Sleep(time.Duration(p.delay.Load()))
		}
		if replyPending.Swap(false) {
			p.roundTrips.Add(1)
		}
		return !p.mode.CompareAndSwap(losingReply, working)
	})
}

// copy forwards data until keepCopying returns false. It drops the data while the connection is silenced.
func (p *FaultProxy) copy(to, from net.Conn, keepCopying func() bool) {
	defer to.Close()
	for generation, buf := p.generation.Load(), make([]byte, 32<<10); ; {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		if p.mode.Load() == silent || p.generation.Load() != generation {
			continue
		}
		if !keepCopying() {
			return
		}
		_, _ = to.Write(buf[:n]) // the other direction notices a closed connection
	}
}
