package state

import "time"

// EventType says what an event is about.
type EventType string

// The types of the events in the shared history.
const (
	AdminChanged      EventType = "admin_state"
	ConnectionChanged EventType = "connection"
	CircuitChanged    EventType = "circuit"
	CatalogueChanged  EventType = "catalogue"
	SignInChanged     EventType = "sign_in"
	ToolsApproved     EventType = "tools_approved"
	Restarted         EventType = "restarted"
	Added             EventType = "added"
	Changed           EventType = "changed"
	Removed           EventType = "removed"
	Restored          EventType = "restored"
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
	return []EventType{AdminChanged, ConnectionChanged, CircuitChanged, CatalogueChanged, ToolsApproved, SignInChanged, Restarted, Added, Changed, Removed, Restored, StoreEmptied}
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
	// Class is the kind of error behind it, if any.
	Class string `json:"class,omitempty"`
	// Message is for a person. It may quote an upstream, and holds no secret.
	Message string `json:"message"`
}

// Alarming reports whether the event is a turn for the worse.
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

// Span picks a stretch of a history.
type Span struct {
	// From is the id that it begins beyond, or "" for the very start or end.
	From string
	// Forward goes from old to new.
	Forward bool
	Limit   int
}

// News says cheaply whether there is anything to catch up with.
type News struct {
	// Event is the id of the latest. Whatever changes an upstream's offer raises one.
	Event string
	// Nudges holds the topics that have just been nudged, each with a text that changes with every nudge.
	Nudges map[string]string
}
