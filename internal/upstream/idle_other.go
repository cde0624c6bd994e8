//go:build !unix

package upstream

import "net"

func hasNews(net.Conn) bool { return true }
