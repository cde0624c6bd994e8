// Package upstreamsession opens, heals and ends the sessions that the gateway has with legacy upstreams.
//
// Each upstream session is stored in a session.Session. Which one depends on the client:
//
//	legacy client on /mcp/{name}  the client's own session
//	legacy client on /mcp         a derived session for each upstream that the client uses
//	modern client                 a derived session for each caller and set of capabilities
//	any, with session_mode shared one derived session for all, which holds the session of the checks
//
// A derived session has an id that every instance can compute and that no client knows.
// The upstream hears of it only when the first message needs it, by way of Heal.
package upstreamsession

import (
	"cmp"
	"context"
	"errors"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/changefeed"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// Manager finds the upstream session for a call.
type Manager struct {
	Records  *session.Manager
	Registry *registry.Registry
	Feed     *changefeed.Feed
	Mail     mailbox.Service
	// Check checks an upstream now.
	Check func(context.Context, *registry.Upstream) error
	Now   func() time.Time
}

// Open stores a new session for a client whose initialize has been accepted. behind is the upstream session, or zero for none yet.
func (m *Manager) Open(ctx context.Context, c call.Call, version wire.Version, behind upstream.Session) (session.ID, error) {
	ref, ttl := m.refOf(c, "")
	return m.Records.Open(ctx, session.Opening{
		Caller: ref.Caller, Upstream: ref.Upstream, Endpoint: ref.Endpoint, TTL: ttl, Params: c.Message.Params, Version: version, UpstreamSession: behind,
	})
}

// Find returns the client's own session with the given id. Once reads has been sent, its Check says whether it exists.
func (m *Manager) Find(c call.Call, id session.ID, reads registry.Reads) *session.Session {
	ref, ttl := m.refOf(c, id)
	return m.Records.Find(ref, ttl, reads)
}

func (m *Manager) refOf(c call.Call, id session.ID) (_ session.Ref, ttl time.Duration) {
	if c.Client.Route.Aggregated() {
		return session.Ref{ID: id, Caller: c.Client.Caller.Name, Upstream: session.All}, m.Registry.File().SessionTTL()
	}
	u := c.Upstream
	return session.Ref{ID: id, Caller: c.Client.Caller.Name, Upstream: u.Name, Endpoint: string(u.Key)}, u.SessionTTL
}

// Prefetch adds to reads the derived session that the call will need, so that attaching it costs no round trip.
func (m *Manager) Prefetch(c call.Call, reads registry.Reads) {
	if c.Upstream.SharesSession() {
		m.findDerived(c, everybody, reads)
	} else if c.Client.Era == call.Modern && c.Upstream.Version().Legacy() {
		m.findDerived(c, Capabilities(c), reads)
	}
	if c.Client.Session != nil && c.Client.Route.Aggregated() {
		m.findDerived(c, string(c.Client.Session.ID()), reads)
	}
}

// everybody is the owner and the caller of the one derived session of an upstream with session_mode: shared.
const everybody = "*"

func (m *Manager) findDerived(c call.Call, owner string, reads registry.Reads) *session.Session {
	u, caller := c.Upstream, c.Client.Caller.Name
	if owner == everybody {
		caller = everybody
	}
	return m.Records.Find(session.DerivedRef(owner, caller, u.Name, string(u.Key)), u.SessionTTL, reads)
}

func (m *Manager) loadDerived(ctx context.Context, c call.Call, owner string) *session.Session {
	reads := m.Registry.Reads()
	defer reads.Send(ctx)
	return m.findDerived(c, owner, reads)
}

// Attach returns a legacy client's call with its upstream session.
func (m *Manager) Attach(ctx context.Context, c call.Call) call.Call {
	own := c.Client.Session
	if !c.Client.Route.Aggregated() {
		c.Upstream.Session = own
		return c
	}
	record := own.Record()
	used := record.Notes.HasUpstream(c.Upstream.Name)
	c.Upstream.Session = m.loadDerived(ctx, c, string(own.ID()))
	missing := c.Upstream.Session.Check(ctx)
	if missing != nil {
		// The derived session is not made again if the store may still have it and its state matters, or if the client's session has ended too.
		stateMayRemain := used && !errors.Is(missing, session.ErrUnknown) && ResetPolicy(c) == config.ResetError
		if stateMayRemain || errors.Is(own.Reload(ctx), session.ErrUnknown) {
			return c
		}
	}
	c.Upstream.Session = m.Records.Ensure(ctx, c.Upstream.Session, session.Opening{Params: record.Params, Version: record.Version, TTL: c.Upstream.SessionTTL})
	if used && errors.Is(missing, session.ErrUnknown) && ResetPolicy(c) != config.ResetSilent { // the derived session has expired
		noteReset(ctx, c)
	}
	if !used {
		own.Note(ctx, session.UsedUpstream(c.Upstream.Name))
		m.WakeStream(ctx, c)
	}
	SetLevel(ctx, c, record.Notes.Level())
	return c
}

// Capabilities returns the questions that the upstream may put to a modern client, as JSON text.
// On Lambda there are none, since a call cannot wait there for a later request.
func Capabilities(c call.Call) string {
	if c.Client.Platform.Function {
		return era.NoCapabilities
	}
	return era.Capabilities(c.Message)
}

// AttachShared returns a modern client's call with the upstream session that its caller's requests with these capabilities share.
func (m *Manager) AttachShared(ctx context.Context, c call.Call, capabilities string) call.Call {
	owner := capabilities
	if c.Upstream.SharesSession() {
		owner = everybody
	}
	return m.AttachDerived(ctx, c, owner, session.Opening{Params: era.InitializeParams(capabilities), Version: wire.LatestLegacy})
}

// AttachDerived returns the call with the derived session of the given owner. If there is none, it stores one as o describes.
func (m *Manager) AttachDerived(ctx context.Context, c call.Call, owner string, o session.Opening) call.Call {
	o.TTL = c.Upstream.SessionTTL
	c.Upstream.Era, c.Upstream.Session = call.Legacy, m.Records.Ensure(ctx, m.loadDerived(ctx, c, owner), o)
	return c
}

// Topic returns the topic in the change feed that wakes the call's notification stream.
func Topic(c call.Call) string { return cmp.Or(c.Client.Session, c.Upstream.Session).ID().Short() }

// WakeStream makes the client's GET stream read its session again, on whichever instance that stream is.
func (m *Manager) WakeStream(ctx context.Context, c call.Call) {
	if !c.Client.Platform.Function {
		m.Feed.Wake(ctx, Topic(c))
	}
}

// SetLevel gives a derived session a log level. If the upstream does not accept it, the call goes on without.
func SetLevel(ctx context.Context, c call.Call, level string) {
	if level == "" || level == c.Upstream.Session.Record().Notes.Level() || !c.Client.BeyondTools(c.Upstream.Name) {
		return
	}
	c.Upstream.Session.Note(ctx, session.AtLevel(level))
	ifOpen(ctx, c, func(ctx context.Context, s upstream.Session) {
		_, _ = c.Upstream.ClientFor(s).Call(ctx, s, wire.SetLevel, wire.Object("level", level))
	})
}

// ifOpen calls send, with a short timeout, if the upstream knows the call's session and may be contacted.
func ifOpen(ctx context.Context, c call.Call, send func(context.Context, upstream.Session)) {
	if current := c.Upstream.Session.Record().Upstream; !current.Missing() && !current.Version.Modern() && c.Upstream.Reachable() {
		ctx, cancel := upstream.BestEffort(ctx)
		defer cancel()
		send(ctx, current.Session)
	}
}
