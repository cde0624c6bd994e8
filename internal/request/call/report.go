package call

import (
	"slices"
	"time"

	"example.com/breakwater/internal/protocol/wire"
)

// Outcome is how a request ended: one of these constants, or the reason of its Failure.
type Outcome string

// The outcomes that are not the reason of a Failure.
const (
	OutcomeOK        Outcome = "ok"
	OutcomeToolError Outcome = "tool_error"
	OutcomeRPCError  Outcome = "rpc_error"
	// OutcomeInterrupted is a request that ended without an answer, and that its client may resume.
	OutcomeInterrupted      Outcome = "interrupted"
	OutcomeAbandoned        Outcome = "abandoned"
	OutcomeThrottled        Outcome = "throttled"
	OutcomeStoreUnavailable Outcome = "store_away"
	OutcomeRefused          Outcome = "refused"
)

// Failed reports whether the client waited for an answer from the upstream and got none.
func (o Outcome) Failed() bool {
	return !slices.Contains([]Outcome{OutcomeOK, OutcomeToolError, OutcomeRPCError, OutcomeInterrupted, OutcomeAbandoned}, o)
}

// Report describes a request for the log, the metrics and the traces. The observe
// layer makes it, and later layers add what only they know.
type Report struct {
	// Upstream and Tool are the upstream's own names, not those on /mcp.
	Caller, Upstream, Tool string
	// Email is the caller's, if it is known.
	Email   string
	Method  wire.Method
	Outcome Outcome
	// Waited is the part of Took for which the call was held, because its upstream was
	// restarting, and Queued the part for which it waited because of max_concurrency.
	Took, Waited, Queued time.Duration
	// Limit is set for the outcome "overloaded".
	Limit Limit
}
