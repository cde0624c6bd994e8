package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// Refusal is a mistake of the caller's that has an HTTP status and a plain
// message. One that is a JSON-RPC error with status 400 is a *wire.Error.
type Refusal struct {
	Status  int
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Rejection is an upstream's own 400 or 404, which passes unchanged.
type Rejection struct {
	Status int
	Body   wire.Message
}

func (r *Rejection) Error() string { return fmt.Sprintf("the upstream answered HTTP %d", r.Status) }

// Reason says why an upstream could not answer.
type Reason string

// The values of data.reason.
const (
	ReasonCircuitOpen   Reason = "circuit_open"
	ReasonUnreachable   Reason = "unreachable"
	ReasonTimeout       Reason = "timeout"
	ReasonUpstreamError Reason = "upstream_error"
	ReasonRateLimited   Reason = "rate_limited"
	ReasonNeedsReauth   Reason = "needs_reauth"
	ReasonDisabled      Reason = "disabled"
	ReasonAutoDisabled  Reason = "auto_disabled"
	ReasonQuarantined   Reason = "quarantined"
	ReasonMisconfigured Reason = "misconfigured"
	ReasonDenied        Reason = "denied"
	ReasonUnapproved    Reason = "unapproved"
	ReasonTooLarge      Reason = "too_large"
)

// Executed says whether a failed request ran.
type Executed string

// The values of data.executed.
const (
	ExecutedNo      Executed = "no"
	ExecutedUnknown Executed = "unknown"
)

// Failure is a well-formed message that the upstream could not answer or take.
// Its JSON form is the data of the error that the client gets.
type Failure struct {
	ID      wire.ID `json:"-"`
	Message string  `json:"-"`
	// Unwanted marks the end of a request that its client has cancelled, and is best not answered.
	Unwanted bool `json:"-"`

	Upstream     string   `json:"upstream"`
	Reason       Reason   `json:"reason"`
	Executed     Executed `json:"executed"`
	RetryAfterMS int64    `json:"retry_after_ms,omitempty"`
	// Action is what an operator can do about it.
	Action health.Action `json:"action,omitempty"`

	// cause is for the log, and may name addresses.
	cause string
	// err is what it explains.
	err error
	// outage marks one that a catalogue can make up for.
	outage bool
}

func (f *Failure) Error() string { return f.Message }

// Response returns the failure as a JSON-RPC error.
func (f *Failure) Response() wire.Message {
	data, _ := json.Marshal(f) //nolint:errchkjson // strings and an integer
	return (&wire.Error{Code: wire.CodeGateway, Message: f.Message, Data: data}).Response(f.ID)
}

const (
	// outcomeBegun is for a request that answers a question, since some of its work came before that.
	outcomeBegun    = " could not go on, and may have run in part."
	adviceRetry     = "Try again in a moment; if it keeps failing, its operator should check that it is running."
	adviceConfigure = "Trying again will not help until the gateway's operator has corrected its settings."
)

var outages = []Reason{ReasonCircuitOpen, ReasonUnreachable, ReasonTimeout, ReasonUpstreamError, ReasonRateLimited, ReasonNeedsReauth, ReasonAutoDisabled}

// explain is call.explain for a message that has not been sent.
func (r route) explain(m wire.Message, err error) error {
	if err == nil || r.target == nil {
		return err
	}
	return (&call{route: r, message: m}).explain(err)
}

// explain turns an error into a *Failure, unless it is about the caller or the store.
func (c *call) explain(err error) error {
	if errors.Is(err, errWithdrawn) {
		return &Failure{
			ID: c.message.ID, Upstream: c.target.Name, Reason: ReasonUpstreamError, Executed: c.executed(), err: errWithdrawn,
			Message:  "The request was cancelled by the client.",
			Unwanted: !c.resumable && !c.resumed, // with an event id, it would come back for the answer
		}
	}
	d, ok := c.diagnose(err)
	if !ok {
		return err
	}
	outcome := " did not run."
	switch {
	case c.message.Kind != wire.Request:
		outcome = " could not be delivered."
	case c.mayHaveRun && (c.message.Method.Repeatable() || c.readOnly):
		outcome = " got no answer."
	case c.mayHaveRun:
		outcome, d.advice = " may or may not have run.", "Check its effect before you call it again."
	case c.message.Continues:
		outcome = outcomeBegun
	}
	f := &Failure{
		Upstream: c.target.Name, Reason: d.reason, Executed: c.executed(), Action: d.action, err: err,
		outage:       !c.relayed && slices.Contains(outages, d.reason),
		RetryAfterMS: (d.retryAfter + time.Millisecond - 1).Milliseconds(),
		Message:      fmt.Sprintf("Upstream %q %s, so %s%s %s", c.target.Name, d.what, c.subject(), outcome, d.advice),
	}
	if e := upstream.AsError(err); e != nil {
		f.cause = c.target.Scrub(e.Error())
	}
	if c.message.Kind == wire.Request {
		f.ID = c.message.ID
	}
	return f
}

// rejection returns the upstream's own verdict on a request, if e is one.
func (c *call) rejection(e *upstream.Error) error {
	body := e.Refusal
	switch {
	case c.mayHaveRun: // the client would conclude that no attempt ran
		return nil
	case e.Fault == upstream.WrongAddress && c.message.Method == wire.Discover && e.Status >= http.StatusBadRequest:
		// So a legacy server may turn down what it does not know. A 400 has the
		// client fall back on initialize, which tells whether the address is wrong.
		return &Rejection{http.StatusBadRequest, body}
	case e.Fault != upstream.Rejected || e.Status != http.StatusBadRequest && e.Status != http.StatusNotFound:
		return nil
	default:
		return &Rejection{e.Status, body}
	}
}

func (c *call) executed() Executed {
	if c.mayHaveRun || c.message.Continues {
		return ExecutedUnknown
	}
	return ExecutedNo
}

func (c *call) subject() string { return subjectOf(c.message) }

// subjectOf names a message for a person or a model.
func subjectOf(m wire.Message) string {
	switch {
	case m.Kind == wire.Response:
		return "the answer to its question"
	case m.Method == wire.CallTool:
		return fmt.Sprintf("tool %q", clip(m.Name))
	case m.Name != "":
		return fmt.Sprintf("%s of %q", m.Method, clip(config.RedactURL(m.Name)))
	case m.Method != "":
		return fmt.Sprintf("%q", clip(string(m.Method)))
	default:
		return "the call"
	}
}

// clip shortens a peer's text for a message or a log.
func clip(text string) string {
	const longest = 200
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:longest], "") + "…"
}
