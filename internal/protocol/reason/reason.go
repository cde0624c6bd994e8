// Package reason lists why a call or a check can fail. Clients see a reason as
// data.reason in an error, and operators as the class of an event.
package reason

import "slices"

// Reason names one kind of failure.
type Reason string

// These come from the upstream's behaviour or its settings.
const (
	Unreachable   Reason = "unreachable"
	Timeout       Reason = "timeout"
	UpstreamError Reason = "upstream_error"
	CircuitOpen   Reason = "circuit_open"
	RateLimited   Reason = "rate_limited"
	NeedsReauth   Reason = "needs_reauth"
	Denied        Reason = "denied"
	TooLarge      Reason = "too_large"
	Misconfigured Reason = "misconfigured"
)

// These come from a decision of an operator or the scheduler, and are never the class of an event.
const (
	Disabled     Reason = "disabled"
	AutoDisabled Reason = "auto_disabled"
	Quarantined  Reason = "quarantined"
	Unapproved   Reason = "unapproved"
)

// These come from the gateway's own rules, and are never the class of an event either.
const (
	// SessionReset tells a client that the upstream has lost what it kept in the client's session.
	SessionReset Reason = "session_reset"
	// Overloaded refuses a call for which the gateway has no room.
	Overloaded Reason = "overloaded"
	// NeedsSignIn asks a caller to connect its own account at the upstream.
	NeedsSignIn Reason = "needs_sign_in"
)

// All returns every reason.
func All() []Reason {
	return append(EventClasses(), Disabled, AutoDisabled, Quarantined, Unapproved, SessionReset, Overloaded, NeedsSignIn)
}

// EventClasses returns the reasons that an event can have as its class.
func EventClasses() []Reason {
	return []Reason{Unreachable, Timeout, UpstreamError, CircuitOpen, RateLimited, NeedsReauth, Denied, TooLarge, Misconfigured}
}

// IsOutage reports whether the upstream is meant to be in service but is not answering.
func (r Reason) IsOutage() bool {
	return slices.Contains([]Reason{Unreachable, Timeout, UpstreamError, CircuitOpen, RateLimited, NeedsReauth, AutoDisabled}, r)
}
