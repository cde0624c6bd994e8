package upstreamsession

import (
	"cmp"
	"context"
	"fmt"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// healer implements session.Healer for one call.
type healer struct {
	manager  *Manager
	call     call.Call
	endpoint *registry.Endpoint
	client   upstream.Client
	// unconfirmed is the suspicion against the old session, until a new one has confirmed it. It is nil if there is no doubt.
	unconfirmed *upstream.Suspicion
}

// Reopen repeats the client's handshake, and restores its log level and subscriptions.
func (h *healer) Reopen(ctx context.Context, record session.Record) (upstream.Session, error) {
	u, old := h.call.Upstream, record.Upstream
	if s := h.unconfirmed; s != nil && u.Session.Proofs.JustCleared(old.Generation, s.Status()) { // by the request that this one has waited for
		return upstream.Session{}, upstream.ErrCannotTell
	}
	opened, err := h.open(ctx, record)
	if opened.Version.Modern() {
		return opened, nil
	}
	if err == nil {
		err = h.confirm(ctx, opened)
	}
	if s := h.unconfirmed; s != nil && (!s.Usual() || upstream.AsError(err) == nil) {
		u.Session.Proofs.Cleared(old.Generation, s.Status())
	}
	if err == nil && endsWhenLost(h.call) && !old.Unopened() {
		err = errHealingOff
	}
	if err == nil {
		err = h.restoreAll(ctx, opened, record.Notes)
	}
	sameAccount := old.Account == opened.Account
	lostHere := err == nil && sameAccount && old.ID != "" && u.Pool.EndpointOf(old.Session) == h.endpoint
	if e := upstream.AsError(err); lostHere || e != nil && e.ForgotSession {
		h.manager.countLoss(ctx, h.call, h.endpoint)
	}
	if err != nil {
		h.Discard(ctx, opened)
		return upstream.Session{}, err
	}
	keptSessions := old.ID != "" || old.Missing() && opened.ID != ""
	if !old.Unopened() && keptSessions { // only an upstream that keeps sessions can have lost any state
		noteReset(ctx, h.call)
	}
	if !old.Unopened() && sameAccount {
		u.Log.Warn("the upstream had lost a session; opened a new one in its place")
		u.Tracker.ListChanged(ctx) // the upstream may have been deployed again, with other tools
	}
	return opened, nil
}

// open makes the handshake. The session is a modern one if the upstream has changed its era.
func (h *healer) open(ctx context.Context, record session.Record) (upstream.Session, error) {
	c, u, modern := h.call, h.call.Upstream, upstream.Session{Version: wire.LatestModern}
	if u.Protocol.Modern() {
		return modern, nil
	} else if u.SharesSession() {
		return h.manager.SessionOfChecks(ctx, u.Upstream, record.Upstream.ID)
	}
	if c.Client.Era == call.Legacy && era.HasRoots(record.Params) {
		u.Session.Note(ctx, session.RootsPending())
	}
	// A client on /mcp/{name} gets the upstream's messages as they are, and cannot be told of another revision.
	initialize := h.client.InitializeAnyRevision
	if u.Session == c.Client.Session || u.Protocol != "" {
		initialize = h.client.Initialize
	}
	version := wire.Quote(string(cmp.Or(u.Protocol, record.Version)))
	params := wire.NewRequest("0", wire.Initialize, record.Params).WithParam("protocolVersion", version).Params
	opened, err := h.manager.OpenAheadOfChecks(ctx, u.Upstream, h.endpoint, func() (upstream.Session, error) {
		handshake, err := initialize(ctx, params)
		if err != nil {
			h.client.EndSession(ctx, handshake.Session)
			return upstream.Session{}, err
		}
		handshake.Account = u.Credential.SignInID()
		return handshake.Session, nil
	})
	if upstream.IsRejection(err) && u.DetectModern(ctx, u.Client()) {
		return modern, nil
	}
	return opened, err
}

// confirm tests the suspicion against a new session, unless it has been confirmed already.
func (h *healer) confirm(ctx context.Context, fresh upstream.Session) error {
	if h.unconfirmed == nil {
		return nil
	}
	err := h.call.Upstream.ClientFor(fresh).Confirm(ctx, h.unconfirmed, fresh)
	if err == nil {
		h.unconfirmed = nil
	}
	return err
}

func (h *healer) restoreAll(ctx context.Context, s upstream.Session, notes session.Notes) (err error) {
	if level := notes.Level(); level != "" {
		err = h.restore(ctx, s, wire.SetLevel, wire.Object("level", level))
	}
	for _, uri := range notes.Subscriptions() {
		if err == nil {
			err = h.restore(ctx, s, wire.Subscribe, wire.Object("uri", uri))
		}
	}
	return err
}

// restore tries twice to make one setting. It fails only if the new session does not work at all: a
// setting that the upstream refuses, such as a resource that is gone, does not cost the client its session.
func (h *healer) restore(ctx context.Context, s upstream.Session, method wire.Method, params string) error {
	client := h.call.Upstream.ClientFor(s)
	answer, err := client.Call(ctx, s, method, params)
	if e := upstream.AsError(err); e != nil && e.Transient() {
		answer, err = client.Call(ctx, s, method, params)
	}
	if err != nil && !client.Knows(ctx, s) {
		return fmt.Errorf("restore %s: %w", method, err)
	}
	if err != nil || answer.Failed {
		h.call.Upstream.Log.Warn("the new session lacks a setting of the old", "method", method, "answer", call.Clip(answer.ErrorText()), "error", err)
	}
	return nil
}

// Discard ends an upstream session that turned out not to be needed, unless it belongs to the checks.
func (h *healer) Discard(ctx context.Context, s upstream.Session) {
	if !h.call.Upstream.SharesSession() {
		h.client.EndSession(ctx, s)
	}
}
