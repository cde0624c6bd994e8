package forward

import (
	"context"
	"slices"

	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// endpointIsRestarting reports whether a failure is part of an outage during which calls wait. If the failure is the first sign of one, it begins that outage.
func (x *exchange) endpointIsRestarting(ctx context.Context, e *upstream.Error) bool {
	u, watch := x.call.Upstream, x.endpoint.Outage
	if u.HoldTimeout == 0 || !e.MayBeGone() || !u.HasWorked() || x.admission.ticket.Trial() {
		return false
	}
	if watch.Holding() || e == x.examined || e.Stale { // after a kept-alive connection has closed, the next request shows more
		return watch.Holding()
	}
	x.examined = e
	defer x.timeout.pause()()
	if !e.NoServer() { // the error alone does not prove that the server is gone
		if x.sessionIsAlive(ctx, e) {
			return false
		}
		if gone := watch.Confirm(ctx, u.Probe(x.endpoint), u.Tracker.ClientSession()); !gone {
			return false
		}
	}
	watch.Gone(ctx, x.triedAt, u.HoldTimeout)
	watch.GiveUp(ctx, u.Policy()) // hold_timeout may have passed already, while no call was waiting
	return watch.Holding()
}

// sessionIsAlive reports whether the upstream still serves the call's session. If so, it notes that, and detectLostSession need not test the session again.
func (x *exchange) sessionIsAlive(ctx context.Context, e *upstream.Error) bool {
	s, status := x.call.Upstream.Session, upstream.RefusalOf(e).Status()
	if x.session.ID == "" || s == nil || e.Unsent {
		return false
	} else if s.Proofs.JustCleared(x.session.Generation, status) {
		return true
	}
	ctx, cancel := upstream.WithTimeout(ctx, x.call.Upstream.ProbeTimeout, "probe_timeout")
	defer cancel()
	alive := x.client.Knows(ctx, x.session.Session)
	if alive {
		s.Proofs.Cleared(x.session.Generation, status)
	}
	return alive
}

// betterElsewhere reports whether a call that is sent again should not go to this endpoint now.
func (x *exchange) betterElsewhere(ctx context.Context, e *upstream.Error) bool {
	restarting := x.endpointIsRestarting(ctx, e)
	if x.call.Upstream.Endpoint == nil { // the call has not come by way of the dispatch layer
		return false
	}
	// To move a session is to lose its state, and one failed request is not worth that.
	keepsSession := x.session.ID != "" && e.Fault != upstream.Unreachable && !e.Unsent
	isAlternative := func(other *registry.Endpoint) bool { return other != x.endpoint && other.Works() }
	return restarting || !keepsSession && slices.ContainsFunc(x.call.Upstream.Pool.Endpoints(), isAlternative)
}

// sessionIsElsewhere reports whether the upstream session lives on another replica than the call has been given.
func (x *exchange) sessionIsElsewhere() bool {
	u := x.call.Upstream
	return u.Replicated() && x.session.ID != "" && u.Pool.EndpointOf(x.session.Session) != x.endpoint
}
