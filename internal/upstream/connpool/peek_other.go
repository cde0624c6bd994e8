//go:build !unix

package connpool

import "net"

const canPeek = false

// Readable always returns true, because this system cannot peek at a socket.
func Readable(net.Conn) bool { return true }
