package call

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/fleet/session"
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

// IsErrorAnswer reports whether the request was answered, and the answer is an error.
func (o Outcome) IsErrorAnswer() bool { return o == OutcomeToolError || o == OutcomeRPCError }

// Rescue is what the gateway has done for a call that would have failed without it.
type Rescue string

// The rescues. Their values are stored.
const (
	Waiting     Rescue = "waiting"
	FailingOver Rescue = "failing_over"
	Healing     Rescue = "healing"
)

// Report describes a request for the log, the metrics, the traces and the history. The observe
// layer makes it, and later layers add what only they know. Its texts may be parts of a large message, so they must not be kept.
type Report struct {
	// Upstream and Tool are the upstream's own names, not those on /mcp.
	Caller, Upstream, Tool string
	// Email is the caller's, if it is known.
	Email  string
	Method wire.Method
	Params string
	// SessionID is what a legacy client has sent. Session is nil unless that has been looked up.
	SessionID session.ID
	Session   *session.Session

	Outcome Outcome
	// Cause is in the gateway's own words. Error is the text that the client got, which may quote anything.
	Cause, Error string
	Executed     Executed
	// Code is that of a JSON-RPC error, or zero.
	Code wire.Code
	// Waited is the part of Took for which the call was held, because its upstream was
	// restarting, and Queued the part for which it waited because of max_concurrency.
	Took, Waited, Queued time.Duration
	// FailedOver is set if an endpoint has turned the call away, and Healed if its upstream session was lost.
	FailedOver, Healed bool
	// Limit is set for the outcome "overloaded".
	Limit Limit

	// Arguments is "" unless the history is to keep them. StartRecord is the number of a strict call's first record.
	Arguments   string
	StartRecord int64
}

// Clipped returns the report with a Tool that is safe to keep. Tool is "" unless the method is tools/call, since a URI may be secret.
func (r *Report) Clipped() Report {
	clipped := *r
	clipped.Tool = ""
	if r.Method == wire.CallTool {
		clipped.Tool = strings.Clone(Clip(r.Tool))
	}
	return clipped
}

// Rescue returns "" unless the call got an answer that it would not have got without the gateway.
func (r *Report) Rescue() Rescue {
	switch {
	case r.Outcome != OutcomeOK && !r.Outcome.IsErrorAnswer():
		return ""
	case r.Waited > 0:
		return Waiting
	case r.FailedOver:
		return FailingOver
	case r.Healed:
		return Healing
	default:
		return ""
	}
}

var modernClientName = "_meta." + gjson.Escape(mcp.MetaKeyClientInfo) + ".name"

// ClientName returns the name that the client gives itself, or "".
func (r *Report) ClientName() string {
	const legacyClientName = "clientInfo.name"
	switch {
	case r.Session != nil:
		return gjson.Get(r.Session.Record().Params, legacyClientName).Str
	case r.Method == wire.Initialize:
		return cmp.Or(gjson.Get(r.Params, legacyClientName).Str, gjson.Get(r.Params, modernClientName).Str)
	default:
		return gjson.Get(r.Params, modernClientName).Str
	}
}

// IsCall reports whether the request calls a tool, reads a resource or gets a prompt.
func (r *Report) IsCall() bool {
	return r.Method == wire.CallTool || r.Method == wire.ReadResource || r.Method == wire.GetPrompt
}

// WentWrong reports whether the request has failed or got an error. The refusals by which clients find out what a server offers do not count.
func (r *Report) WentWrong() bool {
	isOtherEra := r.Method == wire.Discover && (r.Outcome == OutcomeRefused || r.Outcome == OutcomeRPCError)
	isNotOffered := r.Code == wire.CodeMethodNotFound && !r.IsCall()
	return (r.Outcome.Failed() || r.Outcome.IsErrorAnswer()) && !isOtherEra && !isNotOffered
}
