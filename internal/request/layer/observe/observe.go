// Package observe is the first layer. It logs each request, and reports it to the metrics, the traces and the history.
package observe

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
)

// Observer is told of each request.
type Observer interface {
	// Begin returns the call to pass on, and a function to call when the request has ended.
	Begin(ctx context.Context, c call.Call) (_ call.Call, end func(call.Report))
}

// Layer observes the requests that Next serves.
type Layer struct {
	Next     call.Handler
	Observer Observer
	Registry *registry.Registry
	Log      *slog.Logger
}

// Serve implements call.Handler.
func (l *Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	m := c.Message
	if m.Kind != wire.Request {
		return l.Next.Serve(ctx, w, c)
	}
	began, who := time.Now(), c.Client.Caller
	observed := &writer{ResponseWriter: w, answer: answer{outcome: call.OutcomeInterrupted}}
	c.Report = &call.Report{Caller: call.Clip(string(who.Name)), Email: who.Email, Upstream: c.Client.Route.Upstream, Tool: m.Name, Method: m.Method, Params: m.Params}
	if id := session.ID(c.Header.Get(mcp.HeaderSessionID)); id.WellFormed() {
		c.Report.SessionID = id
	}
	c, end := l.Observer.Begin(ctx, c)

	err := l.Next.Serve(ctx, observed, c)

	report := l.withUpstream(*c.Report)
	report.Took, report.Outcome, report.Code, report.Error = time.Since(began), observed.outcome, observed.code, observed.text
	if observed.outcome == call.OutcomeRPCError {
		report.Cause = fmt.Sprint("error ", observed.code)
	}
	if err != nil {
		report.Outcome = outcomeOf(ctx, err)
		describeError(&report, err)
	}
	l.log(ctx, began.Add(report.Took), report, err)
	named := report.Upstream
	report.Upstream = ""
	if u := l.Registry.Find(named); u != nil { // a client must not choose a metric's label
		report.Upstream = u.Name
	}
	end(report)
	return err
}

// withUpstream returns the report clipped. A tool call on /mcp that was refused before its name was looked up gets the upstream of its prefix.
func (l *Layer) withUpstream(r call.Report) call.Report {
	if r.Upstream != "" || r.Method != wire.CallTool {
		return r.Clipped()
	}
	if u := l.Registry.Find(l.Registry.UpstreamOf(r.Tool)); u != nil {
		_, tool, _ := strings.Cut(r.Tool, catalogue.Separator)
		r.Upstream, r.Tool = u.Name, u.ToolSettings.OwnName(tool)
	}
	return r.Clipped()
}

// writer notes what kind of answer a request has got.
type writer struct {
	call.ResponseWriter
	answer
}

func (w *writer) Answer(event sse.Event, streamed bool) error {
	w.answer = describeAnswer(event.Data)
	return w.ResponseWriter.Answer(event, streamed)
}

func outcomeOf(ctx context.Context, err error) call.Outcome {
	failure, _ := errors.AsType[*call.Failure](err)
	_, rejected := errors.AsType[*call.Rejection](err)
	_, throttled := errors.AsType[*caller.Throttled](err)
	clientLeft := ctx.Err() != nil && platform.AsCutoff(context.Cause(ctx)) == nil
	switch {
	case clientLeft, failure != nil && errors.Is(failure.Err, session.ErrCancelled):
		return call.OutcomeAbandoned
	case failure != nil:
		return call.Outcome(failure.Reason)
	case rejected:
		return call.OutcomeRPCError
	case throttled:
		return call.OutcomeThrottled
	case errors.Is(err, fleet.ErrStoreUnavailable):
		return call.OutcomeStoreUnavailable
	default:
		return call.OutcomeRefused
	}
}

// log writes a request's one line. The line has neither arguments nor URIs, which may be secret.
func (l *Layer) log(ctx context.Context, at time.Time, r call.Report, err error) {
	line := slog.NewRecord(at, slog.LevelInfo, "call", 0) // slog.Logger would also look up the source line, for every call
	line.AddAttrs(slog.String("caller", r.Caller), slog.String("upstream", call.Clip(r.Upstream)), slog.String("method", call.Clip(string(r.Method))),
		slog.String("tool", r.Tool), slog.String("outcome", string(r.Outcome)), slog.Int64("duration_us", r.Took.Microseconds()))
	if r.Email != "" {
		line.AddAttrs(slog.String("email", r.Email))
	}
	if r.Waited > 0 {
		line.AddAttrs(slog.Int64("waited_us", r.Waited.Microseconds()))
	}
	if r.Queued > 0 {
		line.AddAttrs(slog.Int64("queued_us", r.Queued.Microseconds()))
	}
	if r.Limit != "" {
		line.AddAttrs(slog.String("limit", string(r.Limit)))
	}
	if failure, ok := errors.AsType[*call.Failure](err); ok {
		line.AddAttrs(slog.String("executed", string(failure.Executed)))
		if failure.Cause != "" && r.Outcome != call.OutcomeAbandoned {
			line.Level = slog.LevelWarn
			line.AddAttrs(slog.String("error", failure.Cause))
		}
	}
	if handler := l.Log.Handler(); handler.Enabled(ctx, line.Level) {
		_ = handler.Handle(ctx, line) // there is nowhere to report a failure of the log
	}
}
