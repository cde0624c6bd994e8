package call

import (
	"errors"
	"fmt"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// Progress is how far a call has got. It only ever rises, also from one try to the next.
type Progress uint8

// The stages of a call.
const (
	// NotSent means that the upstream has certainly not run the message.
	NotSent Progress = iota
	// MaybeSent means that the upstream may have run it, and that the client has got nothing yet.
	MaybeSent
	// Relayed means that the client has got something, such as a progress notification.
	Relayed
	// Resumable means that the client has got an event id, with which it can ask for the rest.
	Resumable
	// Answered means that the client has got the answer, or the start of it.
	Answered
)

// Reach raises the progress to at least the given stage.
func (p *Progress) Reach(stage Progress) { *p = max(*p, stage) }

// Attempt is what is known about sending a message. The zero value is a message that was never sent.
type Attempt struct {
	Progress Progress
	// ReadOnly marks the call of a tool that is known to change nothing.
	ReadOnly bool
}

// Explain turns the error of a message that was never sent into a *Failure.
// It returns err unchanged if that is nil, or is about the client or the store.
func (c Call) Explain(err error) error { return c.ExplainAfter(Attempt{}, err) }

// ExplainAfter is Explain for a message that may have been sent.
func (c Call) ExplainAfter(a Attempt, err error) error {
	if err == nil || c.Upstream.Upstream == nil {
		return err
	}
	m := c.Message
	executed, outcome := describeOutcome(m, a)
	f := &Failure{Upstream: c.Upstream.Name, Executed: executed, Err: err, Progress: a.Progress}
	if m.Kind == wire.Request {
		f.ID = m.ID
	}
	if errors.Is(err, session.ErrCancelled) {
		f.Reason, f.Message = reason.UpstreamError, "The request was cancelled by the client."
		f.Unwanted = a.Progress < Resumable && !c.Resumes() // a client that has an event id would come back for an answer
		return f
	}
	d, ok := diagnose(c.Upstream.Upstream, err)
	if e := upstream.AsError(err); e != nil && c.ConcernsOnlyCaller(e) {
		d = diagnoseAccount(c, e)
	} else if !ok {
		return err
	}
	if outcome == mayHaveRun {
		d.advice = "Check its effect before you call it again."
	}
	f.Reason, f.Action, f.RetryAfterMS = d.reason, d.action, (d.retryAfter + time.Millisecond - 1).Milliseconds()
	f.Limit, f.URL = d.limit, d.url
	if _, onlyTool := errors.AsType[*BackingOff](err); onlyTool && m.Method == wire.CallTool {
		f.Tool = Clip(m.Name)
	}
	f.Message = fmt.Sprintf("Upstream %q %s, so %s %s %s", c.Upstream.Name, d.problem, Subject(m), outcome, d.advice)
	if e := upstream.AsError(err); e != nil && e.Fault != upstream.NotConnected {
		f.Cause = c.Upstream.HideCredentials(e.Error())
	}
	return f
}

// Reexplain is for a layer that has passed on other messages in place of c's own. It turns their
// error into an error for c's message. earlier is how far c had got before the message that failed.
// An upstream's status is not passed on, since a 404 would mean something else to this client.
func (c Call) Reexplain(earlier Progress, err error) error {
	if rejection, ok := errors.AsType[*Rejection](err); ok {
		err = &upstream.Error{Fault: upstream.Rejected, Description: fmt.Sprintf("answered HTTP %d", rejection.Status)}
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		if earlier == NotSent {
			return failure.WithID(c.Message.ID)
		}
		err = failure.Err
	}
	impliesNotRun := errors.Is(err, fleet.ErrStoreUnavailable) || errors.Is(err, ErrOtherEra) || errors.Is(err, session.ErrUnknown)
	if earlier > NotSent && impliesNotRun {
		err = &upstream.Error{Fault: upstream.Rejected, Description: "was in the middle of a call that the gateway could not carry on", Err: errors.New(err.Error())}
	}
	return c.ExplainAfter(Attempt{Progress: earlier}, err)
}

const mayHaveRun = "may or may not have run."

// describeOutcome says whether a failed message ran, as data.executed and as the end of a sentence.
func describeOutcome(m wire.Message, a Attempt) (Executed, string) {
	executed := ExecutedNo
	if a.Progress > NotSent || m.Continues {
		executed = ExecutedUnknown
	}
	switch {
	case m.Kind != wire.Request:
		return executed, "could not be delivered."
	case a.Progress > NotSent && (m.Method.Repeatable() || a.ReadOnly):
		return executed, "got no answer."
	case a.Progress > NotSent:
		return executed, mayHaveRun
	case m.Continues: // the request answers a question, so a part of the call has run before
		return executed, "could not go on, and may have run in part."
	default:
		return executed, "did not run."
	}
}

// Subject names a message for a person or a model.
func Subject(m wire.Message) string {
	switch {
	case m.Kind == wire.Response:
		return "the answer to its question"
	case m.Method == wire.CallTool:
		return fmt.Sprintf("tool %q", Clip(m.Name))
	case m.Name != "":
		return fmt.Sprintf("%s of %q", m.Method, Clip(config.RedactURL(m.Name)))
	case m.Method != "":
		return fmt.Sprintf("%q", Clip(string(m.Method)))
	default:
		return "the call"
	}
}
