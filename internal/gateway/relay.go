package gateway

import (
	"cmp"
	"context"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// maxHeld bounds the notifications that are kept back until initialize is answered.
const maxHeld = 16

// relay passes on what the upstream sends, up to the answer.
func (c *call) relay(ctx context.Context, res *upstream.Response) error {
	defer res.Close()
	c.mayHaveRun = true
	res.OnProgress(c.watch.progress)
	if res.Streamed() && !c.opensSession() {
		c.reply.Expect()
	}
	answer, err := res.ReadFrames(func(part upstream.Frame) error {
		if c.lastEvent = cmp.Or(part.Event.ID, c.lastEvent); part.Message.Kind != 0 {
			c.heard(ctx)
		}
		if c.message.Method == wire.Listen {
			if err := c.stillServed(ctx); err != nil {
				return err
			}
		}
		return c.pass(ctx, res, part)
	})
	if err != nil {
		return err
	}
	return c.answer(ctx, res, answer)
}

// heard takes note of a message that is not the answer. Most calls are judged
// by how they end, but others are waiting on a trial, and a subscription has no end.
func (c *call) heard(ctx context.Context) {
	c.watch.progress()
	if c.message.Method == wire.Listen {
		c.watch.lift()
	}
	if c.message.Method == wire.Listen || c.ticket.Trial() {
		c.ticket.Succeed(ctx)
	}
}

// pass hands the client something other than the answer, if it can take it.
func (c *call) pass(ctx context.Context, res *upstream.Response, part upstream.Frame) error {
	switch {
	case part.Message.Kind == wire.Response && !c.access.Unrestricted():
		return nil // it answers another request, and may list what this caller is not to see
	case !c.relays(ctx, part.Message):
		return nil
	case part.Message.Kind == wire.Request && !c.modern && !c.canAsk(part.Message.Method):
		side := upstream.Session{ID: cmp.Or(c.link.ID, res.SessionID()), Version: c.link.Version}
		return c.target.Client().Decline(ctx, side, part.Message)
	case !c.reply.Streams():
		return nil
	case c.opensSession():
		if part.Message.Kind != 0 && len(c.held) < maxHeld {
			c.held = append(c.held, sse.Event{Name: part.Event.Name, Data: part.Event.Data})
		}
		return nil
	}
	event := c.toClient(ctx, c.link, c.message.ID, part)
	if event.Data == nil && event.ID == "" && event.Retry == "" {
		return nil
	}
	c.relayed, c.resumable = true, c.resumable || event.ID != ""
	defer c.watch.pause()()
	return c.reply.Send(event)
}

func (c *call) canAsk(question wire.Method) bool {
	return !c.opensSession() && c.reply.Streams() && !c.Platform.Buffered && (c.offer == "" || era.MayAsk(c.offer, c.message.Method, question))
}

// answer finishes the store's writes first, since the client's next request may
// reach another instance. A large answer proves nothing until it has all arrived.
func (c *call) answer(ctx context.Context, res *upstream.Response, part upstream.Frame) (err error) {
	if c.opensSession() && part.Message.Failed && c.turnsOutModern(ctx) {
		return errOtherEra
	}
	if c.translated {
		if err := part.Buffer(); err != nil {
			return err
		}
	}
	if part, err = c.shown(c.message.Method, part); err != nil {
		return err
	}
	large := part.Event.Rest != nil
	if !large || c.ticket.Trial() {
		c.ticket.Succeed(ctx)
	}
	if !large {
		c.target.Tracker.Answered()
	}
	if !part.Message.Failed {
		if err := c.remember(ctx, res, part.Message); err != nil {
			return err
		}
	}
	event := c.toClient(ctx, c.link, c.message.ID, part)
	if large {
		event.Rest = c.watch.watching(event.Rest)
	}
	c.relayed, c.answered = true, true
	defer c.watch.pause()()
	for _, held := range c.held {
		if err := c.reply.Send(held); err != nil {
			return err
		}
	}
	if err := c.reply.Answer(event, res.Streamed()); err != nil || !large {
		return err
	}
	c.ticket.Succeed(ctx)
	c.target.Tracker.Answered()
	return nil
}

// remember stores what a successful request has made of its session.
func (c *call) remember(ctx context.Context, res *upstream.Response, answer wire.Message) error {
	if c.session != nil {
		if changes := session.ChangesOf(c.message); changes != nil {
			c.session.Note(ctx, changes)
		}
	}
	if !c.opensSession() {
		return nil
	}
	side := upstream.Session{ID: res.SessionID(), Version: answer.ResultVersion()}
	o := c.opening(side)
	o.Params = c.message.Params
	id, err := c.gateway.Sessions.Open(ctx, o)
	if err != nil {
		c.target.Client().EndSession(ctx, side)
		return err
	}
	c.reply.SetSession(id)
	return nil
}

// toClient returns a part as the client is to see it: unchanged, except that
// ids which the client may send back name the link that they belong to.
func (r route) toClient(ctx context.Context, link session.UpstreamSession, call wire.ID, part upstream.Frame) sse.Event {
	event, m := part.Event, part.Message
	if event.ID != "" {
		event.ID = ""
		// A client resumes one stream at a time, so not a batch's, nor the GET streams that /mcp joins.
		if r.session != nil && !r.Batched && r.offer == "" && (call != "" || !r.merged) {
			event.ID = position{generation: r.tag(link), call: call, heard: r.gateway.Now().Unix(), event: part.Event.ID}.String()
		}
	}
	if r.session == nil {
		return event
	}
	if m.Kind == wire.Request {
		event.Data = m.WithID(questionID(r.tag(link), m.ID)).Raw
		if m.Method != wire.Ping && r.offer == "" {
			r.session.Note(ctx, session.Asked(link.Generation, m.ID, call, r.gateway.Now()))
		}
	} else if id := m.CancelledID(); id != "" {
		event.Data = m.WithParam("requestId", string(questionID(r.tag(link), id))).Raw
		r.closeQuestion(ctx, link.Generation, id)
	}
	return event
}

// closeQuestion starts the clock again for the calls that were waiting on a question.
func (r route) closeQuestion(ctx context.Context, link session.Generation, id wire.ID) {
	if r.offer != "" {
		return // a holder keeps track of its own
	}
	_ = r.session.Reload(ctx) // another instance may have relayed it a moment ago
	if changes := r.session.Record().Notes.Answered(link, id, r.gateway.Now()); len(changes) > 0 {
		r.session.Note(ctx, changes)
	}
}
