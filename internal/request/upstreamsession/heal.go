package upstreamsession

import (
	"context"
	"errors"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// Suspect tests whether a refusal in the call's upstream session is due to that session. It returns nil
// if it is not, or if nothing shows that it is. A session that has just passed the test is not tested again.
func Suspect(ctx context.Context, c call.Call, client upstream.Client, current session.UpstreamSession, refusal upstream.Refusal) *upstream.Suspicion {
	s := c.Upstream.Session
	if refusal == (upstream.Refusal{}) || s == nil || s.Proofs.JustCleared(current.Generation, refusal.Status()) {
		return nil
	}
	ctx, cancel := upstream.WithTimeout(ctx, c.Upstream.ListTimeout, "list_timeout")
	defer cancel()
	suspicion, err := client.Suspect(ctx, current.Session, refusal)
	if errors.Is(err, upstream.ErrSessionAlive) || err != nil && !refusal.Usual() {
		s.Proofs.Cleared(current.Generation, refusal.Status())
	}
	return suspicion
}

// Heal replaces an upstream session that is lost, or was never opened. It opens the new session at the
// given endpoint, unless another request has been quicker. With an error, it returns the lost session.
// If the session is only suspected, it is replaced once a new one has confirmed the loss. Otherwise the error is upstream.ErrCannotTell.
func (m *Manager) Heal(ctx context.Context, c call.Call, at *registry.Endpoint, lost session.UpstreamSession, suspicion *upstream.Suspicion) (session.UpstreamSession, error) {
	if endsWhenLost(c) && !lost.Unopened() && (suspicion == nil || suspicion.Usual()) {
		return lost, endUnhealable(ctx, c, errHealingOff.Error())
	}
	ctx, cancel := upstream.WithTimeout(ctx, c.Upstream.ConnectTimeout, "connect_timeout")
	defer cancel()
	h := &healer{manager: m, call: c, endpoint: at, client: at.Client(c.Upstream.Credential), unconfirmed: suspicion}
	healed, err := c.Upstream.Session.Heal(ctx, lost.Generation, h)
	// Another request may have replaced the session, and its replacement may be refused in the same way.
	if err == nil && !healed.Version.Modern() && errors.Is(h.confirm(ctx, healed.Session), upstream.ErrCannotTell) {
		healed, err = c.Upstream.Session.Heal(ctx, healed.Generation, h)
	}
	if err == nil && !healed.Version.Modern() {
		err = h.confirm(ctx, healed.Session)
	}
	switch {
	case err == nil:
		return healed, nil
	case errors.Is(err, errHealingOff):
		return lost, endUnhealable(ctx, c, err.Error())
	default:
		return lost, explainFailure(ctx, c, lost, err)
	}
}

var errHealingOff = errors.New("heal_sessions is off")

// explainFailure turns the error of a handshake that was to replace a session into an error for the client's message, which has not been sent.
func explainFailure(ctx context.Context, c call.Call, lost session.UpstreamSession, err error) error {
	e := upstream.AsError(err)
	if e == nil && ctx.Err() != nil {
		e = upstream.Interrupted(ctx, true)
	}
	if e == nil {
		return err
	}
	if c.Upstream.Session == c.Client.Session && e.RefusesParams() {
		return endUnhealable(ctx, c, "it no longer accepts the client's handshake")
	}
	// The status and the body are left out, since they answered the gateway's handshake and not the client's message.
	failure := &upstream.Error{Fault: e.Fault, RetryAfter: e.RetryAfter, Err: e.Err, Description: e.Description, Setting: e.Setting, Unsent: true}
	if !lost.Unopened() {
		failure.Description = "lost the session, and when asked for a new one " + e.Description
	}
	return failure
}

// endUnhealable removes a session that cannot be healed, so that its client opens a new one. The upstream has forgotten it already.
func endUnhealable(ctx context.Context, c call.Call, why string) error {
	s := c.Upstream.Session
	if err := s.Check(ctx); err != nil {
		return err
	}
	c.Upstream.Log.Warn("the upstream has lost a session that cannot be healed", "session", s.ID().Short(), "because", why)
	_ = s.End(ctx) // if this fails, the next request finds the session lost again
	return session.ErrUnknown
}

// Current returns the call's upstream session, and whether that is still the one of the given generation.
func Current(ctx context.Context, c call.Call, generation session.Generation) (current session.UpstreamSession, same bool, err error) {
	s := c.Upstream.Session
	if s.Record().Upstream.Generation != generation {
		err = s.Reload(ctx) // another instance may have healed it a moment ago
	}
	current = s.Record().Upstream
	return current, current.Generation == generation, err
}
