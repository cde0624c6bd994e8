package detach

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
)

// ErrBadState refuses a request whose requestState leads to no open question.
var ErrBadState = errors.New("requestState is not valid: it has expired, has been used, or is not from this call")

var errInstanceGone = &upstream.Error{Fault: upstream.Broken, Description: "was waiting for an answer when the gateway instance that held the call went away"}

// Continue serves a request that carries a requestState. It calls deliver with the client's answer
// to the open question, and passes on what the detached call then gets, up to its next question
// or its answer. deliver also gets the capabilities that the call was started with.
func (d *Calls) Continue(ctx context.Context, to Receiver, c call.Call, deliver func(answer wire.Message, capabilities string) error) error {
	token, suffix, _ := strings.Cut(c.Message.Param("requestState"), ".")
	number, err := strconv.Atoi(suffix)
	if err != nil {
		return ErrBadState
	}
	box, slot := d.box(c, token), strconv.Itoa(number)
	slots, err := box.Read(ctx, slot, slotAnswered+slot, slotCapabilities, slotAliveUntil)
	question, input := wire.Inspect([]byte(slots[slot])), era.Input(c.Message)
	switch {
	case err != nil:
		return err
	case question.Kind != wire.Request || slots[slotAnswered+slot] != "":
		return ErrBadState
	case input == "":
		return to.Ask(question, token+"."+slot)
	}
	err = box.Put(ctx, slotAnswered+slot, strconv.FormatInt(d.Now().UnixMilli(), 10)+"."+rand.Text())
	if errors.Is(err, fleet.ErrStoreUnavailable) {
		return err
	} else if err != nil {
		return ErrBadState
	}
	if d.alive(slots) { // if the call's instance is gone, an answer would start work whose result nobody can read
		err = deliver(wire.NewResult(question.ID, input), slots[slotCapabilities])
	}
	if err == nil {
		err = (&reader{calls: d, box: box, token: token, next: number + 1, to: to}).run(ctx)
		if _, isAnswer := errors.AsType[*call.Rejection](err); err == nil || isAnswer { // an answer that needs an HTTP status
			return err
		}
	}
	box.Close(ctx) // this ends the detached call
	return c.Reexplain(call.MaybeSent, err)
}

// Refuse explains why c is not sent to its upstream. If c was to continue a detached call, that call is ended.
func (d *Calls) Refuse(ctx context.Context, c call.Call, err error) error {
	if c.Message.Continues && c.Upstream.Version().Legacy() && !errors.Is(err, fleet.ErrStoreUnavailable) {
		token, _, _ := strings.Cut(c.Message.Param("requestState"), ".")
		d.box(c, token).Close(ctx)
	}
	return c.Explain(err)
}

// alive reports whether the instance that holds a call has sent a recent heartbeat.
func (d *Calls) alive(slots mailbox.Slots) bool {
	until, _ := strconv.ParseInt(slots[slotAliveUntil], 10, 64)
	return d.Now().UnixMilli() < until
}

// reader passes a detached call's messages from its mailbox to a request.
type reader struct {
	calls *Calls
	box   mailbox.Box
	token string
	next  int
	to    Receiver
}

func (r *reader) run(ctx context.Context) error {
	r.to.BeginStream()
	slots := mailbox.Slots{slotAliveUntil: r.calls.aliveUntil()}
	for ; ; r.next++ {
		slot := strconv.Itoa(r.next)
		interrupted := clock.Poll(ctx, func() bool {
			if slots[slot] == "" {
				slots = r.readAhead(ctx, slots)
			}
			return slots[slot] != "" || !r.calls.alive(slots)
		})
		switch m := wire.Inspect([]byte(slots[slot])); {
		case interrupted != nil:
			return upstream.Interrupted(ctx, true)
		case slots[slot] == "":
			return errInstanceGone
		case m.Kind == wire.Request:
			return r.to.Ask(m, r.token+"."+slot)
		case m.Kind == wire.Response:
			r.box.Close(ctx)
			return r.to.Answer(m)
		default:
			if err := r.to.Notify(m); err != nil {
				return err
			}
		}
	}
}

// readAhead returns the heartbeat and the next few messages. If the store does not answer, it returns what was known.
func (r *reader) readAhead(ctx context.Context, known mailbox.Slots) mailbox.Slots {
	const batch = 16
	names := []string{slotAliveUntil}
	for i := range batch {
		names = append(names, strconv.Itoa(r.next+i))
	}
	if slots, err := r.box.TryRead(ctx, names...); err == nil {
		return slots
	}
	return known
}
