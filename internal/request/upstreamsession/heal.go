package upstreamsession

import (
	"cmp"
	"context"
	"fmt"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// Heal returns the upstream session that replaces one that is lost, or was never opened.
// With an error, it returns the lost one.
func Heal(ctx context.Context, c call.Call, client upstream.Client, lost session.UpstreamSession) (session.UpstreamSession, error) {
	if !c.Upstream.HealSessions && !lost.Unopened() {
		return lost, giveUp(ctx, c, "heal_sessions is off")
	}
	ctx, cancel := upstream.WithTimeout(ctx, c.Upstream.ConnectTimeout, "connect_timeout")
	defer cancel()
	healed, err := c.Upstream.Session.Heal(ctx, lost.Generation, healer{c.Upstream.Upstream, client})
	if err == nil {
		return healed, nil
	}
	e := upstream.AsError(err)
	if e == nil && ctx.Err() != nil {
		e = upstream.Interrupted(ctx, true)
	}
	if e == nil {
		return lost, err
	}
	code := e.Body.ErrorCode()
	if c.Upstream.Session == c.Client.Session && (code == wire.CodeInvalidParams || code == wire.CodeUnsupportedVersion) {
		return lost, giveUp(ctx, c, "it no longer accepts the client's handshake")
	}
	// The status and the body are left out, since they answered the gateway's handshake and not the client's message.
	failure := &upstream.Error{Fault: e.Fault, RetryAfter: e.RetryAfter, Err: e.Err, Description: e.Description, Unsent: true}
	if !lost.Unopened() {
		failure.Description = "lost the session, and when asked for a new one " + e.Description
	}
	return lost, failure
}

// giveUp removes a session that cannot be healed, so that its client opens a new one. The upstream has forgotten it already.
func giveUp(ctx context.Context, c call.Call, why string) error {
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

// healer implements session.Healer for one upstream.
type healer struct {
	upstream *registry.Upstream
	client   upstream.Client
}

// Reopen repeats the client's handshake, and restores its log level and subscriptions.
func (h healer) Reopen(ctx context.Context, record session.Record) (upstream.Session, error) {
	modern := upstream.Session{Version: wire.LatestModern}
	if h.upstream.Protocol.Modern() {
		return modern, nil
	}
	// The client cannot be told of another protocol version, so ask for the one that it has.
	version := cmp.Or(h.upstream.Protocol, record.Version)
	initialize := wire.NewRequest("0", wire.Initialize, record.Params).WithParam("protocolVersion", wire.Quote(string(version)))
	handshake, err := h.client.Initialize(ctx, initialize.Params)
	if upstream.IsRejection(err) && h.upstream.DetectModern(ctx) {
		return modern, nil
	}
	if level := record.Notes.Level(); err == nil && level != "" {
		err = h.restore(ctx, handshake.Session, wire.SetLevel, wire.Object("level", level))
	}
	for _, uri := range record.Notes.Subscriptions() {
		if err == nil {
			err = h.restore(ctx, handshake.Session, wire.Subscribe, wire.Object("uri", uri))
		}
	}
	if err != nil {
		h.Discard(ctx, handshake.Session)
		return upstream.Session{}, err
	}
	if !record.Upstream.Unopened() {
		h.upstream.Log.Warn("the upstream had lost a session; opened a new one in its place")
	}
	return handshake.Session, nil
}

// restore tries twice to make one setting. It fails only if the new session does not work at all: a
// setting that the upstream refuses, such as a resource that is gone, does not cost the client its session.
func (h healer) restore(ctx context.Context, s upstream.Session, method wire.Method, params string) error {
	answer, err := h.client.Call(ctx, s, method, params)
	if e := upstream.AsError(err); e != nil && e.Transient() {
		answer, err = h.client.Call(ctx, s, method, params)
	}
	if err != nil {
		if _, pingErr := h.client.Call(ctx, s, wire.Ping, ""); pingErr != nil {
			return fmt.Errorf("restore %s: %w", method, err)
		}
	}
	if err != nil || answer.Failed {
		h.upstream.Log.Warn("the new session lacks a setting of the old", "method", method, "answer", call.Clip(answer.ErrorText()), "error", err)
	}
	return nil
}

// Discard ends an upstream session that turned out not to be needed.
func (h healer) Discard(ctx context.Context, s upstream.Session) { h.client.EndSession(ctx, s) }
