package keep

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/kept"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
)

const beatEvery = 400 * time.Millisecond

// running is a kept call in progress, and the writer for its messages.
type running struct {
	holder
	// wanted ends when the client has left, and leave ends it.
	wanted context.Context
	leave  context.CancelCauseFunc
	// asked is the entry of the round before this one, or nil.
	asked *kept.Entry
	inner call.Call
	// answer is zero until the upstream has answered.
	answer wire.Message
	// done takes what the request is to return.
	done chan error

	// writing guards the client's writer, which must not be used once returned is set.
	writing  sync.Mutex
	returned bool
}

// run makes the call whose entry the request holds. It returns when the call has ended, or when the client has left.
func (r *request) run(ctx context.Context, entry kept.Entry, asked *kept.Entry) error {
	k := &running{holder: holder{request: r, entry: entry}, asked: asked, done: make(chan error, 1)}
	k.wanted, k.leave = context.WithCancelCause(ctx)
	defer k.leave(nil)
	k.inner = r.call.With(r.call.Message.Reissued(wire.StringID("breakwater-" + r.own.Holder)))
	k.inner.Kept = &call.Kept{Request: k.wanted, ID: r.call.Message.ID}
	if r.call.Report != nil {
		k.inner.Report = new(*r.call.Report) // a copy, since the observe layer reads the original once the client has left
	}

	stopBeating := clock.Every(beatEvery, func() { k.beat(ctx, k.wanted.Err() == nil) })
	job := r.layer.Detached.NewJob(ctx, k.inner)
	job.Start(r.layer.Next, k, func(ctx context.Context, err error) {
		stopBeating()
		k.end(ctx, err)
	})
	select {
	case err := <-k.done:
		return err
	case <-k.wanted.Done():
	}
	if cause := context.Cause(k.wanted); platform.AsCutoff(cause) != nil || r.call.Client.Platform.Function {
		job.Cancel(cause) // the client is still there, and it is the gateway that has to stop
		return <-k.done
	}
	k.withClient(func() { k.returned = true })
	if err := job.Detach(); err != nil {
		job.Cancel(session.ErrCancelled)
	}
	return r.outcomeUnknown(session.ErrCancelled)
}

// end takes the outcome of the call, on the call's own goroutine.
func (k *running) end(ctx context.Context, err error) {
	if !k.mayHaveRun(err) {
		if k.asked != nil {
			k.release(ctx, *k.asked)
		} else {
			k.remove(ctx)
		}
		k.reply(err)
		return
	}
	answer, result := k.answer, kept.Answered
	if failure, _ := errors.AsType[*call.Failure](err); failure != nil {
		answer = failure.Response()
	} else if answer.Kind == 0 {
		err = k.inner.ExplainAfter(call.Attempt{Progress: call.MaybeSent}, upstream.ErrEndedEarly)
		answer = err.(*call.Failure).Response() //nolint:errorlint,forcetypeassert // ExplainAfter turns every *upstream.Error into a *call.Failure
	} else if _, again := era.Questions(answer); again && k.own.Modern {
		result = kept.Asked
	}
	if k.keyed || k.clientLeft(k.wanted) {
		k.finish(ctx, result, answer.Raw)
		k.reply(err)
		return
	}
	delivered := k.reply(err)
	if delivered {
		k.remove(ctx) // after the reply, so that an instance that dies in between does not let a repeat run
	} else {
		k.finish(ctx, result, answer.Raw)
	}
}

// mayHaveRun is false only for the errors that say that the upstream has not acted on the call.
func (k *running) mayHaveRun(err error) bool {
	if failure, ok := errors.AsType[*call.Failure](err); ok {
		return failure.Progress > call.NotSent
	}
	_, rejected := errors.AsType[*call.Rejection](err)
	_, invalid := errors.AsType[*wire.Error](err)
	return !rejected && !invalid && !errors.Is(err, session.ErrUnknown) && !errors.Is(err, fleet.ErrStoreUnavailable)
}

// reply ends the request with the call's answer or error, under the client's own id. It reports whether the client was there to get it.
func (k *running) reply(err error) (delivered bool) {
	id := k.call.Message.ID
	if failure, ok := errors.AsType[*call.Failure](err); ok {
		err = failure.WithID(id)
	} else if body, ok := call.RejectedWith(err); ok {
		rejection, _ := errors.AsType[*call.Rejection](err)
		err = &call.Rejection{Status: rejection.Status, Body: body.WithID(id)}
	}
	k.withClient(func() {
		if k.call.Report != nil {
			*k.call.Report = *k.inner.Report
		}
		delivered = true
		if err == nil {
			err = k.w.Answer(sse.Event{Data: k.answer.WithID(id).Raw}, false)
			delivered = err == nil
		}
		delivered = delivered && (k.wanted.Err() == nil || platform.AsCutoff(context.Cause(k.wanted)) != nil)
	})
	k.done <- err
	return delivered
}

// clientLeft reports whether the client has hung up or has cancelled, perhaps a moment ago at another instance. ctx is the request's.
func (r *request) clientLeft(ctx context.Context) bool {
	if ctx.Err() != nil {
		return platform.AsCutoff(context.Cause(ctx)) == nil
	}
	s := r.call.Client.Session
	return s != nil && s.Reload(ctx) == nil && s.Record().Notes.WasCancelled(r.call.Message.ID, r.began)
}

// withClient calls f unless the request has returned.
func (k *running) withClient(f func()) {
	k.writing.Lock()
	defer k.writing.Unlock()
	if !k.returned {
		f()
	}
}

// Streams implements call.ResponseWriter. Once the client has left, the upstream's questions are declined.
func (k *running) Streams() (streams bool) {
	k.withClient(func() { streams = k.w.Streams() })
	return streams
}

// Rewrites implements call.ResponseWriter.
func (*running) Rewrites([]byte) bool { return true }

// SetSession implements call.ResponseWriter.
func (*running) SetSession(session.ID) {}

// BeginStream implements call.ResponseWriter.
func (k *running) BeginStream() { k.withClient(k.w.BeginStream) }

// Send implements call.ResponseWriter.
func (k *running) Send(event sse.Event) error {
	k.withClient(func() {
		if err := k.w.Send(event); err != nil {
			k.leave(err)
		}
	})
	return nil
}

// Answer implements call.ResponseWriter.
func (k *running) Answer(event sse.Event, _ bool) error {
	k.answer = wire.Inspect(bytes.Clone(event.Data))
	return nil
}
