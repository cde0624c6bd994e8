package forward

import (
	"context"
	"sync"
	"time"

	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
)

// listenAfter is how long a call on Lambda goes before the upstream's GET stream is opened. No stream outlasts its call there.
const listenAfter = 200 * time.Millisecond

// listen has the gateway read the upstream session's GET stream during the call, if the stream matters and no client reads it.
func (x *exchange) listen(ctx context.Context) (release func()) {
	c := x.call
	if x.session.ID == "" || c.Message.Kind != wire.Request {
		return func() {}
	}
	modern, listeners := c.Client.Era == call.Modern, x.layer.Listeners
	neededFirst := modern && x.asker != nil || c.Upstream.AnswersOnStream() && !upstreamsession.StreamIsRelayed(c, x.session.Generation)
	switch generation := x.session.Generation; {
	case neededFirst:
		ready, release := listeners.Listen(c, x.endpoint, generation)
		select {
		case <-ready:
		case <-ctx.Done():
		}
		return release
	case !modern:
		return func() {}
	case !c.Client.Platform.Function:
		_, release = listeners.Listen(c, x.endpoint, generation)
		return release
	default:
		captured := c // capturing c itself would move it to the heap for every call
		start := sync.OnceValue(func() func() {
			_, release := listeners.Listen(captured, x.endpoint, generation)
			return release
		})
		timer := time.AfterFunc(listenAfter, func() { start() })
		return func() {
			if !timer.Stop() {
				start()()
			}
		}
	}
}

// readFromStream relays the answer to a request that the upstream has accepted with 202.
func (r *relay) readFromStream(ctx context.Context) error {
	x := r.exchange
	x.attempt.Progress.Reach(call.MaybeSent)
	defer x.listen(ctx)() // the gateway may have learned only now that it has to
	answer, err := x.layer.Listeners.Answers.Await(ctx, x.call, x.session.Generation)
	if err != nil {
		return err
	}
	return r.answer(ctx, upstream.Frame{Event: sse.Event{Data: answer.Raw}, Message: answer}, x.session.Session, false)
}
