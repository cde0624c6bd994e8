// Package detach runs calls that outlive the request that started them. A Job is such a call. The keep layer
// starts a Job so that a call survives its client. Run and Continue use a Job so that a call survives a question.
//
// A legacy upstream asks its questions in the middle of a call, but a modern request has to
// end with the question. So the call is detached: it goes on in this instance, and puts all
// further messages into numbered slots of a mailbox. The client's next request reads on from
// there, on any instance.
//
// The client gets a requestState, which is a random token and the number of the question's slot.
// The mailbox's address is made of that token, the caller and the request, so nobody else can find it.
package detach

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
)

// The mailbox's slots that are not messages.
const (
	slotCapabilities = "offer"
	slotAnswered     = "taken:" // followed by a question's slot. It holds the time of the answer, and a nonce
	slotAliveUntil   = "~alive"
)

const (
	heartbeatEvery = time.Second
	// After maxMessages, a call's notifications are dropped.
	maxMessages = 10_000
)

// Receiver is the request that is currently waiting on a call. Ask and Answer each end that request.
type Receiver interface {
	BeginStream()
	Notify(notification wire.Message) error
	Ask(question wire.Message, requestState string) error
	Answer(answer wire.Message) error
}

func (d *Calls) box(c call.Call, token string) mailbox.Box {
	return d.Mail.Box(token, string(c.Client.Caller.Name), string(c.Upstream.Key), string(c.Message.Method), c.Message.Name)
}

func (d *Calls) aliveUntil() string { return strconv.FormatInt(d.Now().Add(AliveFor).UnixMilli(), 10) }

// Run has next serve c, for a client with the given capabilities. It returns when the receiver has got the answer or the first question.
func (d *Calls) Run(ctx context.Context, to Receiver, next call.Handler, c call.Call, capabilities string) error {
	job := d.NewJob(ctx, c)
	r := &running{Job: job, capabilities: capabilities, receiver: to, done: make(chan error, 1)}
	r.unlink = context.AfterFunc(ctx, func() { job.Cancel(context.Cause(ctx)) })
	receive := func(m wire.Message) error { return r.receive(job.ctx, m) }
	r.MessageWriter = call.MessageWriter{OnMessage: receive, OnAnswer: receive}
	job.Start(next, r, r.finish)
	return <-r.done
}

// running is a call in progress, and the writer for its messages.
type running struct {
	call.MessageWriter
	*Job
	capabilities string

	// receiver is the first request, or nil once the call is detached.
	receiver Receiver
	// unlink lets the call outlive the first request, and done takes the error that this request returns.
	unlink func() bool
	done   chan error

	// These are set once the call is detached.
	box           mailbox.Box
	stopHeartbeat func()
	nextSlot      int
	question      atomic.Pointer[openQuestion]
}

// openQuestion is the latest question. The client gets them in order, so the earlier ones have been answered.
type openQuestion struct {
	id   wire.ID
	slot int
}

// BeginStream implements call.ResponseWriter.
func (r *running) BeginStream() {
	if r.receiver != nil {
		r.receiver.BeginStream()
	}
}

// CanAsk implements call.Asker.
func (r *running) CanAsk(question wire.Method) bool {
	return era.MayAsk(r.capabilities, r.call.Message.Method, question)
}

// AwaitsAnswer implements call.Asker.
func (r *running) AwaitsAnswer(ctx context.Context) (open bool, lastAnswer time.Time) {
	q := r.question.Load()
	if q == nil {
		return false, time.Time{}
	}
	answered := slotAnswered + strconv.Itoa(q.slot)
	slots, _ := r.box.TryRead(ctx, answered) // while the store is unavailable, no answer can come
	stamp, _, _ := strings.Cut(slots[answered], ".")
	at, err := strconv.ParseInt(stamp, 10, 64)
	return err != nil, time.UnixMilli(at)
}

func (r *running) receive(ctx context.Context, m wire.Message) error {
	switch {
	case r.receiver == nil:
		return r.post(ctx, m)
	case m.Kind == wire.Notification:
		return r.receiver.Notify(m)
	case m.Kind == wire.Response:
		return r.receiver.Answer(m)
	default:
		return r.detach(ctx, m)
	}
}

// detach opens the mailbox, and ends the first request with the question.
func (r *running) detach(ctx context.Context, question wire.Message) error {
	if err := r.Detach(); err != nil {
		return notDetached(err)
	}
	token := rand.Text()
	r.box = r.calls.box(r.call, token)
	slots := mailbox.Slots{slotCapabilities: r.capabilities, slotAliveUntil: r.calls.aliveUntil(), "0": string(question.Raw)}
	if err := r.box.Open(ctx, call.MaxDuration+time.Minute, slots); err != nil {
		return notDetached(err)
	}
	r.unlink()
	r.question.Store(&openQuestion{question.ID, 0})
	r.stopHeartbeat = clock.Every(heartbeatEvery, func() {
		if errors.Is(r.box.TryPut(ctx, slotAliveUntil, r.calls.aliveUntil()), mailbox.ErrClosed) {
			r.Cancel(session.ErrCancelled)
		}
	})
	err := r.receiver.Ask(question, token+".0")
	r.receiver, r.nextSlot = nil, 1
	r.done <- err
	return err
}

// notDetached hides the type of the cause, or the client would get a 503 that says the call has not run.
func notDetached(cause error) error {
	return &upstream.Error{Fault: upstream.NotDetached, Description: "asked a question for which the gateway could not hold the call", Err: errors.New(cause.Error())}
}

// post puts a message into the next free slot. If the store does not take a notification, the call goes on without it.
func (r *running) post(ctx context.Context, m wire.Message) error {
	if q := r.question.Load(); q != nil && m.CancelledID() == q.id {
		r.question.Store(nil)
	}
	if m.Kind == wire.Notification {
		if r.nextSlot < maxMessages {
			_, _ = r.fillNextSlot(ctx, r.box.TryPut, m)
		}
		return nil
	}
	slot, err := r.fillNextSlot(ctx, r.box.Put, m)
	if err != nil {
		return notDetached(err)
	}
	if m.Kind == wire.Request {
		r.question.Store(&openQuestion{m.ID, slot})
	}
	return nil
}

// fillNextSlot skips a slot that is taken. A write that timed out may have filled it after all.
func (r *running) fillNextSlot(ctx context.Context, put func(ctx context.Context, slot, text string) error, m wire.Message) (slot int, err error) {
	for {
		slot = r.nextSlot
		err = put(ctx, strconv.Itoa(slot), string(m.Raw))
		taken := errors.Is(err, mailbox.ErrTaken)
		if err == nil || taken {
			r.nextSlot++
		}
		if !taken {
			return slot, err
		}
	}
}

func (r *running) finish(ctx context.Context, err error) {
	r.unlink()
	if r.receiver != nil {
		r.done <- err
		return
	}
	if failure, ok := errors.AsType[*call.Failure](err); ok {
		_ = r.post(ctx, failure.Response()) // if this fails, the client learns that the call is gone
	}
	r.stopHeartbeat()
	_ = r.box.TryPut(ctx, slotAliveUntil, "0") // if this fails, the last heartbeat runs out
}
