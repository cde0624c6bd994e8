package gateway

import (
	"errors"
	"fmt"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/health"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/upstream"
)

// diagnosis is a failure in words. what completes "The upstream ...".
type diagnosis struct {
	reason       Reason
	what, advice string
	action       health.Action
	retryAfter   time.Duration
}

func (c *call) diagnose(err error) (d diagnosis, ok bool) {
	held, _ := errors.AsType[*breaker.Refusal](err)
	overflow, _ := errors.AsType[*platform.TooLarge](err)
	switch {
	case overflow != nil:
		d = diagnosis{reason: ReasonTooLarge, what: "sent more than can be passed on (" + overflow.Error() + ")", advice: "Ask for less at a time."}
	case errors.Is(err, errDisabled):
		d = c.forOperator(ReasonDisabled, "is disabled", health.ActionEnable)
	case errors.Is(err, errAutoDisabled):
		d = c.forOperator(ReasonAutoDisabled, "has been disabled after a lasting outage", health.ActionEnable)
	case errors.Is(err, errQuarantined):
		d = c.forOperator(ReasonQuarantined, "is quarantined", health.ActionApprove)
	case errors.Is(err, errUnapproved):
		d = c.forOperator(ReasonUnapproved, "has no approved tool of that name (it may be new, or have changed)", health.ActionApprove)
	case errors.Is(err, errNeedsReauth):
		d = c.forOperator(ReasonNeedsReauth, "needs a new sign-in", health.ActionLogin)
	case errors.Is(err, errMisconfigured) && c.target.Bridged != nil: // its problem quotes its command
		d = c.forOperator(ReasonMisconfigured, "is not set up correctly", health.ActionConfigure)
	case errors.Is(err, errMisconfigured):
		d = diagnosis{ReasonMisconfigured, "is not set up correctly (" + c.target.Problem + ")", adviceConfigure, health.ActionConfigure, 0}
	case upstream.AsError(err) != nil:
		d = c.diagnoseExchange(upstream.AsError(err))
	case held != nil && held.Paused:
		d = diagnosis{reason: ReasonRateLimited, what: "has asked for a pause"}.retryIn(held.RetryAfter)
	case held != nil:
		d = diagnosis{reason: ReasonCircuitOpen, what: "keeps failing and is being left alone (its circuit is open)", action: health.ActionRestart}.
			retryIn(held.RetryAfter)
	case errors.Is(err, session.ErrTooManySubscriptions):
		d = diagnosis{reason: ReasonTooLarge, what: "cannot be given more to watch (" + err.Error() + ")", advice: "Unsubscribe from something first."}
	case errors.Is(err, errStaleAnswer):
		d = diagnosis{reason: ReasonUpstreamError, what: "has lost the session in which it asked", advice: "Make the original call again."}
	default:
		return d, false
	}
	return d, true
}

func (c *call) forOperator(reason Reason, what string, action health.Action) diagnosis {
	advice := "Trying again will not help until the gateway's operator has run `" + action.Command(c.target.Name) + "`."
	return diagnosis{reason: reason, what: what, advice: advice, action: action}
}

func (c *call) diagnoseExchange(e *upstream.Error) diagnosis {
	d := diagnosis{reason: Reason(e.Reason()), what: c.target.Scrub(e.Description), advice: adviceRetry}
	switch {
	case e.RetryAfter > 0:
		d = d.retryIn(min(e.RetryAfter, c.target.MaxBackoff))
	case cutoffOf(e) != nil:
		d = diagnosis{reason: ReasonTimeout, what: "had not answered " + cutoffOf(e).When, advice: cutoffOf(e).Advice}
	case e.Fault == upstream.NoCredentials:
		d.advice, d.action = adviceConfigure, health.ActionConfigure
	case e.Fault == upstream.IssuerUnavailable:
		d.advice, d.action = "Try again in a moment.", health.ActionViewLogs
	case e.Fault == upstream.NeedsScope:
		d = c.forOperator(d.reason, e.Description, health.ActionLogin)
	case errors.Is(e, errClientTooSlow):
		d = diagnosis{reason: ReasonTimeout, what: "was still waiting for the client when the time ran out", advice: "Try again."}
	case d.reason == ReasonRateLimited:
		d.advice = "Wait a little, and call it less often."
	case d.reason == ReasonNeedsReauth:
		d = c.forOperator(d.reason, "did not accept the gateway's credentials", health.ActionLogin)
	case d.reason == ReasonDenied:
		d.advice = "The gateway's credentials do not allow this; ask its operator."
	case d.reason == ReasonTooLarge:
		d.advice = "Send or ask for less at a time."
	case d.reason == ReasonMisconfigured:
		d.advice, d.action = "The gateway's operator should check its url.", health.ActionConfigure
	}
	return d
}

func (d diagnosis) retryIn(wait time.Duration) diagnosis {
	d.retryAfter = wait
	d.advice = fmt.Sprintf("Try again in %v.", (wait + time.Second - 1).Truncate(time.Second))
	return d
}
