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
	// OneSession is set once a client has been refused because the checks had a session, or has lost its own to theirs.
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

// Record is what the checks have found. Only the holder of an upstream's lease
// writes it. Its JSON form is stored.
type Record struct {
	Connection Connection `json:"connection"`
	Since      time.Time  `json:"since,omitzero"`
	// Contacted is set once a check has passed.
	Contacted bool          `json:"contacted,omitempty"`
	CheckedAt time.Time     `json:"checked_at,omitzero"`
	PassedAt  time.Time     `json:"passed_at,omitzero"`
	SyncedAt  time.Time     `json:"synced_at,omitzero"`
	Latency   time.Duration `json:"latency,omitempty"`
	// Relisted is Status.RelistAt as the last sync found it.
	Relisted time.Time `json:"relisted,omitzero"`
	// Partial is set if the last sync could not get every listing.
	Partial bool `json:"partial,omitempty"`
	// Wakes is what Status.Wakes was when the last check began.
	Wakes int64 `json:"wakes,omitempty"`

	// EmptySince is set while the upstream lists no tools. It may still be starting.
	EmptySince time.Time `json:"empty_since,omitzero"`
	// Slow is set if the last check got its answer, but later than probe_timeout.
	Slow bool `json:"slow,omitempty"`
	Habits
	// ReplicasFailing is set if some replica failed the last check.
	ReplicasFailing bool `json:"replicas_failing,omitempty"`

	// Failures counts the failed checks in a row, which began at FailingSince. Cause is why the
	// last one failed, and Setting is the config key that cures it, if one is known to.
	Failures     int       `json:"failures,omitempty"`
	FailingSince time.Time `json:"failing_since,omitzero"`
	Cause        string    `json:"cause,omitempty"`
	Setting      string    `json:"setting,omitempty"`
	// Unreachable is set if the last check got no connection.
	Unreachable bool `json:"unreachable,omitempty"`
	// LacksScope is set if the last check was refused for want of a scope.
	LacksScope bool `json:"lacks_scope,omitempty"`
	// Silence counts the failed checks that point to an outage.
	Silence Silence `json:"silence,omitzero"`
	// Throttled is set if the last check was rate-limited.
	Throttled bool `json:"throttled,omitempty"`
	// PausedUntil is the end of a pause that holds for the checks alone, because callers have their own rate limits.
	PausedUntil time.Time `json:"checks_paused_until,omitzero"`

	// Rejections counts the checks in a row that had these Credentials rejected.
	Rejections  int    `json:"rejections,omitempty"`
	Credentials string `json:"credentials,omitempty"`
	// Grant is Token.Grant as the last check found it.
	Grant string `json:"grant,omitempty"`
	// IssuerUnavailable is set if the last check could not get a token because of a transient failure.
	IssuerUnavailable bool `json:"stranded,omitempty"`
}

// Habits are what checks have learned about how to treat an upstream.
type Habits struct {
	// NoPing is set if a listing shows that the upstream is alive, and the usual request does not.
	NoPing bool `json:"no_ping,omitempty"`
	// AnswersOnStream is set if it sends answers on the session's GET stream.
	AnswersOnStream bool `json:"answers_on_stream,omitempty"`
	// Process is set if each of its sessions is a process behind a bridge.
	Process bool `json:"process,omitempty"`
	// SessionEnded is set if the checks have ended Status.CheckSession.
	SessionEnded bool `json:"session_ended,omitempty"`
	// Borrowed is set if the last check had to use Status.ClientSession.
	Borrowed bool `json:"borrowed,omitempty"`
}

// Silence is a run of checks that got no answer, with no successful call among them.
type Silence struct {
	Checks int       `json:"checks"`
	Since  time.Time `json:"since"`
	// ExcusedAt is when the run was last blamed on the gateway's own network, or resumed after a time without checks.
	ExcusedAt time.Time `json:"excused_at,omitzero"`
}

// Effective returns the status as it applies to an upstream with this config. credentials is the
// fingerprint of the upstream's current credentials: a rejection of other credentials is ignored.
func (s Status) Effective(mode config.StartupMode, key breaker.Key, credentials string) Status {
	s.Admin = s.Admin.Effective(mode, key)
	if s.Record.Connection == NeedsReauth && (s.Record.Credentials != credentials || s.Record.Grant != s.Token.Grant) {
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
