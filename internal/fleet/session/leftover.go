package session

import (
	"context"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// Leftover is an upstream session whose client's session has expired or been evicted. Its JSON form is stored.
type Leftover struct {
	// Endpoint and Caller are as in Ref.
	Endpoint string             `json:"endpoint"`
	Caller   Caller             `json:"caller,omitempty"`
	ID       upstream.SessionID `json:"id"`
	Version  wire.Version       `json:"version"`
	Cookies  upstream.Cookies   `json:"cookies,omitempty"`
	Replica  upstream.ReplicaID `json:"replica,omitempty"`
}

// LeftoverOf returns what is left of an upstream session once the client's session has gone.
func LeftoverOf(ref Ref, s upstream.Session) Leftover {
	return Leftover{ref.Endpoint, ref.Caller, s.ID, s.Version, s.Cookies, s.Replica}
}

// Session returns the upstream session.
func (l Leftover) Session() upstream.Session {
	return upstream.Session{ID: l.ID, Version: l.Version, Cookies: l.Cookies, Replica: l.Replica}
}

// LeftoverStore remembers each session's upstream session for longer than the session itself.
type LeftoverStore interface {
	// Sweep looks at a batch of sessions, and calls end with the upstream sessions of those that have expired.
	// No other instance gets the same leftovers, unless this instance dies. It reports whether there may be more.
	Sweep(ctx context.Context, end func([]Leftover)) (more bool, err error)
}
