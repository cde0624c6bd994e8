package upstream

import (
	"context"
	"net"
	"sync"
	"time"
)

// trustedFreeze is the longest freeze after which a connection that looks open is used again.
const trustedFreeze = time.Second

// connections are those that a client has open.
type connections struct{ open sync.Map }

type trackedConn struct {
	net.Conn
	owner *connections
}

func (c *connections) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	c.open.Store(conn, nil)
	return trackedConn{conn, c}, nil
}

func (c trackedConn) Close() error {
	c.owner.open.Delete(c.Conn)
	return c.Conn.Close()
}

// Thaw drops the idle connections if any may have died while the process was
// frozen. The transport would notice too late, and a write that is sent on a
// dead connection can be neither confirmed nor repeated.
func (c *Client) Thaw(frozenFor time.Duration) {
	suspect := frozenFor > trustedFreeze
	for conn := range c.connections.open.Range {
		conn, _ := conn.(net.Conn)
		suspect = suspect || hasNews(conn)
	}
	if suspect {
		c.Close()
	}
}
