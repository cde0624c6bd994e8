//go:build unix

package connpool

import (
	"errors"
	"net"
	"syscall"
)

const canPeek = true

// Readable reports, without blocking, whether the peer has closed a connection or sent data on it.
func Readable(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return true
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return true
	}
	var peeked error
	err = raw.Control(func(fd uintptr) { _, _, peeked = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK) })
	return err != nil || !errors.Is(peeked, syscall.EAGAIN)
}
