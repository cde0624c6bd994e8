package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// Get serves a session's GET stream, or resumes the stream of one of its calls.
func (g *Gateway) Get(ctx context.Context, req Request, reply Reply) error {
	at, _ := parsePosition(req.Header.Get(mcp.HeaderLastEventID))
	if at.call == "" && req.Platform.Function {
		return errNoIdleStream
	}
	r, err := g.routeSession(ctx, req)
	if err != nil {
		return err
	}
	name, generation := untag(at.generation)
	at.generation = generation
	if r.merged && at.call == "" {
		return r.streamAll(ctx, reply)
	}
	if r.merged {
		if name == "" {
			return &Refusal{http.StatusBadRequest, "the Last-Event-ID header is not that of an event from /mcp"}
		}
		if !r.Caller.AccessTo(name).Any() {
			return r.denied(wire.Message{})
		}
		t, err := g.Registry.Locate(ctx, name, nil)
		if err != nil {
			return err
		}
		var stop func()
		r = r.to(ctx, t)
		ctx, stop = r.untilWithdrawn(ctx, wire.Message{ID: at.call})
		defer stop()
	}
	if at.call != "" {
		c := newCall(r, wire.Message{Kind: wire.Request, ID: at.call}, reply)
		c.resumed, c.mayHaveRun, c.silentFor = true, true, c.began.Sub(time.Unix(at.heard+1, 0))
		return c.run(ctx, func(ctx context.Context) error { return c.resume(ctx, at) })
	}
	herald := r.newHerald(ctx, era.Lists(), func(m wire.Message) error { return send(reply, m) })
	defer g.News.Subscribe(r.session.ID().Short(), func(nudged bool) {
		if _ = herald.announce(ctx); nudged { // the stream notices a client that is gone
			_ = r.session.Reload(ctx) // and a new link
		}
	})()
	locate := func(ctx context.Context) (route, error) { return g.routeSession(ctx, req) }
	return (&stream{route: r, reply: reply, at: at, locate: locate, begun: r.target.PinTools}).run(ctx)
}

// resume relays the rest of a call whose stream was cut.
func (c *call) resume(ctx context.Context, at position) error {
	link, current, err := c.linkFor(ctx, at.generation)
	if err != nil {
		return err
	}
	lost := &upstream.Error{Fault: upstream.SessionLost, Description: "lost the session before it had answered"}
	if !current {
		return lost
	}
	c.link = link
	res, err := c.target.Client().OpenStream(ctx, upstream.Request{Session: link.Session, Header: c.passedOn(), Message: c.message}, at.event)
	if e := upstream.AsError(c.target.Client().DetectLostSession(ctx, link.Session, wire.Message{}, err)); e != nil {
		switch e.Fault {
		case upstream.SessionLost:
			return lost
		case upstream.WrongAddress:
			e.Fault = upstream.Rejected // the address is right, and has no GET
		default:
		}
		return &upstream.Error{Fault: e.Fault, Err: e.Err, Description: "was asked to resume an interrupted call and " + e.Description}
	}
	err = c.relay(ctx, res)
	if e := upstream.AsError(err); e != nil && (e.Fault == upstream.Timeout || c.merged && errors.Is(e, errWithdrawn)) {
		c.cancelUpstream(ctx)
	}
	if !c.resumable && (errors.Is(err, upstream.ErrEndedEarly) || cutoffOf(err) != nil) {
		at.generation = c.tag(link)
		c.resumable = c.prime(c.reply, at) // nothing new yet, so the client is to ask again
	}
	return err
}

// prime gives the client a fresh id to reconnect with, if its revision has
// events without a message.
func (r route) prime(reply Reply, at position) bool {
	at.nonce = rand.Text()[:6]
	return r.session.Record().Version >= wire.LatestLegacy && reply.Send(sse.Event{ID: at.String(), Data: []byte{}}) == nil
}
