package state

import "time"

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
	// last one failed, and Setting is the config key that cures it, if one is known.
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

// Habits are the quirks of an upstream that checks have learned of.
type Habits struct {
	// NoPing is set if the upstream fails the usual probe, although a listing shows that it is alive.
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
