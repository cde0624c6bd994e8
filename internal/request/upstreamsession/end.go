package upstreamsession

import (
	"context"
	"sync"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// End ends the client's session, and every upstream session behind it.
func (m *Manager) End(ctx context.Context, c call.Call) error {
	if !c.Client.Route.Aggregated() {
		return EndAttached(ctx, m.Attach(ctx, c))
	}
	if err := remove(ctx, c.Client.Session); err != nil {
		return err
	}
	m.eachDerived(ctx, c, func(c call.Call) { _ = EndAttached(ctx, c) }) // if this fails, the derived session expires
	return nil
}

// EndAttached ends the session in c.Upstream.Session, in the store and at the upstream.
func EndAttached(ctx context.Context, c call.Call) error {
	if err := remove(ctx, c.Upstream.Session); err != nil {
		return err
	}
	ifOpen(ctx, c, func(ctx context.Context, s upstream.Session) { c.Upstream.ClientFor(s).EndSession(ctx, s) })
	return nil
}

func remove(ctx context.Context, s *session.Session) error {
	_ = s.Reload(ctx) // another instance may have opened an upstream session for it a moment ago
	return s.End(ctx)
}

// EndForOperator ends a session as its client's DELETE would.
func (m *Manager) EndForOperator(ctx context.Context, ref session.Ref) error {
	c, reads := call.Call{Client: call.Client{Caller: caller.Named(ref.Caller)}}, m.Registry.Reads()
	if ref.Upstream != session.All {
		u, err := m.Registry.Locate(ctx, ref.Upstream, nil)
		if err != nil { // the upstream has been removed, so only the record is left
			s := m.Records.Find(ref, m.Registry.File().SessionTTL(), reads)
			reads.Send(ctx)
			return s.End(ctx)
		}
		c = c.To(u)
		c.Client.Route.Upstream = u.Name
	}
	c.Client.Session = m.Find(c, ref.ID, reads)
	reads.Send(ctx)
	return m.End(ctx, c)
}

// Broadcast sends a client's notification on /mcp to each upstream that has a session for that client.
func (m *Manager) Broadcast(ctx context.Context, c call.Call) {
	m.eachDerived(ctx, c, func(c call.Call) {
		ifOpen(ctx, c, func(ctx context.Context, s upstream.Session) {
			_, _ = c.Upstream.ClientFor(s).Post(ctx, upstream.Request{Message: c.Message, Session: s})
		})
	})
}

// eachDerived calls f, concurrently, for each derived session of a client on /mcp.
func (m *Manager) eachDerived(ctx context.Context, c call.Call, f func(call.Call)) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, name := range c.Client.Session.Record().Notes.Upstreams() {
		running.Go(func() {
			var derived call.Call
			_, err := m.Registry.Locate(ctx, name, func(u *registry.Upstream, reads registry.Reads) {
				derived = c.To(u)
				derived.Upstream.Session = m.findDerived(derived, string(c.Client.Session.ID()), reads)
			})
			if err == nil && derived.Upstream.Session.Check(ctx) == nil {
				f(derived)
			}
		})
	}
}
