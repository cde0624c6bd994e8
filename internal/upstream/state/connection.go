package state

import (
	"fmt"
	"slices"
)

// Connection is what checks have seen of an upstream.
type Connection string

// The settled connection states.
const (
	Disconnected Connection = "disconnected"
	Ready        Connection = "ready"
	Unstable     Connection = "unstable"
	Failed       Connection = "error"
	NeedsReauth  Connection = "needs_reauth"
)

// The states of a check in progress. They are stored with its lease and end
// with it, so they raise no events and the verdict does not flicker with them.
const (
	Connecting     Connection = "connecting"
	Authenticating Connection = "authenticating"
	Discovering    Connection = "discovering"
)

var connectionMoves = map[Connection][]Connection{
	Disconnected:   {Connecting},
	Failed:         {Connecting},
	NeedsReauth:    {Connecting},
	Connecting:     {Authenticating, Discovering, Failed},
	Authenticating: {Connecting, Discovering, Failed},
	Discovering:    {Ready, Failed},
	Ready:          {Unstable},
	Unstable:       {Ready, Failed},
}

// Connected reports whether the last handshake is still valid.
func (c Connection) Connected() bool { return c == Ready || c == Unstable }

// CheckMove fails unless the state machine allows the move from c.
func (c Connection) CheckMove(to Connection) error {
	if to == c || to == Disconnected || to == NeedsReauth || slices.Contains(connectionMoves[c], to) {
		return nil
	}
	return fmt.Errorf("a connection cannot go from %s to %s", c, to)
}
