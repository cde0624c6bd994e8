// Package gateway carries one client message to its upstream and the answer back.
//
// Every message takes the same path, in either era of the protocol:
//
//	route    find the upstream, the era and the session      route.go
//	admit    ask the rules, admin state and breaker          call.go
//	forward  send it, heal the session, send it again        forward.go
//	relay    pass on what comes back                         relay.go
//	report   tell the breaker, and word a failure            call.go, failure.go
//
// Three layers lead onto that path. /mcp/{name} answers what it can during an
// outage (mirror.go), /mcp finds a message's upstream (hub*.go), and the bridge
// rewrites a message whose upstream is of the other era (bridge*.go).
//
// The package writes no HTTP. It hands messages to a Reply, and returns errors
// whose type says what the client is to be told.
package gateway

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/changefeed"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream/registry"
)

// Request is where a message comes from and where it is going.
type Request struct {
	// Upstream is "" for /mcp, where Only narrows the upstreams unless it is nil.
	Upstream string
	Only     []string
	Caller   *caller.Caller
	// Header is all that the client sent. Only an allow-list is passed on.
	Header http.Header
	// Batched marks a member of a batch.
	Batched  bool
	Platform platform.Platform

	// watched is nil unless the message is a call.
	watched *watchedReply
}

// Reply is the way back to the client. An error from it means that the client is gone.
type Reply interface {
	// Streams reports whether the client can take anything but an answer.
	Streams() bool
	// SetSession announces a new session, before anything is sent.
	SetSession(id session.ID)
	// Expect says that the upstream has begun a stream, which may stay quiet.
	Expect()
	// Send passes on an event that is not the answer.
	Send(event sse.Event) error
	// Answer passes on the answer. streamed says whether it came on a stream.
	Answer(event sse.Event, streamed bool) error
}

// Options are what a gateway works with.
type Options struct {
	Registry *registry.Registry
	Sessions *session.Manager
	News     *changefeed.Feed
	Mail     mailbox.Service
	Monitor  *health.Monitor
	Observer Observer
	Now      func() time.Time
	Log      *slog.Logger
}

// Gateway serves all upstreams. Apart from calls in flight, it holds no state that another instance would miss.
type Gateway struct {
	Options
	limits      caller.Limiter
	held        heldCalls
	overhearing overhearing

	draining context.Context
	drain    context.CancelFunc
}

// New returns a gateway.
func New(o Options) *Gateway {
	g := &Gateway{Options: o, overhearing: overhearing{streams: map[session.UpstreamSession]*overheard{}}}
	g.draining, g.drain = context.WithCancel(context.Background())
	return g
}

// Drain ends the streams that would never end by themselves, in a way that has
// their clients reconnect. Calls go on.
func (g *Gateway) Drain() { g.drain() }

// Draining reports whether Drain has been called.
func (g *Gateway) Draining() bool { return g.draining.Err() != nil }

// Post carries a message that a client has posted. If it is no request, a nil
// error means that it was accepted.
func (g *Gateway) Post(ctx context.Context, req Request, m wire.Message, reply Reply) error {
	if m.Kind != wire.Request {
		return g.post(ctx, req, m, reply)
	}
	req.watched = &watchedReply{Reply: reply, began: time.Now(), upstream: req.Upstream, name: m.Name}
	var end func(Report)
	req.Header, end = g.Observer.Begin(ctx, req.Header, m)
	err := g.post(ctx, req, m, req.watched)
	end(g.report(ctx, req, m, err))
	return err
}

func (g *Gateway) post(ctx context.Context, req Request, m wire.Message, reply Reply) error {
	if req.Upstream == "" {
		return g.postToAll(ctx, req, m, reply)
	}
	r, err := g.route(ctx, req, m)
	if err != nil {
		return err
	}
	return r.mirror(ctx, m, reply)
}

// Delete ends a session.
func (g *Gateway) Delete(ctx context.Context, req Request) error {
	r, err := g.routeSession(ctx, req)
	if err != nil {
		return err
	}
	return r.end(ctx)
}

// untilDrain returns a context that also ends, with ErrShutdown, when a drain begins.
func (g *Gateway) untilDrain(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(g.draining, func() { cancel(ErrShutdown) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
