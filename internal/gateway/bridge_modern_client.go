package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// A modern client reaches a legacy upstream, over a side that is kept for its caller.

// toLegacy serves a modern message for a legacy upstream.
func (r route) toLegacy(ctx context.Context, m wire.Message, reply Reply) error {
	switch err := r.checkAsServer(m); {
	case m.Method == wire.Discover && r.prefersLegacy():
		return r.errLegacy()
	case err != nil:
		return err
	case m.Kind != wire.Request:
		return nil // a modern client cancels by hanging up, and has nothing else to say
	case blocked(r.target) != nil:
		return r.turnDown(ctx, m, blocked(r.target))
	case m.Method == wire.Discover:
		return r.discoverLegacy(ctx, m, reply)
	case m.Method == wire.Listen:
		return r.listen(ctx, m, reply)
	case !m.Continues && era.Declines(m):
		return r.refuse(reply, m, invalidParams("the upstream goes on only after a visit to its URL, and that was declined"))
	}
	if err := era.CheckHeaders(r.Header, m, r.definition(ctx, m)); err != nil {
		return err
	}
	l := leg{r, m, reply}
	if m.Continues {
		return l.resume(ctx)
	}
	side := r.shared(ctx, r.offerOf(m))
	if era.WantsLogs(m) {
		side.keepLevel(ctx, era.LowestLevel) // each request gets only what it has asked for
	}
	if side.offer != era.NoCapabilities && era.Continuable(m.Method) {
		return l.hold(ctx, side)
	}
	return l.end(side.call(ctx, era.ToLegacy(m), translator{expect: reply.Expect, pass: l.pass, answer: l.answer}))
}

// offerOf returns what the upstream is to be told that a modern client can be asked. A function cannot hold a call meanwhile.
func (r route) offerOf(m wire.Message) string {
	if r.Platform.Function {
		return era.NoCapabilities
	}
	return era.Capabilities(m)
}

// shared returns the route over the side that the caller's modern requests with that offer share.
func (r route) shared(ctx context.Context, offer string) route {
	r.offer, r.translated = offer, true
	return r.onSide(ctx, offer, session.Opening{Params: era.InitializeParams(offer), Version: wire.LatestLegacy})
}

func (r route) bridgesAlways() bool { return r.target.Bridge == config.BridgeAlways }

// prefersLegacy reports whether a client of both eras is better off with a session of its own.
func (r route) prefersLegacy() bool {
	status, _ := r.target.Status()
	return !r.bridgesAlways() && r.target.Version().Legacy() && status.CheckSession.ID != ""
}

// errLegacy is what a legacy server would say, so that such a client falls back.
func (r route) errLegacy() error {
	return &Refusal{http.StatusBadRequest, fmt.Sprintf("upstream %q keeps sessions; send initialize first", r.target.Name)}
}

// discoverLegacy answers server/discover with what initialize says.
func (r route) discoverLegacy(ctx context.Context, m wire.Message, reply Reply) error {
	if offered, err := r.target.ApprovedCatalogue(ctx); err == nil && offered.Handshake != "" && !era.IsModern(offered.Handshake) {
		return r.greet(ctx, reply, m, offered.Handshake, session.Opening{})
	}
	var greeting upstream.Handshake
	c := newCall(r, m, reply)
	err := c.run(ctx, func(ctx context.Context) (err error) {
		greeting, err = r.target.Client().Connect(ctx, r.target.Version(), false)
		if r.target.Client().EndSession(ctx, greeting.Session); err == nil {
			c.ticket.Succeed(ctx)
		}
		return err
	})
	switch {
	case err != nil:
		return r.blame(m, err, false)
	case greeting.ID != "" && !r.bridgesAlways():
		return r.errLegacy()
	default:
		return r.greet(ctx, reply, m, greeting.Result, session.Opening{})
	}
}

// leg is one modern request in the life of a legacy call, which takes another for each question.
type leg struct {
	route
	request wire.Message
	reply   Reply
}

func (l leg) pass(m wire.Message) error {
	if notice, goes := era.NotificationForModern(m, l.request); goes && l.reply.Streams() {
		return send(l.reply, notice)
	}
	return nil
}

func (l leg) answer(m wire.Message) error {
	return l.deliver(l.reply, era.ForModern(m, l.request, era.Caching{}))
}

// end turns how the legacy call has ended into how the request does.
func (l leg) end(err error) error {
	if refusal, ok := answerIn(err); ok {
		return l.answer(refusal)
	}
	// Some legacy servers turn down a method that they lack before they get to JSON-RPC.
	if method := l.request.Method; is[*Rejection](err) && !era.Continuable(method) && !method.IsListing() && method != wire.Complete {
		return l.refuse(l.reply, l.request, &wire.Error{Code: wire.CodeMethodNotFound, Message: "the upstream has no such method"})
	}
	if errors.Is(err, session.ErrUnknown) {
		err = &upstream.Error{Fault: upstream.SessionLost, Description: "has lost the session that the gateway kept for this caller"}
	}
	return l.blame(l.request, err, false)
}
