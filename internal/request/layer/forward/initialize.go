package forward

import (
	"context"
	"net/http"

	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/local"
	"example.com/breakwater/internal/upstream"
)

// initialize forwards a legacy client's handshake. When the answer comes, relay opens the client's session.
func (l *Layer) initialize(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	if pinned := c.Upstream.Protocol; pinned != "" {
		c = withRevision(c, pinned)
	}
	x := l.newExchange(w, c)
	return x.run(ctx, clientHandshake{x}.send)
}

// clientHandshake gets a legacy client an upstream session, by sending its initialize request.
type clientHandshake struct{ exchange *exchange }

func (h clientHandshake) send(ctx context.Context) error {
	x, u := h.exchange, h.exchange.call.Upstream
	opened, err := x.layer.Sessions.OpenAheadOfChecks(ctx, u.Upstream, x.endpoint, func() (upstream.Session, error) {
		err := h.negotiate(ctx)
		return x.session.Session, err
	})
	e := upstream.AsError(err)
	switch {
	case err == nil && x.attempt.Progress < call.Answered:
		return h.answerForHandedOver(ctx, opened)
	case upstream.IsRejection(err) && u.DetectModern(ctx, u.Client()):
		return call.ErrOtherEra
	case e != nil && e.Body.Failed && e.Status < http.StatusBadRequest: // the upstream's own answer
		x.admission.answered(ctx)
		return x.w.Answer(sse.Event{Data: e.Body.Raw}, false)
	default:
		return err
	}
}

// answerForHandedOver answers a client that has been given the session of the checks. It gets the handshake that the checks have stored.
func (h clientHandshake) answerForHandedOver(ctx context.Context, s upstream.Session) error {
	x := h.exchange
	x.admission.answered(ctx)
	approved, err := x.call.Upstream.ApprovedCatalogue(ctx)
	if err != nil {
		return err
	}
	return local.Handshake(ctx, x.w, x.call, x.layer.Sessions, approved.Handshake, s)
}

// negotiate sends the handshake. It asks for the revision that checks use, if the upstream refuses the client's newer one.
func (h clientHandshake) negotiate(ctx context.Context) error {
	x := h.exchange
	err := x.sendWithRetries(ctx)
	known := x.call.Upstream.Version()
	if upstream.IsRejection(err) && known.Legacy() && known < wire.Version(x.call.Message.Param("protocolVersion")) {
		x.call = withRevision(x.call, known)
		return x.sendWithRetries(ctx)
	}
	return err
}

func withRevision(c call.Call, version wire.Version) call.Call {
	return c.With(c.Message.WithParam("protocolVersion", wire.Quote(string(version))))
}
