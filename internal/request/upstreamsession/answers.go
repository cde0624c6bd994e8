package upstreamsession

import (
	"context"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
)

// An upstream may accept a call with 202, and answer it on the session's GET stream. Another
// instance may be reading that stream, so the answer reaches the call through a mailbox.

const (
	answerSlot = "~answer"
	// answerLasts is how long an answer is kept for a call that does not come for it.
	answerLasts = 30 * time.Second
)

// Answers passes an answer that arrives on a GET stream to the call that waits for it.
type Answers struct{ Mail mailbox.Service }

func (a Answers) box(u call.Upstream, generation session.Generation, request wire.ID) mailbox.Box {
	return a.Mail.Box(string(u.Session.ID()), string(generation), request.Canonical())
}

// Post leaves an answer from a GET stream for the call that awaits it, and reports whether it could.
func (a Answers) Post(ctx context.Context, u call.Upstream, generation session.Generation, answer wire.Message) bool {
	return a.box(u, generation, answer.ID).Open(ctx, answerLasts, mailbox.Slots{answerSlot: string(answer.Raw)}) == nil
}

// Await waits for the answer to the call's message to be posted. Its error is an *upstream.Error.
func (a Answers) Await(ctx context.Context, c call.Call, generation session.Generation) (wire.Message, error) {
	s, box := c.Upstream.Session, a.box(c.Upstream, generation, c.Message.ID)
	var slots mailbox.Slots
	interrupted := clock.Poll(ctx, func() bool {
		slots, _ = box.TryRead(ctx, answerSlot) // the store may be back in time
		_ = s.Refresh(ctx)                      // if this fails, the cached session has to do
		return slots[answerSlot] != "" || s.Record().Upstream.Generation != generation
	})
	switch {
	case interrupted != nil:
		return wire.Message{}, upstream.Interrupted(ctx, true)
	case slots[answerSlot] == "":
		return wire.Message{}, &upstream.Error{Fault: upstream.SessionBroken, Description: "lost the session before it had answered"}
	}
	box.Close(ctx)
	return wire.Inspect([]byte(slots[answerSlot])), nil
}
