package gateway

import (
	"context"
	"time"

	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
)

// Many legacy servers put a call's question on the session's GET stream, and drop it if
// there is none. So a call on a new link waits a moment for someone to be listening.

const listenerWait = time.Second

// noteListener records that the client has a GET stream, and which link that has reached, if any.
func (r route) noteListener(ctx context.Context, reached *session.UpstreamSession) {
	record, changes := r.session.Record(), session.Listening()
	if reached != nil {
		changes = session.StreamOpened(string(r.target.Key), reached.Generation)
	}
	if r.offer == "" && !record.Notes.Has(changes) && era.CanBeAsked(record.Params) {
		r.session.Note(ctx, changes)
	}
}

// awaitListener waits, once for each link, until the client's GET stream has reached it on whichever instance.
func (c *call) awaitListener(ctx context.Context) (waited bool) {
	if c.session == nil || c.link.ID == "" || !era.Continuable(c.message.Method) || !c.own().Record().Notes.Listens() {
		return false
	}
	reached := func() bool { return c.session.Record().Notes.HasStream(string(c.target.Key), c.link.Generation) }
	if reached() || c.Platform.Function {
		return false
	}
	defer c.watch.pause()()
	c.nudge(ctx)
	patience, cancel := context.WithTimeout(ctx, listenerWait)
	defer cancel()
	_ = mailbox.Poll(patience, func() (found, done bool) { return false, c.session.Reload(ctx) != nil || reached() })
	c.noteListener(ctx, &c.link) // if the client has hung up, the next call need not wait too
	return true
}
