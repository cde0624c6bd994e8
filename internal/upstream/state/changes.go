package state

import (
	"context"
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
	// Admin is the new state. Its Revision must still be the stored one. If its State is "", the state is left as it is.
	Admin Admin
	// Reset closes the circuit, and forgets the checks' record and the counters.
	Reset bool
	Event Event
	// Approval is stored unless it is zero.
	Approval catalogue.Approval
	// Former is the key whose tokens and approval are dropped, or "". It is the key from before the URL changed,
	// and may equal the current key, when who can read the upstream's requests has changed.
	Former breaker.Key
}

// Lease is one scheduler's exclusive right to check one upstream.
type Lease struct {
	Key    breaker.Key
	Holder string
	Until  time.Time
	Phase  Connection
}

// CheckResult is what the holder of a lease stores when it is done. Fields that are zero change nothing.
type CheckResult struct {
	// Began is when the check's first request was sent, and At when the check ended.
	Began, At time.Time
	// Next is when the upstream is due again, unless Unscheduled is set.
	Next        time.Time
	Unscheduled bool
	// Wakes is Status.Wakes when the lease was taken. If the count has risen since, the upstream is due at once.
	Wakes int64

	Record       *Record
	CheckSession *upstream.Session
	Catalogue    *catalogue.Catalogue
	Events       []Event
	Error        *Event

	// Passed makes the circuit's trial due, or closes it the second time in a row.
	Passed bool
	// SilentSince is when the run of unanswered checks began, or zero if this check got an answer. A
	// call that has succeeded since then voids OpenUntil and Admin.
	SilentSince time.Time
	OpenUntil   time.Time
	PauseUntil  time.Time
	// HoldUntil begins an outage, unless one is known. While calls are held, OpenUntil has no effect.
	HoldUntil time.Time

	// Admin disables the upstream, or brings it back with a closed circuit.
	Admin      *Admin
	AdminEvent Event
}

// ReplicaStore holds the checks of each endpoint, for an upstream that has several.
type ReplicaStore interface {
	// FinishCheck stores the record and the session of a result, and steers the endpoint's circuit.
	FinishCheck(ctx context.Context, key breaker.Key, result CheckResult) error
	// Reset closes the endpoint's circuit, and forgets its record.
	Reset(ctx context.Context, key breaker.Key, now time.Time) error
}

// Agenda is what a scheduler finds when it looks for work.
type Agenda struct {
	// Due holds the upstreams that are due, each with the time at which it became due.
	Due map[breaker.Key]time.Time
	// Next is the earliest time still to come, or zero.
	Next time.Time
	// First is set if no scheduler has run before, as in an emptied store.
	First bool
}

// Heartbeat is the schedulers' heartbeat. It is zero if no scheduler has run.
type Heartbeat struct {
	Seen time.Time
	// BackBy is when some scheduler has promised to read the schedule again.
	BackBy time.Time
}

// Delivery is the webhook's position in the events.
type Delivery struct {
	// Cursor is the id of the last event that the webhook has accepted.
	Cursor   string
	Failures int
}

// Definitions are the upstreams that were added through the admin API.
type Definitions struct {
	Revision string
	// Stored holds each upstream's definition by name, as JSON or sealed.
	Stored map[string]string
}
