package state

import "time"

// EventType says what an event is about.
type EventType string

// The types of the events in the shared history.
const (
	AdminChanged      EventType = "admin_state"
	ConnectionChanged EventType = "connection"
	CircuitChanged    EventType = "circuit"
	OutageChanged     EventType = "outage"
	CatalogueChanged  EventType = "catalogue"
	SignInChanged     EventType = "sign_in"
	ToolsApproved     EventType = "tools_approved"
	Restarted         EventType = "restarted"
	Added             EventType = "added"
	Changed           EventType = "changed"
	Removed           EventType = "removed"
	Restored          EventType = "restored"
	ToolSetChanged    EventType = "toolset"
	StoreEmptied      EventType = "store_emptied"
)

// The types of an upstream's recent errors.
const (
	CallFailed    EventType = "call_failed"
	CheckFailed   EventType = "check_failed"
	RefreshFailed EventType = "refresh_failed"
)

// EventTypes lists the types in the shared history.
func EventTypes() []EventType {
	return []EventType{
		AdminChanged, ConnectionChanged, CircuitChanged, OutageChanged, CatalogueChanged, ToolsApproved, SignInChanged,
		Restarted, Added, Changed, Removed, Restored, ToolSetChanged, StoreEmptied,
	}
}

// ErrorTypes lists the types among an upstream's recent errors.
func ErrorTypes() []EventType { return []EventType{CallFailed, CheckFailed, RefreshFailed} }

// Event is a change of state, or an error. The store fills in the first three fields.
type Event struct {
	ID       string    `json:"id,omitempty"`
	Time     time.Time `json:"time,omitzero"`
	Upstream string    `json:"upstream,omitempty"`

	Type EventType `json:"type"`
	From string    `json:"from,omitempty"`
	To   string    `json:"to,omitempty"`
	// Class is the kind of error behind the event, if any.
	Class string `json:"class,omitempty"`
	// Message is for a person. It may quote an upstream, and holds no secret.
	Message string `json:"message"`
}

// Alarming reports whether the event reports a problem.
func (e Event) Alarming() bool { return e.Class != "" || e.Type == StoreEmptied }

// String returns the event as one line.
func (e Event) String() string {
	line := e.Message
	if e.To != "" && e.Type != CircuitChanged {
		line = e.From + " → " + e.To + ". " + line
	}
	if e.Upstream != "" {
		line = e.Upstream + ": " + line
	}
	return line
}

// Range selects a range of a history.
type Range struct {
	// From is the id after which the range begins, or "" to begin at the oldest or newest event.
	From string
	// Forward goes from old to new.
	Forward bool
	Limit   int
}

// Changes is one read of the change feed, which says cheaply whether anything has changed.
type Changes struct {
	// Event is the id of the latest event. Every change to what an upstream offers adds an event.
	Event string
	// WakeUps holds the topics with a recent wake-up, each with a value that changes with every wake-up.
	WakeUps map[string]string
}
