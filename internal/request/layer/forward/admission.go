package forward

import (
	"context"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// admission asks the upstream's admin state and the endpoint's circuit whether a call may go ahead, and reports its outcome to them.
type admission struct {
	upstream *registry.Upstream
	endpoint *registry.Endpoint
	// ticket is nil for a message that the circuit does not count.
	ticket *breaker.Ticket
}

// admit decides whether the message may go to the upstream now.
func (a *admission) admit(ctx context.Context, c call.Call) (err error) {
	m := c.Message
	// A call that began before the upstream was disabled can still be cancelled.
	exempt := m.Method == wire.Cancelled && a.upstream.Problem == ""
	if err := a.upstream.Blocked(); err != nil && !exempt {
		return err
	}
	if c.Upstream.Session != nil && m.Method == wire.Subscribe {
		if err := c.Upstream.Session.Record().Notes.CheckLimitWith(m.Name); err != nil {
			return err
		}
	}
	if c.Resumes() {
		a.ticket = a.endpoint.Breaker.Readmit()
	} else if !c.FollowsUp() { // a follow-up may belong to the trial, so the circuit must not hold it back
		a.ticket, err = a.endpoint.Breaker.Admit(ctx)
	}
	return err
}

// canOpenCircuit reports whether a failure of the call would count toward opening the circuit. Only then is a probe worthwhile.
func (a *admission) canOpenCircuit() bool { return a.ticket != nil && a.upstream.FailureThreshold > 0 }

// answered records that the upstream has given a JSON-RPC answer, be it a result or an error.
func (a *admission) answered(ctx context.Context) {
	a.ticket.Succeed(ctx)
	if a.upstream.Replicated() {
		a.upstream.Breaker.Readmit().Succeed(ctx)
	}
	a.upstream.Tracker.Answered()
}

// cutOff records that the gateway could not wait for the answer. The upstream may be hung or only slow, so a check has to decide.
func (a *admission) cutOff(ctx context.Context, c call.Call, cutoff *platform.Cutoff) {
	message := "The upstream had not answered " + call.Subject(c.Message) + " " + cutoff.When + "."
	a.upstream.Tracker.Failed(ctx, state.Event{Type: state.CallFailed, Class: string(reason.Timeout), Message: message}, false, true)
}

// failed records an upstream's error for the circuit and for the operator.
func (a *admission) failed(ctx context.Context, c call.Call, e *upstream.Error, blamed culprit) {
	counts := a.ticket != nil && concernsUpstream(c, e)
	a.blame(ctx, e, blamed)
	message := a.upstream.HideCredentials("The upstream " + e.Description + ", for " + call.Subject(c.Message) + ".")
	mayBeDown := counts && breaker.Blames(e) && blamed != theCall
	needsCheck := mayBeDown || e.Fault == upstream.Unauthorized || e.Fault == upstream.WrongAddress
	a.upstream.Tracker.Failed(ctx, state.Event{Type: state.CallFailed, Class: string(e.Reason()), Message: message}, counts, needsCheck)
	if c.Report == nil { // the observe layer logs only requests
		a.upstream.Log.Warn("a message failed", "method", call.Clip(string(c.Message.Method)), "error", a.upstream.HideCredentials(e.Error()))
	}
}

// handedBack records an error after which the call goes on at another endpoint, or waits.
func (a *admission) handedBack(ctx context.Context, c call.Call, e *upstream.Error, blamed culprit) {
	a.blame(ctx, e, blamed)
	if !a.endpoint.Outage.Holding() {
		message := a.upstream.HideCredentials("The replica " + a.endpoint.Address() + " " + e.Description + ", so " + call.Subject(c.Message) + " went to another.")
		a.upstream.Tracker.Problem(ctx, state.Event{Type: state.CallFailed, Class: string(e.Reason()), Message: message})
	}
}

// blame tells the circuit of an error. If the call was the circuit's trial and a probe has found the endpoint alive, the circuit closes.
func (a *admission) blame(ctx context.Context, e *upstream.Error, blamed culprit) {
	if blamed == theEndpoint {
		a.ticket.Fail(ctx, e)
	} else if blamed == theCall && a.ticket.Trial() {
		a.ticket.Succeed(ctx)
	}
}
