package state

import (
	"errors"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
)

// ErrOvertaken says that a change was not made, because another came first.
var ErrOvertaken = errors.New("another change came first")

// Decision is an operator's change. It ends the lease of any check in progress,
// so that the check's result cannot undo it.
type Decision struct {
	At time.Time
	// Admin is the new state. Its Revision has to be still in place. If its State is "", none is stored.
	Admin Admin
	// Reset closes the circuit, and forgets the checks' record and the counters.
	Reset bool
	Event Event
	// Approval is stored unless it is zero.
	Approval catalogue.Approval
	// Former is the key that a changed URL leaves behind, or "". Its tokens and its approval are dropped.
	Former breaker.Key
}

// Lease is one scheduler's sole right to check one upstream.
type Lease struct {
	Key    breaker.Key
	Holder string
	Until  time.Time
	Phase  Connection
}

// CheckResult is what the holder of a lease leaves behind. Parts that are zero change nothing.
type CheckResult struct {
	At time.Time
	// Next is when the upstream is due again, unless it is at Rest.
	Next time.Time
	Rest bool
	// Wakes is Status.Wakes as the lease found it. If there are more, the upstream is due at once.
	Wakes int64

	Record       *Record
	CheckSession *upstream.Session
	Catalogue    *catalogue.Catalogue
	Events       []Event
	Error        *Event

	// Passed makes the circuit's trial due, or closes it the second time in a row.
	Passed bool
	// SilentSince begins the run of checks that got no answer, if this is one. A
	// call that has succeeded since then voids OpenUntil and Admin.
	SilentSince time.Time
	OpenUntil   time.Time
	PauseUntil  time.Time

	// Admin disables the upstream, or brings it back with a closed circuit.
	Admin      *Admin
	AdminEvent Event
}

// Agenda is what a scheduler finds when it looks for work.
type Agenda struct {
	// Due holds the upstreams whose time has come, with that time.
	Due map[breaker.Key]time.Time
	// Next is the earliest time still to come, or zero.
	Next time.Time
	// First is set if no scheduler has been here before, as in an emptied store.
	First bool
}

// Pulse is the schedulers' sign of life. It is zero if none has run.
type Pulse struct {
	Seen time.Time
	// BackBy is when some scheduler has promised to look again.
	BackBy time.Time
}

// Delivery is how far the webhook has got.
type Delivery struct {
	// Cursor is the id of the last event that it has taken.
	Cursor   string
	Failures int
}

// Definitions are the upstreams that were added through the admin API.
type Definitions struct {
	Revision string
	// Stored holds each one's definition by name, as JSON or sealed.
	Stored map[string]string
}
