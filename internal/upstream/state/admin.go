// Package state is what the fleet has decided and seen about each upstream: its
// two state machines, the record of its checks, and the events that mark each change.
package state

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
)

// AdminState is what an operator or the scheduler decided about an upstream.
type AdminState string

// The admin states.
const (
	Active       = AdminState(config.Active)
	LazyLoading  = AdminState(config.LazyLoading)
	Disabled     = AdminState(config.Disabled)
	Quarantined  = AdminState(config.Quarantined)
	AutoDisabled = AdminState("auto_disabled")
)

var adminMoves = map[AdminState][]AdminState{
	Active:       {LazyLoading, Disabled, Quarantined, AutoDisabled},
	LazyLoading:  {Active, Disabled, Quarantined, AutoDisabled},
	Disabled:     {Active, LazyLoading, Quarantined},
	Quarantined:  {Active, Disabled},
	AutoDisabled: {Active, Disabled},
}

// Serves reports whether calls go through in this state.
func (s AdminState) Serves() bool { return s == Active || s == LazyLoading }

// Move is a request to change the admin state.
type Move string

// The moves. All but AutoDisable are an operator's.
const (
	Enable      Move = "enable"
	Disable     Move = "disable"
	Lazy        Move = "lazy"
	Quarantine  Move = "quarantine"
	Approve     Move = "approve"
	AutoDisable Move = "auto-disable"
)

// OperatorMoves lists the moves that the admin API offers.
func OperatorMoves() []Move { return []Move{Enable, Disable, Lazy, Quarantine, Approve} }

// Admin is an admin state with its circumstances. Its JSON form is stored.
type Admin struct {
	// State is "" if none has been stored.
	State AdminState `json:"state"`
	Since time.Time  `json:"since,omitzero"`
	// Unapproved marks an upstream that was disabled while it was quarantined.
	Unapproved bool `json:"unapproved,omitempty"`
	// Outage is why it was auto-disabled.
	Outage *Outage `json:"outage,omitempty"`
	// An auto-disable is about one URL, which Key stands for. Under any other URL, the state is Before.
	Key    breaker.Key `json:"key,omitempty"`
	Before AdminState  `json:"before,omitempty"`

	// ByFile marks an upstream that the config file keeps disabled.
	ByFile bool `json:"-"`
	// Revision names the stored value that this Admin was derived from.
	Revision string `json:"-"`
}

// Outage is the evidence on which an upstream was auto-disabled.
type Outage struct {
	Reason       string    `json:"reason"`
	Class        string    `json:"class"`
	Failures     int       `json:"failures"`
	FirstFailure time.Time `json:"first_failure"`
	LastFailure  time.Time `json:"last_failure"`
}

// Effective returns the state that applies, given the stored state and the config.
func (a Admin) Effective(mode config.StartupMode, key breaker.Key) Admin {
	switch {
	case mode == config.Disabled:
		return Admin{State: Disabled, ByFile: true, Revision: a.Revision}
	case a.State == AutoDisabled && a.Key != key:
		return Admin{State: a.Before, Revision: a.Revision}
	case a.State == "":
		a.State = AdminState(mode)
	}
	return a
}

// After returns the state that a move leads to, which may be the same state. It
// fails with a *MoveError if the move is not allowed.
func (a Admin) After(move Move, now time.Time) (Admin, error) {
	to, allowed := a.destination(move)
	switch {
	case !allowed:
		return a, &MoveError{From: a, Move: move}
	case to == a.State:
		return a, nil
	}
	return Admin{State: to, Since: now, Unapproved: a.State == Quarantined && to == Disabled, Revision: a.Revision}, nil
}

func (a Admin) destination(move Move) (to AdminState, allowed bool) {
	to = map[Move]AdminState{
		Enable: Active, Approve: Active, Disable: Disabled, Lazy: LazyLoading, Quarantine: Quarantined, AutoDisable: AutoDisabled,
	}[move]
	needsApproval := a.State == Quarantined || a.Unapproved
	switch {
	case move == Approve && a.State.Serves():
		return a.State, true
	case to == a.State:
		return to, true
	case a.ByFile, move == Approve && a.State != Quarantined:
		return "", false
	case move == Enable && a.Unapproved:
		return Quarantined, true
	case move != Approve && to.Serves() && needsApproval:
		return "", false
	}
	return to, slices.Contains(adminMoves[a.State], to)
}

// MoveError is a move that the admin state does not allow.
type MoveError struct {
	From Admin
	Move Move
}

// Allowed returns the moves that would change the state.
func (e *MoveError) Allowed() []Move {
	return slices.DeleteFunc(OperatorMoves(), func(move Move) bool {
		to, allowed := e.From.destination(move)
		return !allowed || to == e.From.State
	})
}

func (e *MoveError) Error() string {
	if e.From.ByFile {
		return fmt.Sprintf("cannot %s an upstream that the config file disables; change its startup_mode there", e.Move)
	}
	var names []string
	for _, move := range e.Allowed() {
		names = append(names, string(move))
	}
	return fmt.Sprintf("%q is not allowed while the upstream is %s; the allowed actions are %s", e.Move, e.From.State, strings.Join(names, ", "))
}
