package gateway

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// findSide looks for the side that is kept for an owner. Once it has been, it is at hand without a round trip.
func (r route) findSide(t *registry.Upstream, owner string, reads registry.Reads) *session.Session {
	return r.gateway.Sessions.Find(session.DerivedRef(owner, r.Caller.Name, t.Name, string(t.Key)), t.SessionTTL, reads)
}

func (r route) lookUpSide(ctx context.Context, owner string) *session.Session {
	reads := r.gateway.Registry.Reads()
	defer reads.Send(ctx)
	return r.findSide(r.target, owner, reads)
}

// onSide returns the route over an owner's side, whose upstream hears of it only once a message needs that.
func (r route) onSide(ctx context.Context, owner string, o session.Opening) route {
	o.TTL = r.target.SessionTTL
	r.modern, r.session = false, r.gateway.Sessions.Ensure(ctx, r.lookUpSide(ctx, owner), o)
	return r
}

// to returns the route from /mcp on to one upstream.
func (r route) to(ctx context.Context, t *registry.Upstream) route {
	r.Upstream, r.target, r.access = t.Name, t, r.Caller.AccessTo(t.Name)
	if r.modern {
		return r
	}
	r.parent = cmp.Or(r.parent, r.session)
	record := r.parent.Record()
	r.session = r.lookUpSide(ctx, string(r.parent.ID()))
	used := record.Notes.HasUpstream(t.Name)
	// A side that is gone stays so if its state may not silently reset, or if it has gone with its parent.
	if r.session.Check(ctx) != nil && (used && !t.HealSessions || errors.Is(r.parent.Reload(ctx), session.ErrUnknown)) {
		return r
	}
	r.session = r.gateway.Sessions.Ensure(ctx, r.session, session.Opening{Params: record.Params, Version: record.Version, TTL: t.SessionTTL})
	if !used {
		r.parent.Note(ctx, session.UsedUpstream(t.Name))
		r.nudge(ctx)
	}
	r.keepLevel(ctx, record.Notes.Level())
	return r
}

// own returns the session that the client knows of.
func (r route) own() *session.Session { return cmp.Or(r.parent, r.session) }

// nudge has the client's GET stream look at its session again, on whichever instance it is.
func (r route) nudge(ctx context.Context) {
	if !r.Platform.Function {
		r.gateway.News.Wake(ctx, r.own().ID().Short())
	}
}

// keepLevel gives a side a log level, as far as its upstream takes it.
func (r route) keepLevel(ctx context.Context, level string) {
	record := r.session.Record()
	if level == "" || level == record.Notes.Level() || !r.access.BeyondTools() {
		return
	}
	r.session.Note(ctx, session.AtLevel(level))
	r.mention(ctx, func(ctx context.Context, side upstream.Session) {
		_, _ = r.target.Client().Call(ctx, side, wire.SetLevel, wire.Object("level", level))
	})
}

// mention tells the session's upstream something that no client waits for, if it has a session there.
func (r route) mention(ctx context.Context, tell func(context.Context, upstream.Session)) {
	if link := r.session.Record().Upstream; !link.Missing() && !link.Version.Modern() && r.target.Reachable() {
		ctx, cancel := upstream.BestEffort(ctx)
		defer cancel()
		tell(ctx, link.Session)
	}
}

// eachSide calls f, all at once, with the route over each side that a session on /mcp still has.
func (r route) eachSide(ctx context.Context, f func(route)) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, name := range r.session.Record().Notes.Upstreams() {
		side := r
		if side.target, side.parent = r.gateway.Registry.Find(name), r.session; side.target == nil {
			continue
		}
		running.Go(func() {
			if side.session = side.lookUpSide(ctx, string(r.session.ID())); side.session.Check(ctx) == nil {
				f(side)
			}
		})
	}
}

// end ends the session, with whatever stands behind it.
func (r route) end(ctx context.Context) error {
	_ = r.session.Reload(ctx) // another instance may have given it a side or a link a moment ago
	if err := r.session.End(ctx); err != nil {
		return err
	}
	if r.target == nil {
		r.eachSide(ctx, func(side route) { _ = side.end(ctx) }) // or else it expires
	} else {
		r.mention(ctx, r.target.Client().EndSession)
	}
	return nil
}
