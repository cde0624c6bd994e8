package nettest

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Link relays TCP connections to a server, counts their round trips, and can fail.
type Link struct {
	// Addr is where to connect in place of the server.
	Addr string

	server string
	trips  atomic.Int64
	mode   atomic.Int32
	delay  atomic.Int64
	epoch  atomic.Int64

	mu    sync.Mutex
	conns map[net.Conn]bool
}

const (
	working int32 = iota
	cut
	silent
	losingReply
)

// NewLink returns a working link to the server at the address.
func NewLink(tb testing.TB, server string) *Link {
	tb.Helper()
	listener := Listen(tb, "127.0.0.1:0")
	l := &Link{Addr: listener.Addr().String(), server: server, conns: map[net.Conn]bool{}}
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

// RoundTrips returns how often a client has spoken and then been answered.
func (l *Link) RoundTrips() int { return int(l.trips.Load()) }

// Delay holds back the start of each reply. A long pipeline is then sent whole
// before any of it is answered, and so counts as one round trip.
func (l *Link) Delay(d time.Duration) { l.delay.Store(int64(d)) }

// Cut closes every connection, and each new one at once.
func (l *Link) Cut() { l.reset(cut) }

// Silence leaves connections open and lets nothing through, like a frozen server.
func (l *Link) Silence() { l.mode.Store(silent) }

// Forget silences the connections that are open, as a NAT does. New ones work.
func (l *Link) Forget() { l.epoch.Add(1) }

// LoseReply lets the next request through, and closes its connection in place of the reply.
func (l *Link) LoseReply() { l.mode.Store(losingReply) }

// Mend makes the link work again, for new connections.
func (l *Link) Mend() { l.reset(working) }

func (l *Link) reset(mode int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mode.Store(mode)
	for conn := range l.conns {
		_ = conn.Close()
	}
}

func (l *Link) track(conn net.Conn, open bool) (usable bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conns[conn] = true; !open {
		delete(l.conns, conn)
		_ = conn.Close()
	}
	return l.mode.Load() != cut
}

func (l *Link) relay(client net.Conn) {
	defer l.track(client, false)
	if !l.track(client, true) {
		return
	}
	server, err := dial(l.server)
	if err != nil {
		return
	}
	defer server.Close()
	var asked atomic.Bool
	go l.copy(server, client, func() bool {
		asked.Store(true)
		return true
	})
	l.copy(client, server, func() bool {
		if asked.Load() {
			time.Sleep(time.Duration(l.delay.Load()))
		}
		if asked.Swap(false) {
			l.trips.Add(1)
		}
		return !l.mode.CompareAndSwap(losingReply, working)
	})
}

// copy passes bytes on for as long as goOn agrees.
func (l *Link) copy(to, from net.Conn, goOn func() bool) {
	defer to.Close()
	for epoch, buf := l.epoch.Load(), make([]byte, 32<<10); ; {
		n, err := from.Read(buf)
		switch {
		case err != nil:
			return
		case l.mode.Load() == silent, l.epoch.Load() != epoch:
		case !goOn():
			return
		default:
			_, _ = to.Write(buf[:n]) // the other direction notices a closed connection
		}
	}
}
