//go:build unix

package upstream

import (
	"errors"
	"net"
	"syscall"
)

const canPeek = true

// hasNews reports whether the peer has closed an idle connection or sent something on it.
func hasNews(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return true
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return true
	}
	var peeked error
	err = raw.Control(func(fd uintptr) { _, _, peeked = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK) }) // it does not block
	return err != nil || !errors.Is(peeked, syscall.EAGAIN)
}
