package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// The retry of a modern request finds its held call through the mailbox that bridge_hold.go describes.

var errBadState = invalidParams("requestState is not valid: it has expired, has been used, or is not from this call")

// resume hands the retry's answer to the upstream, and reads on in the mailbox.
func (l leg) resume(ctx context.Context) error {
	token, number, _ := strings.Cut(l.request.Param("requestState"), ".")
	slot, err := strconv.Atoi(number)
	if err != nil {
		return l.refuse(l.reply, l.request, errBadState)
	}
	box, number := l.box(token), strconv.Itoa(slot)
	slots, err := box.Read(ctx, number, slotTaken+number, slotOffer, slotAlive)
	question, input := wire.Inspect([]byte(slots[number])), era.Input(l.request)
	switch {
	case err != nil:
		return err
	case question.Kind != wire.Request || slots[slotTaken+number] != "":
		return l.refuse(l.reply, l.request, errBadState)
	case input == "":
		return l.ask(question, token, slot)
	}
	if err := box.Put(ctx, slotTaken+number, strconv.FormatInt(l.gateway.Now().UnixMilli(), 10)+"."+rand.Text()); errors.Is(err, fleet.ErrStoreUnavailable) {
		return err
	} else if err != nil {
		return l.refuse(l.reply, l.request, errBadState)
	}
	if l.alive(slots) { // or else the upstream would go on with work whose result nobody can be told
		err = l.shared(ctx, slots[slotOffer]).call(ctx, wire.NewResult(question.ID, input), translator{})
	}
	if err == nil {
		if err = l.readOn(ctx, box, token, slot+1); err == nil || is[*Rejection](err) { // which is the call's own answer
			return err
		}
	}
	box.Close(ctx) // which ends the call
	return l.blame(l.request, err, true)
}

// turnDown explains why a message is not sent, and ends the held call that it was to continue.
func (r route) turnDown(ctx context.Context, m wire.Message, err error) error {
	if m.Continues && r.target.Version().Legacy() && !errors.Is(err, fleet.ErrStoreUnavailable) {
		token, _, _ := strings.Cut(m.Param("requestState"), ".")
		leg{route: r, request: m}.box(token).Close(ctx)
	}
	return r.explain(m, err)
}

func (l leg) alive(slots mailbox.Slots) bool {
	until, _ := strconv.ParseInt(slots[slotAlive], 10, 64)
	return l.gateway.Now().UnixMilli() < until
}

var errHolderGone = &upstream.Error{Fault: upstream.Broken, Description: "was waiting for an answer when the gateway instance that held the call went away"}

// readOn passes on what the held call gets, up to its next question or its answer.
func (l leg) readOn(ctx context.Context, box mailbox.Box, token string, next int) (err error) {
	const batch = 16
	l.reply.Expect()
	last := mailbox.Slots{slotAlive: l.aliveUntil()}
	if mailbox.Poll(ctx, func() (found, done bool) {
		names := []string{slotAlive}
		for i := range batch {
			names = append(names, strconv.Itoa(next+i))
		}
		slots, unread := box.Read(ctx, names...)
		if unread == nil {
			last = slots
		}
		for ; err == nil && slots[strconv.Itoa(next)] != ""; next, found = next+1, true {
			switch m := wire.Inspect([]byte(slots[strconv.Itoa(next)])); m.Kind {
			case wire.Request:
				err = l.ask(m, token, next)
				return true, true
			case wire.Response:
				box.Close(ctx)
				err = l.answer(m)
				return true, true
			default:
				err = l.pass(m)
			}
		}
		if !found && !l.alive(last) {
			err = errHolderGone
		}
		return found, err != nil
	}) != nil {
		return upstream.Interrupted(ctx, true)
	}
	return err
}
