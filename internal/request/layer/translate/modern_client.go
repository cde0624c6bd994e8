package translate

import (
	"cmp"
	"context"
	"errors"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/detach"
	"example.com/breakwater/internal/request/local"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
)

// modernToLegacy serves a modern client's message over the upstream session that its caller's requests share.
func (l *Layer) modernToLegacy(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	status := c.Upstream.Stored()
	if err := cmp.Or(local.RejectDiscover(c, status.CheckSession), local.Check(c)); err != nil {
		return err
	}
	switch m, blocked := c.Message, c.Upstream.Blocked(); {
	case m.Kind != wire.Request:
		return nil // a modern client cancels by hanging up, and has no other notification to send
	case blocked != nil:
		return l.Detached.Refuse(ctx, c, blocked)
	case m.Method == wire.Discover:
		return l.discoverOnLegacy(ctx, w, c)
	case m.Method == wire.Listen:
		return l.Subscribe.Serve(ctx, w, c)
	case !m.Continues && era.Declines(m):
		return local.Error(w, c, wire.CodeInvalidParams, "the upstream goes on only after a visit to its URL, and that was declined")
	}
	if err := era.CheckHeaders(c.Header, c.Message, definition(ctx, c)); err != nil {
		return err
	}
	if c.Message.Continues {
		return l.continueOnLegacy(ctx, modernClient{w, c})
	}
	return l.startOnLegacy(ctx, modernClient{w, c})
}

func (l *Layer) startOnLegacy(ctx context.Context, client modernClient) error {
	c, capabilities := client.call, upstreamsession.Capabilities(client.call)
	legacy := l.Sessions.AttachShared(ctx, c, capabilities).With(era.ToLegacy(c.Message))
	if era.WantsLogs(c.Message) {
		upstreamsession.SetLevel(ctx, legacy, era.LowestLevel) // Notify passes on only the levels that each request has asked for
	}
	if capabilities != era.NoCapabilities && era.Continuable(c.Message.Method) {
		return client.finish(l.Detached.Run(ctx, client, l.Next, legacy, capabilities))
	}
	return client.finish(l.Next.Serve(ctx, call.MessageWriter{OnBeginStream: client.BeginStream, OnMessage: client.Notify, OnAnswer: client.Answer}, legacy))
}

// continueOnLegacy serves a request that answers the question of a detached call.
func (l *Layer) continueOnLegacy(ctx context.Context, client modernClient) error {
	err := l.Detached.Continue(ctx, client, client.call, func(answer wire.Message, capabilities string) error {
		return l.Next.Serve(ctx, call.MessageWriter{}, l.Sessions.AttachShared(ctx, client.call, capabilities).With(answer))
	})
	if errors.Is(err, detach.ErrBadState) {
		return local.Error(client.w, client.call, wire.CodeInvalidParams, "%v", err)
	}
	return err
}

// discoverOnLegacy answers server/discover with what the upstream answers to initialize.
func (l *Layer) discoverOnLegacy(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	if c.Upstream.SharesSession() && c.Upstream.Stored().Catalogue.Revision == "" { // only a check may make the handshake
		opened, err := l.Sessions.SessionOfChecks(ctx, c.Upstream.Upstream, "")
		if err != nil {
			return c.Explain(err)
		} else if opened.Version.Modern() {
			return call.ErrOtherEra
		}
	}
	if known, err := c.Upstream.ApprovedCatalogue(ctx); err == nil && known.Handshake != "" && !era.IsModern(known.Handshake) {
		return local.Result(w, c, era.DiscoverResult(known.Handshake))
	}
	handshake, err := l.Handshake(ctx, c)
	if err != nil {
		return c.Reexplain(call.NotSent, err)
	}
	if err := local.RejectDiscover(c, handshake.Session); err != nil {
		return err
	}
	return local.Result(w, c, era.DiscoverResult(handshake.Result))
}

// modernClient passes a legacy upstream's messages to a modern request. It implements detach.Receiver.
type modernClient struct {
	w    call.ResponseWriter
	call call.Call
}

func (m modernClient) BeginStream() { m.w.BeginStream() }

func (m modernClient) Notify(notification wire.Message) error {
	if translated, wanted := era.NotificationForModern(notification, m.call.Message); wanted && m.w.Streams() {
		return call.Send(m.w, translated)
	}
	return nil
}

func (m modernClient) Ask(question wire.Message, requestState string) error {
	return local.Deliver(m.w, m.call, era.InputRequired(m.call.Message.ID, question, requestState))
}

func (m modernClient) Answer(answer wire.Message) error {
	return local.Deliver(m.w, m.call, era.ForModern(answer, m.call.Message, era.Caching{}))
}

// finish turns the result of the legacy call into that of the modern request.
func (m modernClient) finish(err error) error {
	if answer, ok := call.RejectedWith(err); ok {
		return m.Answer(answer)
	}
	// Some legacy servers refuse a method that they lack with a plain HTTP error.
	method := m.call.Message.Method
	standard := era.Continuable(method) || method.IsListing() || method == wire.Complete
	if _, rejected := errors.AsType[*call.Rejection](err); rejected && !standard {
		return local.Error(m.w, m.call, wire.CodeMethodNotFound, "the upstream has no such method")
	}
	if errors.Is(err, session.ErrUnknown) {
		err = &upstream.Error{Fault: upstream.SessionLost, Description: "has lost the session that the gateway kept for this caller"}
	}
	return m.call.Reexplain(call.NotSent, err)
}
