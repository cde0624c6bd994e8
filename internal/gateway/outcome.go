package gateway

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/sse"
	"example.com/breakwater/internal/wire"
)

// Outcome is how a call ended: one of these, or the Reason of its Failure.
type Outcome string

// The outcomes that are no Reason.
const (
	OutcomeOK        Outcome = "ok"
	OutcomeToolError Outcome = "tool_error"
	OutcomeRPCError  Outcome = "rpc_error"
	// OutcomeInterrupted is a call that ended without an answer, and that its client may resume.
	OutcomeInterrupted Outcome = "interrupted"
	OutcomeAbandoned   Outcome = "abandoned"
	OutcomeThrottled   Outcome = "throttled"
	OutcomeStoreAway   Outcome = "store_away"
	OutcomeRefused     Outcome = "refused"
)

// watchedReply notes what kind of answer a call has got.
type watchedReply struct {
	Reply
	began  time.Time
	answer Outcome
	// These are the upstream's own names, once they are known.
	upstream, name string
}

func (w *watchedReply) Answer(event sse.Event, streamed bool) error {
	says := func(path, key string) bool {
		return bytes.Contains(event.Data, []byte(key)) && gjson.GetBytes(event.Data, path).Type > gjson.False
	}
	switch w.answer = OutcomeOK; {
	case says("error", `"error"`):
		w.answer = OutcomeRPCError
	case says("result.isError", `"isError"`):
		w.answer = OutcomeToolError
	}
	return w.Reply.Answer(event, streamed)
}

func (w *watchedReply) outcome(ctx context.Context, err error) Outcome {
	switch failure, _ := errors.AsType[*Failure](err); {
	case err == nil && w.answer == "":
		return OutcomeInterrupted
	case err == nil:
		return w.answer
	case ctx.Err() != nil && cutoffOf(context.Cause(ctx)) == nil:
		return OutcomeAbandoned
	case failure != nil:
		return Outcome(failure.Reason)
	case is[*Rejection](err):
		return OutcomeRPCError
	case is[*caller.Throttled](err):
		return OutcomeThrottled
	case errors.Is(err, fleet.ErrStoreAway):
		return OutcomeStoreAway
	default:
		return OutcomeRefused
	}
}

// logCall writes a call's one line. It has neither arguments nor URIs, which may be secret.
func (g *Gateway) logCall(ctx context.Context, req Request, m wire.Message, err error) {
	w := req.watched
	tool, level, outcome := "", slog.LevelInfo, w.outcome(ctx, err)
	if m.Method == wire.CallTool {
		tool = clip(w.name)
	}
	attrs := append(make([]slog.Attr, 0, 8),
		slog.String("caller", clip(string(req.Caller.Name))), slog.String("upstream", clip(w.upstream)), slog.String("method", clip(string(m.Method))),
		slog.String("tool", tool), slog.String("outcome", string(outcome)), slog.Float64("duration_ms", float64(time.Since(w.began).Microseconds())/1000))
	if failure, ok := errors.AsType[*Failure](err); ok {
		if attrs = append(attrs, slog.String("executed", string(failure.Executed))); failure.cause != "" && outcome != OutcomeAbandoned {
			attrs, level = append(attrs, slog.String("error", failure.cause)), slog.LevelWarn
		}
	}
	g.Log.LogAttrs(ctx, level, "call", attrs...)
}

func is[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}
