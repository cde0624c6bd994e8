package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// A legacy upstream asks in the middle of a call, and a modern request has to end
// with the question. So the instance holds the call, and puts all that follows into
// a mailbox, in numbered slots. The client's retry reads on from there, on any instance.
//
// requestState is a random token and the number of the question's slot. The mailbox's
// address is made of that token, the caller and the request, so no other can find it.

// The mailbox's other slots.
const (
	slotOffer = "offer"
	slotTaken = "taken:" // + the question's slot. It holds the time, and a nonce
	slotAlive = "~alive"
)

const (
	// The holder gives a sign of life this often, and is taken for dead after aliveFor without one.
	beatEvery = time.Second
	aliveFor  = 8 * time.Second
	// maxHeldCalls is for one caller on one instance, and maxMail for one call.
	maxHeldCalls = 1000
	maxMail      = 10_000
)

// heldCalls are those that outlast their requests.
type heldCalls struct {
	mu      sync.Mutex
	calls   map[session.Caller]map[*holder]bool
	running sync.WaitGroup
}

func (c *heldCalls) add(h *holder) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := h.Caller.Name
	if c.calls == nil {
		c.calls = map[session.Caller]map[*holder]bool{}
	}
	if c.calls[name] == nil {
		c.calls[name] = map[*holder]bool{}
	}
	if len(c.calls[name]) >= maxHeldCalls {
		return false
	}
	c.calls[name][h] = true
	return true
}

func (c *heldCalls) remove(h *holder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if delete(c.calls[h.Caller.Name], h); len(c.calls[h.Caller.Name]) == 0 {
		delete(c.calls, h.Caller.Name)
	}
}

// Settle waits for the calls that are held for a client's answer, and ends those that outlast ctx.
// No request may be in flight.
func (g *Gateway) Settle(ctx context.Context) {
	defer context.AfterFunc(ctx, func() {
		g.held.mu.Lock()
		defer g.held.mu.Unlock()
		for _, holders := range g.held.calls {
			for h := range holders {
				h.cancel(ErrShutdown)
			}
		}
	})()
	g.held.running.Wait()
}

// holder makes a legacy call for a modern request, and carries on by itself from the first question.
type holder struct {
	leg
	offer  string
	cancel context.CancelCauseFunc
	// detach keeps the end of the request from ending the call.
	detach func() bool
	// done takes how the request ends.
	done chan error

	// These are set once the call is held.
	box         mailbox.Box
	stopBeating func()
	next        int
	latest      atomic.Pointer[heldQuestion]
}

type heldQuestion struct {
	id   wire.ID
	box  mailbox.Box
	slot int
}

// asking tells the watchdog whose turn it is. The client gets the questions in order, so the latest decides.
func (h *holder) asking(ctx context.Context) (open bool, sinceAnswer time.Duration) {
	q := h.latest.Load()
	if q == nil {
		return false, never
	}
	taken := slotTaken + strconv.Itoa(q.slot)
	slots, _ := q.box.Read(ctx, taken) // without the store, no answer can have come
	stamp, _, _ := strings.Cut(slots[taken], ".")
	at, err := strconv.ParseInt(stamp, 10, 64)
	return err != nil, h.gateway.Now().Sub(time.UnixMilli(at))
}

func (l leg) box(token string) mailbox.Box {
	return l.gateway.Mail.Box(token, string(l.Caller.Name), string(l.target.Key), string(l.request.Method), l.request.Name)
}

// hold returns when the request has had its answer, or its first question.
func (l leg) hold(ctx context.Context, side route) error {
	h := &holder{leg: l, offer: side.offer, done: make(chan error, 1)}
	call, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	h.cancel, h.detach = cancel, context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })
	l.gateway.held.running.Go(func() {
		var err error
		defer func() {
			if cause := recover(); cause != nil { // here it would end the process
				err = fmt.Errorf("a held call panicked: %v", cause)
			}
			h.finish(call, err)
		}()
		take := func(m wire.Message) error { return h.take(call, m) }
		side.asking = h.asking
		err = side.call(call, era.ToLegacy(l.request), translator{pass: take, answer: take, expect: func() {
			if h.stopBeating == nil {
				l.reply.Expect()
			}
		}})
	})
	return <-h.done
}

func (h *holder) take(ctx context.Context, m wire.Message) error {
	switch {
	case h.stopBeating != nil && (m.Kind != wire.Notification || h.next < maxMail):
		return h.post(ctx, m)
	case h.stopBeating != nil:
		return nil
	case m.Kind == wire.Notification:
		return h.pass(m)
	case m.Kind == wire.Response:
		return h.answer(m)
	case !h.gateway.held.add(h):
		return errCannotHold(fmt.Errorf("this caller has left %d unanswered", maxHeldCalls))
	}
	token := rand.Text()
	h.box = h.leg.box(token)
	if err := h.box.Open(ctx, longestCall+time.Minute, mailbox.Slots{slotOffer: h.offer, slotAlive: h.aliveUntil(), "0": string(m.Raw)}); err != nil {
		return errCannotHold(err)
	}
	h.detach()
	h.latest.Store(&heldQuestion{m.ID, h.box, 0})
	h.next, h.stopBeating = 1, clock.Every(beatEvery, func() { h.beat(ctx) })
	err := h.ask(m, token, 0)
	h.done <- err
	return err
}

func errCannotHold(why error) error {
	return &upstream.Error{Fault: upstream.NotDetached, Description: "asked a question for which the gateway could not hold the call", Err: errors.New(why.Error())}
}

func (l leg) aliveUntil() string {
	return strconv.FormatInt(l.gateway.Now().Add(aliveFor).UnixMilli(), 10)
}

func (h *holder) beat(ctx context.Context) {
	if errors.Is(h.box.Put(ctx, slotAlive, h.aliveUntil()), mailbox.ErrClosed) {
		h.cancel(errWithdrawn)
	}
}

func (h *holder) post(ctx context.Context, m wire.Message) error {
	if q := h.latest.Load(); m.Kind == wire.Request {
		h.latest.Store(&heldQuestion{m.ID, h.box, h.next})
	} else if q != nil && m.CancelledID() == q.id {
		h.latest.Store(nil)
	}
	if err := h.box.Put(ctx, strconv.Itoa(h.next), string(m.Raw)); err == nil {
		h.next++
	} else if m.Kind != wire.Notification {
		return errCannotHold(err)
	}
	return nil
}

func (h *holder) finish(ctx context.Context, err error) {
	defer h.cancel(nil)
	defer h.gateway.held.remove(h)
	if h.detach(); h.stopBeating == nil {
		h.done <- h.end(err)
		return
	}
	h.stopBeating()
	if failure, ok := errors.AsType[*Failure](err); ok {
		_ = h.post(ctx, failure.Response())
	}
	_ = h.box.Put(ctx, slotAlive, "0") // or else it runs out
}

func (l leg) ask(question wire.Message, token string, slot int) error {
	return l.deliver(l.reply, era.InputRequired(l.request.ID, question, token+"."+strconv.Itoa(slot)))
}
