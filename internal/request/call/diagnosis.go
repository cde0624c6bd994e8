package call

import (
	"errors"
	"fmt"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/health"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// diagnosis is a failure in words.
type diagnosis struct {
	reason reason.Reason
	// problem completes the sentence "The upstream ...".
	problem, advice string
	action          health.Action
	retryAfter      time.Duration
	limit           Limit
	url             string
}

const (
	problemCircuitOpen = "keeps failing and is being left alone (its circuit is open)"
	adviceConfigure    = "Trying again will not help until the gateway's operator has corrected its settings."
)

func adviceSetting(key string) string {
	return "Trying again will not help until the gateway's operator has corrected its " + key + " setting."
}

// blockedBy describes each registry.BlockedError.
var blockedBy = map[reason.Reason]diagnosis{
	reason.Disabled:      {problem: "is disabled", action: health.ActionEnable},
	reason.AutoDisabled:  {problem: "has been disabled after a lasting outage", action: health.ActionEnable},
	reason.Quarantined:   {problem: "is quarantined", action: health.ActionApprove},
	reason.Unapproved:    {problem: "has no approved tool of that name (it may be new, or have changed)", action: health.ActionApprove},
	reason.NeedsReauth:   {problem: "needs a new sign-in", action: health.ActionLogin},
	reason.Misconfigured: {problem: "is not set up correctly", action: health.ActionConfigure},
}

// diagnose describes an error. It returns false for an error that is not about the upstream.
func diagnose(u *registry.Upstream, err error) (d diagnosis, ok bool) {
	blocked, _ := errors.AsType[registry.BlockedError](err)
	refusal, _ := errors.AsType[*breaker.Refusal](err)
	tooLarge, _ := errors.AsType[*platform.TooLarge](err)
	backingOff, _ := errors.AsType[*BackingOff](err)
	overloaded, _ := errors.AsType[*Overloaded](err)
	status, _ := u.Status()
	switch why := reason.Reason(blocked); {
	case tooLarge != nil:
		d = diagnosis{reason: reason.TooLarge, problem: "sent more than can be passed on (" + tooLarge.Error() + ")", advice: "Ask for less at a time."}
	case why == reason.Misconfigured && u.Bridged == nil: // a stdio server's Problem quotes its command, which callers must not see
		d = diagnosis{reason: why, problem: "is not set up correctly (" + u.Problem + ")", advice: adviceConfigure, action: health.ActionConfigure}
	case why != "":
		d = needsOperator(u, why, blockedBy[why].problem, blockedBy[why].action)
	case upstream.AsError(err) != nil:
		d = diagnoseExchange(u, upstream.AsError(err))
	case refusal != nil && refusal.Paused:
		d = diagnosis{reason: reason.RateLimited, problem: "has asked for a pause"}.retryIn(refusal.RetryAfter)
	case refusal != nil && status.Record.Setting != "":
		d = diagnosis{reason: reason.CircuitOpen, problem: problemCircuitOpen, advice: adviceSetting(status.Record.Setting), action: health.ActionConfigure}
	case refusal != nil:
		d = diagnosis{reason: reason.CircuitOpen, problem: problemCircuitOpen, action: health.ActionRestart}.retryIn(refusal.RetryAfter)
	case errors.Is(err, session.ErrTooManySubscriptions):
		d = diagnosis{reason: reason.TooLarge, problem: "cannot be given more to watch (" + err.Error() + ")", advice: "Unsubscribe from something first."}
	case overloaded != nil:
		d = diagnosis{reason: reason.Overloaded, problem: overloaded.Problem, limit: overloaded.Limit}.retryIn(overloaded.RetryAfter)
	case backingOff != nil:
		d = diagnosis{reason: reason.CircuitOpen, problem: "works, but keeps failing this caller's requests of this kind", action: health.ActionViewLogs}.retryIn(backingOff.RetryAfter)
	case errors.Is(err, ErrSessionReset):
		d = diagnosis{
			reason: reason.SessionReset, problem: "has lost this session, with whatever earlier calls had set up in it",
			advice: "The gateway has opened a new session. Set up again what the call needs, and then repeat it.",
		}
	case errors.Is(err, ErrMoved):
		d = diagnosis{reason: reason.UpstreamError, problem: "has moved the session to another replica", advice: "Try again."}
	case errors.Is(err, ErrStaleAnswer):
		d = diagnosis{reason: reason.UpstreamError, problem: "has lost the session in which it asked", advice: "Make the original call again."}
	default:
		return d, false
	}
	return d, true
}

func needsOperator(u *registry.Upstream, why reason.Reason, problem string, action health.Action) diagnosis {
	advice := "Trying again will not help until the gateway's operator has run `" + action.Command(u.Name) + "`."
	return diagnosis{reason: why, problem: problem, advice: advice, action: action}
}

// diagnoseExchange describes the error of an HTTP exchange with the upstream. The first case that fits gives the advice.
func diagnoseExchange(u *registry.Upstream, e *upstream.Error) diagnosis {
	d := diagnosis{reason: e.Reason(), problem: u.HideCredentials(e.Description)}
	status, _ := u.Status()
	switch cutoff := platform.AsCutoff(e); {
	case e.RetryAfter > 0:
		d = d.retryIn(min(e.RetryAfter, u.MaxBackoff))
	case e.Fault == upstream.NoDescriptor:
		d.limit = LimitDescriptors
		d = d.retryIn(time.Second)
	case e.Fault == upstream.NoMemory:
		d.limit = LimitBuffered
		d = d.retryIn(time.Second)
	case cutoff != nil:
		d = diagnosis{reason: reason.Timeout, problem: "had not answered " + cutoff.When, advice: cutoff.Advice}
	case errors.Is(e, ErrClientTooSlow):
		d = diagnosis{reason: reason.Timeout, problem: "was still waiting for the client when the time ran out", advice: "Try again."}
	case e.Setting != "":
		d.advice, d.action = adviceSetting(e.Setting), health.ActionConfigure
	case (d.reason == reason.Misconfigured || e.Fault == upstream.Rejected) && status.Record.Setting != "": // a check has found which setting is wrong
		d.advice, d.action = status.Record.Cause+" "+adviceSetting(status.Record.Setting), health.ActionConfigure
	case e.Fault == upstream.NoCredentials:
		d.advice, d.action = adviceConfigure, health.ActionConfigure
	case e.Fault == upstream.IssuerUnavailable:
		d.advice, d.action = "Try again in a moment.", health.ActionViewLogs
	case e.Fault == upstream.NeedsScope:
		d = needsOperator(u, d.reason, d.problem, health.ActionLogin)
	case d.reason == reason.NeedsReauth:
		d = needsOperator(u, d.reason, "did not accept the gateway's credentials", health.ActionLogin)
	case d.reason == reason.RateLimited:
		d.advice = "Wait a little, and call it less often."
	case d.reason == reason.Denied:
		d.advice = "The gateway's credentials do not allow this; ask its operator."
	case d.reason == reason.TooLarge:
		d.advice = "Send or ask for less at a time."
	case d.reason == reason.Misconfigured:
		d.advice, d.action = "The gateway's operator should check its url.", health.ActionConfigure
	case d.reason == reason.Timeout:
		d.advice = "Try again in a moment; if it needs longer, the gateway's operator can raise that limit."
	case e.Fault == upstream.SessionBroken:
		d.advice = "Try again."
	case d.reason != reason.Unreachable:
		d.advice = "Try again in a moment; if it keeps failing, its operator should read its log."
	default:
		d.advice = "Try again in a moment; if it keeps failing, its operator should check that it is running."
	}
	return d
}

func (d diagnosis) retryIn(wait time.Duration) diagnosis {
	d.retryAfter = wait
	d.advice = fmt.Sprintf("Try again in %v.", (wait + time.Second - 1).Truncate(time.Second))
	return d
}
