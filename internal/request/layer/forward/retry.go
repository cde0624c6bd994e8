package forward

import (
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
)

const maxTries = 3

var retryBackoff = breaker.Backoff{First: 50 * time.Millisecond, Max: time.Second}

// failedTry is all that the retry rules depend on.
type failedTry struct {
	// number counts from 1.
	number   int
	err      *upstream.Error
	progress call.Progress
	// repeatable says that running the message twice does no harm.
	repeatable bool
	// healed says that the upstream session has been replaced for this call already.
	healed bool
	// probablyDown says that the circuit is open or paused, or that this call is its trial.
	probablyDown bool
	// betterElsewhere says that the endpoint is restarting, or that another one could take the call.
	betterElsewhere bool
}

// step is what to do after a failed try.
type step uint8

const (
	giveUp step = iota
	resend
	healAndResend
	// handBack leaves it to the dispatch layer to send the call to another endpoint, or to hold it.
	handBack
)

// nextStep holds the retry rules. A message is sent again only if it provably
// did not run, or if running it twice does no harm and the client cannot notice.
func nextStep(t failedTry) step {
	sessionLost := t.err.Fault == upstream.SessionLost
	// A call that has waited out a restart may find its session lost only on the last try. It gets one more.
	firstFindsLoss := sessionLost && !t.err.Unsent && !t.healed && t.progress == call.NotSent
	outOfTries := t.number > maxTries || t.number == maxTries && !firstFindsLoss
	mayHaveRun := t.err.MayHaveRun() && t.progress > call.NotSent
	mayStartOver := t.progress == call.NotSent || t.progress == call.MaybeSent && t.repeatable
	endpointAtFault := t.err.Transient() || t.err.Fault == upstream.WrongAddress
	switch {
	case t.betterElsewhere && endpointAtFault && mayStartOver:
		return handBack
	case outOfTries, t.progress >= call.Relayed:
		return giveUp
	case t.err.Fault == upstream.NoDescriptor: // a descriptor may be free in a moment
		return resend
	case sessionLost:
		return healAndResend
	case !t.err.Transient(), t.probablyDown, mayHaveRun && !t.repeatable:
		return giveUp
	default:
		return resend
	}
}
