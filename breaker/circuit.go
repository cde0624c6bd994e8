// Package breaker keeps traffic away from an upstream that is failing.
//
// Each endpoint of an upstream has one circuit, which all instances share through the store:
//
//	closed ──threshold failures in a row──▶ open ──deadline passed──▶ half_open
//	   ▲                                     ▲                            │
//	   │                                     └────────trial failed────────┤
//	   └──────────────────────────────────────────────trial answered──────┘
//
// A call is first admitted and later reported. The report counts only if the
// circuit has not changed in between. Deadlines are stored and compared with
// the time at each read, so no timer holds any state.
package breaker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"
)

// Key identifies a circuit. It stands for an upstream's name and URL together,
// so that a changed URL starts clean.
type Key string

// NewKey returns the key of an upstream. It holds no secret.
func NewKey(name, url string) Key {
	sum := sha256.Sum256([]byte(url))
	return Key(name + ":" + hex.EncodeToString(sum[:8]))
}

// Replica returns the address in the key of one of several endpoints, or "" for the key of an upstream.
func (k Key) Replica() string {
	_, address, _ := strings.Cut(string(k), "@")
	return address
}

// Name returns the upstream's name.
func (k Key) Name() string {
	name, _, _ := strings.Cut(string(k), ":")
	return name
}

// State is the position of a circuit.
type State string

// The states of a circuit.
const (
	Closed   State = "closed"
	Open     State = "open"
	HalfOpen State = "half_open"
)

// Circuit is the shared state of one upstream's breaker.
type Circuit struct {
	State State
	// Generation rises with each change of state and each new trial.
	Generation int64
	// Failures is the length of the current streak of failed calls.
	Failures int
	// Openings counts how often the circuit has opened since it was last closed.
	Openings int
	// Doubted is set by a check that got no answer, and cleared by the next successful call or check.
	Doubted bool
	// RetryAt is when the next trial may start: the end of the backoff while
	// open, and the expiry of the trial's lease while half-open.
	RetryAt time.Time
	// PausedUntil is the end of a pause that the upstream asked for.
	PausedUntil time.Time

	LastSuccess time.Time
	LastFailure time.Time

	// GoneSince is when the server was found to have gone away, or zero once it is known to be back.
	// Until HoldUntil calls wait for it, and no failure counts. BackAt is when it last came back.
	GoneSince, HoldUntil, BackAt time.Time
}

// Failure is the report of one failed call.
type Failure struct {
	// Call identifies the call, so that a repeated report counts once.
	Call       string
	Generation int64
	At         time.Time
	// UnlessSince, if set, keeps this failure out of the streak if the streak has one after that time.
	UnlessSince time.Time
	// LastSuccess is the reporting instance's latest success. Failures up to
	// that time are not part of the streak.
	LastSuccess time.Time
	// Threshold is the streak that opens the circuit, or zero for none.
	Threshold int
	// RetryAt is the deadline to store if this failure opens the circuit.
	RetryAt time.Time
	// Others is how many more calls of the same generation have failed together with this one.
	Others int
}

// Store holds the circuits. Each method is one atomic step that is safe to
// repeat, and returns the circuit as that step left it.
type Store interface {
	// RecordSuccess ends the streak, and closes the circuit if the call was its trial.
	RecordSuccess(ctx context.Context, key Key, generation int64, at time.Time) (Circuit, error)
	// RecordFailure extends the streak, and opens the circuit at the threshold
	// or if the call was its trial.
	RecordFailure(ctx context.Context, key Key, failure Failure) (Circuit, error)
	// ClaimTrial makes call the trial, if one is due, with a lease until the given time.
	ClaimTrial(ctx context.Context, key Key, call string, now, until time.Time) (c Circuit, granted bool, err error)
	// RenewTrial moves the expiry of a lease that call still holds.
	RenewTrial(ctx context.Context, key Key, call string, until time.Time) (Circuit, error)
	// ReleaseTrial ends a lease that call still holds.
	ReleaseTrial(ctx context.Context, key Key, call string) (Circuit, error)
	// PauseCalls refuses calls until at least the given time.
	PauseCalls(ctx context.Context, key Key, until time.Time) (Circuit, error)
}

// Reader reads circuits as part of a round trip that it shares with other reads.
type Reader interface {
	// ReadCircuit also reports the instance's latest success. It calls done
	// when the round trip has been made.
	ReadCircuit(key Key, lastSuccess time.Time, done func(Circuit, error))
}
