// Package nettest gives tests loopback addresses, certificates, and a TCP proxy that injects faults.
package nettest

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/testkit"
)

// Reserve returns an address that refuses connections until the test listens on
// it. An open connection holds the port, so that no other test is given it.
func Reserve(tb testing.TB) string {
	tb.Helper()
	listener := Listen(tb, "127.0.0.1:0")
	defer AwaitClosed(tb, listener.Addr().String())
	defer listener.Close()
	clientEnd, err := dial(listener.Addr().String())
	require.NoError(tb, err)
	serverEnd, err := listener.Accept()
	require.NoError(tb, err)
	tb.Cleanup(func() {
		_ = clientEnd.Close()
		_ = serverEnd.Close()
	})
	return listener.Addr().String()
}

// Listen listens until the test ends.
func Listen(tb testing.TB, address string) net.Listener {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Accepts reports whether something listens on the address.
func Accepts(address string) bool {
	conn, err := dial(address)
	return err == nil && conn.Close() == nil
}

// Await waits until something listens on the address.
func Await(tb testing.TB, address string) {
	tb.Helper()
	testkit.Until(tb, address+" accepts connections", func() bool { return Accepts(address) })
}

// AwaitClosed waits until nothing listens on the address. A closed listener
// lingers while another test is between fork and exec.
func AwaitClosed(tb testing.TB, address string) {
	tb.Helper()
	testkit.Until(tb, address+" refuses connections", func() bool { return !Accepts(address) })
}

func dial(address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(context.Background(), "tcp", address)
}
