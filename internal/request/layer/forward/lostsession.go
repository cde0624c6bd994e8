package forward

import (
	"context"
	"errors"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
)

// checkRefusal takes the error of a POST. If a lost session is the cause, it returns an error that says so, and otherwise e.
func (x *exchange) checkRefusal(ctx context.Context, e *upstream.Error) error {
	if x.endpointIsRestarting(ctx, e) || e.Stale { // a server that closes an idle connection has refused nothing
		return e
	}
	err := x.detectLostSession(ctx, upstream.RefusalOf(e), e.Description)
	if lost := upstream.AsError(err); lost != nil {
		lost.Err = e
	} else if err == nil {
		return e
	}
	return err
}

// detectLostSession returns nil if a refusal stands as it is. Otherwise its error says that the session is lost, and
// whether the message may have run. how describes the refusal, and completes the sentence "The upstream ...".
func (x *exchange) detectLostSession(ctx context.Context, refusal upstream.Refusal, how string) error {
	resume := x.timeout.pause()
	x.suspicion = upstreamsession.Suspect(ctx, x.call, x.client, x.session, refusal)
	resume()
	s, lost := x.suspicion, &upstream.Error{Fault: upstream.SessionLost, Description: "has lost the session"}
	switch {
	case s == nil:
		return nil
	case s.Usual() && s.NeverRan:
		return lost // if the call is tried again, the session is healed first
	case x.call.FollowsUp():
		return nil
	}
	// Any other refusal is more often about something else, and has to stand unless a new session works at once.
	err := x.heal(ctx)
	x.suspicion = nil
	switch {
	case errors.Is(err, session.ErrUnknown) && s.NeverRan:
		return err
	case err != nil:
		return nil //nolint:nilerr // the upstream's refusal tells the client more than this error
	case s.NeverRan:
		return lost
	default:
		return &upstream.Error{Fault: upstream.SessionBroken, Description: how + ", and has lost the session (the gateway has opened a new one)"}
	}
}

// heal replaces the upstream session. That has its own time limit, and does not count toward call_timeout.
func (x *exchange) heal(ctx context.Context) (err error) {
	defer x.timeout.pause()()
	wasLost := x.suspicion != nil
	x.session, err = x.layer.Sessions.Heal(ctx, x.call, x.endpoint, x.session, x.suspicion)
	x.healed = err == nil
	if x.healed {
		x.suspicion = nil
	}
	if x.healed && wasLost && x.call.Report != nil {
		x.call.Report.Healed = true
	}
	return err
}
