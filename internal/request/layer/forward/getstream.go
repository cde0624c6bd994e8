package forward

import (
	"context"
	"sync"
	"time"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// listenAfter is how long a call on Lambda goes before the upstream's GET stream is opened. No stream outlasts its call there.
const listenAfter = 200 * time.Millisecond

// listen has the gateway read the upstream session's GET stream during the call, if the stream matters and no client reads it.
func (x *exchange) listen(ctx context.Context) (release func()) {
	c, generation := x.call, x.session.Generation
	if x.session.ID == "" || c.Message.Kind != wire.Request {
		return func() {}
	}
	modern := c.Client.Era == call.Modern
	mayGetQuestion := modern && x.asker != nil
	mayMissAnswer := c.Upstream.AnswersOnStream() && !upstreamsession.StreamIsRelayed(c, generation)
	switch {
	case mayGetQuestion, mayMissAnswer: // the stream has to be open before the message is sent
		ready, release := x.layer.Listeners.Listen(c, x.endpoint, generation)
		select {
		case <-ready:
		case <-ctx.Done():
		}
		return release
	case !modern:
		return func() {}
	case c.Client.Platform.Function:
		return x.layer.listenLater(c, x.endpoint, generation)
	default:
		_, release = x.layer.Listeners.Listen(c, x.endpoint, generation)
		return release
	}
}

// listenLater opens the GET stream only if the call is still running after listenAfter.
// It is apart from listen because its closure moves c to the heap, which would cost every call an allocation.
func (l *Layer) listenLater(c call.Call, at *registry.Endpoint, generation session.Generation) (release func()) {
	start := sync.OnceValue(func() func() {
		_, release := l.Listeners.Listen(c, at, generation)
		return release
	})
	timer := time.AfterFunc(listenAfter, func() { start() })
	return func() {
		if !timer.Stop() {
			start()()
		}
	}
}

// readFromStream relays the answer to a request that the upstream has accepted with 202.
func (r *relay) readFromStream(ctx context.Context) error {
	x := r.exchange
	x.attempt.Progress.Reach(call.MaybeSent)
	defer x.listen(ctx)() // this may be the first sign that the upstream answers on its GET stream
	answer, err := x.layer.Listeners.Answers.Await(ctx, x.call, x.session.Generation)
	if err != nil {
		return err
	}
	return r.answer(ctx, upstream.Frame{Event: sse.Event{Data: answer.Raw}, Message: answer}, x.session.Session, false)
}
