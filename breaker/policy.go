package breaker

import (
	"math/rand/v2"
	"time"

	"example.com/breakwater/internal/upstream"
)

// Policy is how readily a circuit opens and how long it may stay open.
type Policy struct {
	// Threshold is the number of failed calls in a row that opens the circuit.
	// Zero never opens it.
	Threshold int
	// MaxBackoff bounds the time between trials, and any pause.
	MaxBackoff time.Duration
}

// Backoff is a schedule of waits that double.
type Backoff struct{ First, Max time.Duration }

// Wait returns the wait after n earlier ones, give or take a fifth, so that
// callers that failed together do not retry together.
func (b Backoff) Wait(n int) time.Duration {
	wait := min(b.First, b.Max)
	for ; n > 0 && wait > 0 && wait < b.Max; n-- {
		wait += min(wait, b.Max-wait)
	}
	return wait + time.Duration(float64(wait)*(rand.Float64()-0.5)*0.4) //nolint:gosec // jitter needs no secrecy
}

// OpenFor returns how long a circuit stays open, given its number of openings since it was last closed.
func (p Policy) OpenFor(openings int) time.Duration {
	return Backoff{First: time.Second, Max: p.MaxBackoff}.Wait(openings)
}

// outcome is what a call says about its upstream.
type outcome uint8

const (
	// inconclusive calls are not counted: the caller's mistakes and
	// cancellations, credentials, and messages that need no answer.
	inconclusive outcome = iota
	// succeeded calls got a JSON-RPC message, even if it is an error or an isError result.
	succeeded
	failed
	// paused calls got a Retry-After, which is not an outage.
	paused
)

// Blames reports whether an error from an exchange points to an outage of the upstream.
func Blames(err error) bool { return classify(upstream.AsError(err)) == failed }

// classify decides what an error from an exchange says about the upstream.
func classify(e *upstream.Error) outcome {
	if e == nil {
		return inconclusive
	}
	if e.RetryAfter > 0 {
		return paused
	}
	switch e.Fault {
	case upstream.Unreachable, upstream.Broken, upstream.Timeout, upstream.ServerError, upstream.Malformed,
		upstream.WrongAddress,
		upstream.SessionLost: // a session that could be healed is never reported
		return failed
	default:
		return inconclusive
	}
}
