package bridge

import (
	"slices"
	"time"
)

// In a session that several clients share, a question has a known cause only if one call is
// at work. So the calls that may ask take turns, but none waits long for that.
const (
	// turnLimit is how long a call waits for its turn before it runs alongside the others. Most servers never ask anything.
	turnLimit = 5 * time.Second
	// askingTurnLimit replaces turnLimit once the server has asked a question.
	askingTurnLimit = 30 * time.Second
	// cancelledFor and abandonedFor are how long a call without a client keeps its turn, in the hope of an answer.
	cancelledFor = 5 * time.Second
	abandonedFor = time.Minute
)

// turn is what a waiting request has to do next.
type turn uint8

const (
	goAhead turn = iota
	keepWaiting
	// needsNewSession: the server may still be working on calls that it will never answer, so the cause of any later question would be unknown.
	needsNewSession
)

// turnOf decides about a waiting exchange. callTimeout is when the gateway gives up on a call, or zero.
func (r *router) turnOf(x *exchange, callTimeout time.Duration) turn {
	if r.audience != manyAskableClients || !x.mayAsk() {
		return goAhead
	}
	limit := turnLimit
	if r.serverAsks {
		limit = askingTurnLimit
	}
	if callTimeout > 0 {
		limit = min(limit, callTimeout/2)
	}
	rivals := r.all(func(other *exchange) bool { return other.mayAsk() && other.atWork() })
	next := r.all(func(other *exchange) bool { return other.mayAsk() && other.stage == waiting })[0]
	isFree := next == x && !slices.ContainsFunc(rivals, keepsTurn)
	switch {
	case isFree && len(rivals) > 0 && r.serverAsks:
		return needsNewSession
	case isFree, time.Since(x.since) >= limit:
		return goAhead
	default:
		return keepWaiting
	}
}

func keepsTurn(x *exchange) bool {
	switch x.stage {
	case cancelled:
		return time.Since(x.since) < cancelledFor
	case abandoned:
		return time.Since(x.since) < abandonedFor
	default:
		return true
	}
}
