package upstreamsession

import (
	"context"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// Many legacy servers send a call's question on the session's GET stream, and drop it if
// there is no such stream. So a call on a new upstream session first waits for one to open.

// streamWait bounds that wait.
const streamWait = time.Second

// ReopenBackoff is the wait before an upstream's GET stream is opened again.
var ReopenBackoff = breaker.Backoff{First: time.Second, Max: time.Minute}

// NoteStream records in s that a client has a GET stream. The changes say how far that stream has got.
func NoteStream(ctx context.Context, s *session.Session, changes session.Notes) {
	if !s.Record().Notes.Has(changes) {
		s.Note(ctx, changes)
	}
}

// AwaitsStream reports whether a legacy client's GET stream has yet to be opened on this generation of the upstream session.
func AwaitsStream(c call.Call, current session.UpstreamSession) bool {
	clientListens := c.Client.Session != nil && !c.Client.Platform.Function && c.Client.Session.Record().Notes.Listens()
	if !clientListens || current.ID == "" || !c.Upstream.Session.Record().Notes.ExpectsStream(string(c.Upstream.Key), current.Generation) {
		return false
	}
	mayAsk := era.Continuable(c.Message.Method) && era.CanBeAsked(c.Client.Session.Record().Params)
	return mayAsk || c.Message.Kind == wire.Request && c.Upstream.AnswersOnStream()
}

// StreamIsRelayed reports whether the client's GET stream has been opened on this generation of the upstream session.
func StreamIsRelayed(c call.Call, generation session.Generation) bool {
	return c.Upstream.Session.Record().Notes.HasStream(string(c.Upstream.Key), generation)
}

// AwaitStream waits a moment for that stream, on whichever instance it is.
func (m *Manager) AwaitStream(ctx context.Context, c call.Call, current session.UpstreamSession) {
	m.WakeStream(ctx, c)
	waiting, cancel := context.WithTimeout(ctx, streamWait)
	defer cancel()
	if clock.Poll(waiting, func() bool { return c.Upstream.Session.Reload(ctx) != nil || !AwaitsStream(c, current) }) != nil {
		// The client may have hung up, and the next call need not wait as well.
		NoteStream(ctx, c.Upstream.Session, session.StreamMissed(string(c.Upstream.Key), current.Generation))
	}
}
