package state

import (
	"cmp"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
)

// Status is all that the store holds about an upstream, apart from its listings and its history.
type Status struct {
	Admin     Admin
	Record    Record
	Circuit   breaker.Circuit
	Catalogue catalogue.Summary
	// CheckSession is the one session that all checks use. Its Version is "" before the first handshake.
	CheckSession upstream.Session
	// ClientSession is the latest session that was opened for a client. Checks use it if the upstream allows no other.
	ClientSession upstream.Session
	// OneSession is set once a client has been refused because the checks had a session, or has lost its session because the checks opened one.
	OneSession bool
	// CrowdedAt is when a client was last refused a session while the upstream had another.
	CrowdedAt time.Time

	// Replicas has an entry for each endpoint of an upstream that has several. Only Registry.ReadStatuses fills it in.
	Replicas []Replica
	// SessionResets counts the sessions that were replaced, and so lost their state, since the counters were cleared.
	SessionResets int64
	// LosingSessionsAt is when a session was last found to be lost again and again.
	LosingSessionsAt time.Time

	// Backoffs has a record for each caller's tool that is failing.
	Backoffs Backoffs
	// Wakes counts the calls that have asked for a check.
	Wakes int64
	// Phase is the progress of the running check, whose lease expires at LeaseUntil.
	Phase      Connection
	LeaseUntil time.Time

	// Calls counts since the counters were cleared, and Recent over RecentWindow.
	Calls, Recent Tally
	// LastError has a zero Time if there has been none.
	LastError Event

	Token Token
	// Approved is the digest of the tools that were last approved, or "".
	Approved string
	// RelistAt is when the upstream last said that its listings had changed.
	RelistAt time.Time
	// PendingTools counts the changed tools that await approval. The store leaves it zero.
	PendingTools int
}

// Replica is what the store holds about one of several endpoints.
type Replica struct {
	ID upstream.ReplicaID
	// Address is what operators know it by. It holds no secret.
	Address      string
	Record       Record
	Circuit      breaker.Circuit
	CheckSession upstream.Session
}

// At returns the status with the record, circuit and session of one replica in place of the upstream's own.
func (s Status) At(r Replica) Status {
	s.Record, s.Circuit, s.CheckSession = r.Record, r.Circuit, r.CheckSession
	s.Record.Connection = cmp.Or(s.Record.Connection, Disconnected)
	return s
}

// RecentWindow is how far back Status.Recent goes, in whole minutes.
const RecentWindow = 5 * time.Minute

// Tally counts the calls that went out to an upstream.
type Tally struct{ Calls, Failed int64 }

// Effective returns the status as it applies to an upstream with this config. credentials is the
// fingerprint of the upstream's current credentials: a rejection of other credentials is ignored.
func (s Status) Effective(mode config.StartupMode, key breaker.Key, credentials string) Status {
	s.Admin = s.Admin.Effective(mode, key)
	credentialsChanged := s.Record.Credentials != credentials || s.Record.Grant != s.Token.Grant
	if s.Record.Connection == NeedsReauth && credentialsChanged {
		s.Record = Record{}
	}
	s.Token = s.Token.Effective(credentials)
	s.Record.Connection = cmp.Or(s.Record.Connection, Disconnected)
	return s
}

// Blocked returns why the upstream must not be contacted, or "" if it may be. s is an
// effective status, and problem is what is wrong with the upstream's config, if anything.
func (s Status) Blocked(problem string) reason.Reason {
	switch {
	case s.Admin.State == Quarantined:
		return reason.Quarantined
	case s.Admin.State == AutoDisabled:
		return reason.AutoDisabled
	case !s.Admin.State.Serves():
		return reason.Disabled
	case problem != "":
		return reason.Misconfigured
	case s.NeedsSignIn():
		return reason.NeedsReauth
	default:
		return ""
	}
}

// BlocksCalls is Blocked for callers' calls. Where each caller has its own credentials, calls do not need the operator's.
func (s Status) BlocksCalls(u *config.Upstream) reason.Reason {
	if why := s.Blocked(u.Problem); why != reason.NeedsReauth || !u.PerCaller() {
		return why
	}
	return ""
}

// NeedsSignIn reports whether the operator's credentials are known to be dead.
func (s Status) NeedsSignIn() bool { return s.Record.Connection == NeedsReauth || s.Token.Dead() }

// HandedOver reports whether a client has been given the session of the checks.
func (s Status) HandedOver() bool {
	return s.CheckSession.ID != "" && s.CheckSession.ID == s.ClientSession.ID
}
