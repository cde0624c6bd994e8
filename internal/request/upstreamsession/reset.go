package upstreamsession

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/registry"
)

// A session that is lost maxLosses times, each within lossGap of the last, is being sent to servers that never had it.
const (
	maxLosses = 5
	lossGap   = 30 * time.Second
)

// ResetPolicy returns how the call's client is told that its upstream session has been replaced.
func ResetPolicy(c call.Call) config.ResetPolicy {
	if !c.Upstream.HealSessions {
		return config.ResetError
	}
	return cmp.Or(c.Upstream.OnSessionReset, config.ResetSilent)
}

// endsWhenLost reports whether a lost upstream session ends the client's session, and is not replaced. On /mcp it is always
// replaced, since the client's session also serves other upstreams. With heal_sessions off, the client then gets an error.
func endsWhenLost(c call.Call) bool { return !c.Upstream.HealSessions && !c.Client.Route.Aggregated() }

// noteReset records that the call's upstream session has lost its state.
func noteReset(ctx context.Context, c call.Call) {
	c.Upstream.Tracker.SessionReset(ctx)
	if ResetPolicy(c) != config.ResetSilent {
		c.Upstream.Session.Note(ctx, session.ResetPending())
	}
}

// countLoss tells the operator of a session that keeps getting lost at an endpoint, though the endpoint has had no outage.
func (m *Manager) countLoss(ctx context.Context, c call.Call, at *registry.Endpoint) {
	now, s := m.Now(), c.Upstream.Session
	since := slices.MaxFunc([]time.Time{now.Add(-lossGap), at.Breaker.Seen().BackAt}, time.Time.Compare)
	changes, losses := s.Record().Notes.LostAgain(since, now)
	s.Note(ctx, changes)
	if losses >= maxLosses {
		c.Upstream.Tracker.LosingSessions(ctx)
	}
}
