//go:build !unix

package upstream

import "net"

const canPeek = false

func hasNews(net.Conn) bool { return true }
