// Package session keeps clients' legacy sessions, which outlive both the
// instance that opened them and the upstream session behind them.
package session

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// ErrUnknown says that a session has ended, never existed, or is someone else's.
var ErrUnknown = errors.New("unknown session")

// ID is the session id that the gateway gives a client. Upstreams never see it.
type ID string

const idLength = 26

func newID() ID { return ID(rand.Text()[:idLength]) }

// WellFormed keeps anything that the gateway cannot have issued out of store keys.
func (id ID) WellFormed() bool {
	return len(id) == idLength && !strings.ContainsFunc(string(id), func(c rune) bool {
		return (c < 'A' || c > 'Z') && (c < '2' || c > '7')
	})
}

// ShortLength is the length of ID.Short.
const ShortLength = 8

// Short is enough of the id to follow in a log, and too little to use.
func (id ID) Short() string { return string(id[:min(len(id), ShortLength)]) }

// Caller names who opened a session.
type Caller string

// Anonymous is every client that shows no credential.
const Anonymous Caller = config.Anonymous

// Ref names a session as a request does. ID, Caller and Upstream must match the stored session.
type Ref struct {
	ID       ID
	Caller   Caller
	Upstream string
	// Endpoint stands for the upstream's url, whichever of its replicas serves the session, and selects the upstream
	// session. A session keeps one for each of the last two URLs, since both are in use while a new config is rolled out.
	Endpoint string
}

// Generation names one of the upstream sessions that serve a client's session in turn. It is
// random, so that instances that heal independently never pick the same generation.
type Generation string

// UpstreamSession is the session that the gateway holds with the upstream for a client's session.
type UpstreamSession struct {
	Generation Generation
	upstream.Session
}

func newUpstreamSession(opened upstream.Session) UpstreamSession {
	if opened == (upstream.Session{}) {
		return UpstreamSession{Generation: unopened}
	}
	return UpstreamSession{Generation: Generation(rand.Text()[:8]), Session: opened}
}

// unopened is the generation of a session that has never had an upstream session.
const unopened Generation = "0"

// Unopened reports whether no upstream session has been opened for the client's session yet.
func (u UpstreamSession) Unopened() bool { return u.Generation == unopened }

// Missing reports whether there is no upstream session: not yet, or because the upstream's URL has changed.
func (u UpstreamSession) Missing() bool { return u.Generation == "" || u.Unopened() }

// Record is what the store holds about a session.
type Record struct {
	// Revision changes with every write.
	Revision string
	// Params are the client's initialize parameters, as JSON text.
	Params string
	// Version is the revision of the protocol that the client settled on.
	Version  wire.Version
	Created  time.Time
	Upstream UpstreamSession
	// Notes is shared between copies of a record, and must not be modified.
	Notes Notes
}

// Description is what an operator sees of a session.
type Description struct {
	Ref
	Params        string
	Version       wire.Version
	Created, Used time.Time
}

// Position is a session's position in the list of sessions by last use.
type Position struct {
	ID     ID
	Ranked time.Time
}

// Use is one use of a session, which keeps it alive.
type Use struct {
	Ref
	At time.Time
	// TTL is how long the session lasts unused, or zero for ever.
	TTL time.Duration
	// Known is the revision that the instance has cached. If it is still current, the
	// store returns a record in which only Revision is set.
	Known string
	// Rank also moves the session to the back of its caller's queue for eviction.
	Rank bool
	// Light is for a small session that the instance has read before. It costs the
	// store less, since it leaves the time of use as it is and returns the whole record.
	Light bool
}

// Lease is an instance's claim to replace an upstream session.
type Lease struct {
	Failed Generation
	Holder string
	Until  time.Time
}

// Store holds the sessions. Each method is safe to repeat, and those that
// return a record fail with ErrUnknown if there is none.
type Store interface {
	// CreateSession also ends the caller's longest unused sessions beyond limit. Like SaveNotes, it also enforces MaxBytesPerCaller that way.
	CreateSession(ctx context.Context, first Use, record Record, limit int) error
	UseSession(ctx context.Context, use Use) (Record, error)
	EndSession(ctx context.Context, ref Ref) error
	SaveNotes(ctx context.Context, ref Ref, changes Notes) (Record, error)
	// ClaimHeal grants the lease if the failed upstream session is still stored
	// and nobody else holds the lease. Its holder calls it again to move the expiry.
	ClaimHeal(ctx context.Context, ref Ref, lease Lease, now time.Time) (r Record, granted bool, err error)
	// ReplaceLink stores a new upstream session, if the failed upstream session is still stored.
	ReplaceLink(ctx context.Context, ref Ref, failed Generation, replacement UpstreamSession) (Record, error)
}

// Reader reads sessions as part of a round trip that it shares with other reads.
type Reader interface {
	// ReadSession is Store.UseSession, with done called when the round trip has been made.
	ReadSession(use Use, done func(Record, error))
}
