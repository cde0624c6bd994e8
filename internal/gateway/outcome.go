package gateway

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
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

// Failed reports whether the call got no answer from its upstream, though its client waited for one.
func (o Outcome) Failed() bool {
	return !slices.Contains([]Outcome{OutcomeOK, OutcomeToolError, OutcomeRPCError, OutcomeInterrupted, OutcomeAbandoned}, o)
}

// Report is a call that has ended.
type Report struct {
	// Upstream is "" unless the call was for one that exists.
	Caller, Upstream, Tool string
	Method                 wire.Method
	Outcome                Outcome
	Took                   time.Duration
}

// Observer hears of each call.
type Observer interface {
	// Begin returns the header to use in place of the client's, and what to tell how the call has ended.
	Begin(ctx context.Context, header http.Header, m wire.Message) (_ http.Header, end func(Report))
}

// watchedReply notes what kind of answer a call has got.
type watchedReply struct {
	Reply
	began  time.Time
	answer Outcome
	// These are the upstream's own names, once they are known.
	upstream, name string
}

func (w *watchedReply) Answer(event sse.Event, streamed bool) error {
	const edge = 64 << 10 // these keys usually stand before or after whatever is large
	head, tail := event.Data[:min(len(event.Data), edge)], event.Data[max(len(event.Data)-edge, min(len(event.Data), edge/2)):]
	says := func(path, key string) bool {
		return (bytes.Contains(head, []byte(key)) || bytes.Contains(tail, []byte(key))) && gjson.GetBytes(event.Data, path).Type > gjson.False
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
	case ctx.Err() != nil && cutoffOf(context.Cause(ctx)) == nil, failure != nil && errors.Is(failure.err, errWithdrawn):
		return OutcomeAbandoned
	case failure != nil:
		return Outcome(failure.Reason)
	case is[*Rejection](err):
		return OutcomeRPCError
	case is[*caller.Throttled](err):
		return OutcomeThrottled
	case errors.Is(err, fleet.ErrStoreUnavailable):
		return OutcomeStoreAway
	default:
		return OutcomeRefused
	}
}

// report writes a call's one line in the log. That has neither arguments nor URIs, which may be secret.
func (g *Gateway) report(ctx context.Context, req Request, m wire.Message, err error) Report {
	w, level := req.watched, slog.LevelInfo
	r := Report{Caller: clip(string(req.Caller.Name)), Method: m.Method, Outcome: w.outcome(ctx, err), Took: time.Since(w.began)}
	if m.Method == wire.CallTool {
		r.Tool = strings.Clone(clip(w.name)) // or a span would keep the whole message
	}
	if t := g.Registry.Find(w.upstream); t != nil {
		r.Upstream = t.Name
	}
	attrs := append(make([]slog.Attr, 0, 8),
		slog.String("caller", r.Caller), slog.String("upstream", clip(w.upstream)), slog.String("method", clip(string(m.Method))),
		slog.String("tool", r.Tool), slog.String("outcome", string(r.Outcome)), slog.Int64("duration_us", r.Took.Microseconds()))
	if failure, ok := errors.AsType[*Failure](err); ok {
		if attrs = append(attrs, slog.String("executed", string(failure.Executed))); failure.cause != "" && r.Outcome != OutcomeAbandoned {
			attrs, level = append(attrs, slog.String("error", failure.cause)), slog.LevelWarn
		}
	}
	if handler := g.Log.Handler(); handler.Enabled(ctx, level) { // the logger would also look up who is calling it
		line := slog.NewRecord(w.began.Add(r.Took), level, "call", 0)
		line.AddAttrs(attrs...)
		_ = handler.Handle(ctx, line) // there is nowhere to say so
	}
	return r
}

func is[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}
