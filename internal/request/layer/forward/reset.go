package forward

import (
	"context"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
)

// A healed session has lost whatever the server kept in it. on_session_reset says how the client is told. The notice
// goes only with a tool call, since a model sees the result of a tool, and not the result of a listing or a ping.

const resetNote = `{"type":"text","text":"Note from the gateway: the server had lost this session, and the gateway has opened a new one. ` +
	`Whatever earlier calls had set up in the session is gone."}`

// claimResetNotice reports whether this call is to tell its client of a reset, and if so notes that the
// client has been told. It returns false unless the given policy is the upstream's.
func (x *exchange) claimResetNotice(ctx context.Context, policy config.ResetPolicy) bool {
	c, s := x.call, x.call.Upstream.Session
	if s == nil || c.Message.Method != wire.CallTool || upstreamsession.ResetPolicy(c) != policy {
		return false
	}
	// A call that was already under way relies on the lost state too, even if another has told the client first.
	underWay := x.healed || !c.Upstream.FirstTried.IsZero()
	concerned := func() bool {
		notes := s.Record().Notes
		return notes.ResetIsPending() || underWay && notes.ResetToldSince(x.began)
	}
	if !concerned() {
		return false
	}
	_ = s.Reload(ctx) // another instance may just have told the client. If this fails, the cached session has to do
	if s.Record().Notes.ResetIsPending() {
		s.Note(ctx, session.ResetTold(x.layer.Now()))
		return true
	}
	return concerned()
}

// appendResetNote adds a last text block to a tool's result, if the client has yet to be told of a reset.
// If the result is too large to buffer, the next result gets the note.
func (r *relay) appendResetNote(ctx context.Context, answer *upstream.Frame) error {
	x := r.exchange
	if x.call.Upstream.OnSessionReset != config.ResetNote || answer.Event.Rest != nil {
		return nil
	}
	if err := answer.Buffer(); err != nil {
		return err
	}
	if answer.Message.Get("result.content").IsArray() && x.claimResetNotice(ctx, config.ResetNote) {
		answer.Message = answer.Message.With("result.content.-1", resetNote)
		answer.Event.Data = answer.Message.Raw
	}
	return nil
}
