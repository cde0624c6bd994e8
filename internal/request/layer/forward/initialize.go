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
	return x.run(ctx, func(ctx context.Context) error {
		opened, err := l.Sessions.OpenAheadOfChecks(ctx, c.Upstream.Upstream, x.endpoint, func() (upstream.Session, error) {
			err := x.sendHandshake(ctx)
			return x.session.Session, err
		})
		e := upstream.AsError(err)
		switch {
		case err == nil && x.attempt.Progress < call.Answered:
			return x.answerForHandedOver(ctx, opened)
		case upstream.IsRejection(err) && c.Upstream.DetectModern(ctx):
			return call.ErrOtherEra
		case e != nil && e.Body.Failed && e.Status < http.StatusBadRequest: // the upstream's own answer
			x.admission.answered(ctx)
			return w.Answer(sse.Event{Data: e.Body.Raw}, false)
		default:
			return err
		}
	})
}

// answerForHandedOver answers a client that has been given the session of the checks with what the upstream told them.
func (x *exchange) answerForHandedOver(ctx context.Context, s upstream.Session) error {
	x.admission.answered(ctx)
	approved, err := x.call.Upstream.ApprovedCatalogue(ctx)
	if err != nil {
		return err
	}
	return local.Handshake(ctx, x.w, x.call, x.layer.Sessions, approved.Handshake, s)
}

// sendHandshake asks for the revision that checks use, if the upstream refuses the client's newer one.
func (x *exchange) sendHandshake(ctx context.Context) error {
	err, works := x.sendWithRetries(ctx), x.call.Upstream.Version()
	if upstream.IsRejection(err) && works.Legacy() && works < wire.Version(x.call.Message.Param("protocolVersion")) {
		x.call = withRevision(x.call, works)
		return x.sendWithRetries(ctx)
	}
	return err
}

func withRevision(c call.Call, version wire.Version) call.Call {
	return c.With(c.Message.WithParam("protocolVersion", wire.Quote(string(version))))
}
