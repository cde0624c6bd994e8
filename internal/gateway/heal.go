package gateway

import (
	"cmp"
	"context"
	"fmt"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// heal returns the link that replaces a lost one. If there is none, it returns
// the lost one with the error.
func (r route) heal(ctx context.Context, lost session.UpstreamSession) (session.UpstreamSession, error) {
	if !r.target.HealSessions && !lost.Unopened() {
		return lost, r.giveUp(ctx, "heal_sessions is off")
	}
	ctx, cancel := upstream.WithTimeout(ctx, r.target.ConnectTimeout, "connect_timeout")
	defer cancel()
	link, err := r.session.Heal(ctx, lost.Generation, healer{r})
	if err == nil {
		return link, nil
	}
	e := upstream.AsError(err)
	if e == nil && ctx.Err() != nil {
		e = upstream.Interrupted(ctx, true)
	}
	if e == nil {
		return lost, err
	}
	if code := e.Refusal.ErrorCode(); !r.merged && r.offer == "" && (code == wire.CodeInvalidParams || code == wire.CodeUnsupportedVersion) {
		return lost, r.giveUp(ctx, "it no longer accepts the client's handshake")
	}
	// Its status and body were answers to the gateway, and not to the client.
	failure := &upstream.Error{Fault: e.Fault, RetryAfter: e.RetryAfter, Err: e.Err, Description: e.Description, Unsent: true}
	if !lost.Unopened() {
		failure.Description = "lost the session, and when asked for a new one " + e.Description
	}
	return lost, failure
}

// giveUp ends a session that cannot be healed, so that its client opens a new one.
func (r route) giveUp(ctx context.Context, why string) error {
	if err := r.session.Check(ctx); err != nil {
		return err
	}
	r.target.Log.Warn("the upstream has lost a session that cannot be healed", "session", r.session.ID().Short(), "because", why)
	_ = r.session.End(ctx) // or else the next request finds it lost again
	return session.ErrUnknown
}

// linkFor returns the session's link, and whether it is still that of the given generation.
func (r route) linkFor(ctx context.Context, generation session.Generation) (link session.UpstreamSession, current bool, err error) {
	if r.session.Record().Upstream.Generation != generation {
		err = r.session.Reload(ctx) // another instance may have healed a moment ago
	}
	link = r.session.Record().Upstream
	return link, link.Generation == generation, err
}

// healer makes and discards sessions on one upstream.
type healer struct{ route }

// Reopen shakes hands as the client once did, and restores its log level and subscriptions.
func (h healer) Reopen(ctx context.Context, record session.Record) (upstream.Session, error) {
	modern := upstream.Session{Version: wire.LatestModern}
	if h.target.Protocol.Modern() {
		return modern, nil
	}
	// The client cannot be told of another revision, so ask for the one it has.
	hello := wire.NewRequest("0", wire.Initialize, record.Params).WithParam("protocolVersion", wire.Quote(string(cmp.Or(h.target.Protocol, record.Version))))
	greeting, err := h.target.Client().Initialize(ctx, hello.Params)
	side := greeting.Session
	if upstream.IsRejection(err) && h.turnsOutModern(ctx) {
		return modern, nil
	}
	if err == nil {
		err = h.restore(ctx, side, record.Notes)
	}
	if err != nil {
		h.Discard(ctx, side)
		return upstream.Session{}, err
	}
	if !record.Upstream.Unopened() {
		h.target.Log.Warn("the upstream had lost a session; opened a new one in its place")
	}
	return side, nil
}

// restore gives each setting two tries. One that the upstream will not take, such
// as a resource that is gone, does not cost the client its session.
func (h healer) restore(ctx context.Context, side upstream.Session, notes session.Notes) error {
	ask := func(method wire.Method, key, value string) error {
		answer, err := h.target.Client().Call(ctx, side, method, wire.Object(key, value))
		if e := upstream.AsError(err); e != nil && e.Transient() {
			answer, err = h.target.Client().Call(ctx, side, method, wire.Object(key, value))
		}
		if err != nil {
			if _, pingErr := h.target.Client().Call(ctx, side, wire.Ping, ""); pingErr != nil {
				return fmt.Errorf("restore %s: %w", method, err)
			}
		}
		if err != nil || answer.Failed {
			h.target.Log.Warn("the new session lacks a setting of the old", "method", method, "answer", clip(answer.ErrorText()), "error", err)
		}
		return nil
	}
	if level := notes.Level(); level != "" {
		if err := ask(wire.SetLevel, "level", level); err != nil {
			return err
		}
	}
	for _, uri := range notes.Subscriptions() {
		if err := ask(wire.Subscribe, "uri", uri); err != nil {
			return err
		}
	}
	return nil
}

// Discard ends an upstream session.
func (h healer) Discard(ctx context.Context, side upstream.Session) {
	h.target.Client().EndSession(ctx, side)
}
