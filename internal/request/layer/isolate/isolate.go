// Package isolate is the layer that confines a failing tool to the caller who calls it. Forward finds out
// whether a failure is the upstream's. If it is not, it counts here, and package backoff decides when to refuse calls.
package isolate

import (
	"context"
	"errors"
	"strings"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/backoff"
	"example.com/breakwater/internal/upstream/state"
)

// Layer guards the requests that Next serves.
type Layer struct{ Next call.Handler }

// Serve implements call.Handler.
func (l Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	u := c.Upstream
	if c.Message.Kind != wire.Request {
		return l.Next.Serve(ctx, w, c)
	}
	// If the whole upstream is blocked, a later layer gives that more useful reason. A call that has begun may go on.
	if !u.Backoffs.IsEmpty() && u.Blocked() == nil && !c.Message.Continues {
		if wait := u.Backoffs.Admit(ctx, c.BackoffID(), u.Policy()); wait > 0 {
			return c.Explain(&call.BackingOff{RetryAfter: wait})
		}
	}
	successes := &u.Backoffs.Successes
	name, began := backoff.Name{Caller: string(c.Client.Caller.Name), Method: string(c.Message.Method), Target: c.Message.Name}, successes.Mark()
	err := l.Next.Serve(ctx, w, c)
	if _, answered := call.RejectedWith(err); err == nil || answered {
		successes.Add(name)
		if !u.Backoffs.IsEmpty() {
			u.Backoffs.Succeeded(ctx, c.BackoffID())
		}
	} else if failure, ok := errors.AsType[*call.Failure](err); ok && failure.Isolated && !successes.Since(name, began) {
		u.Backoffs.Failed(ctx, subjectOf(c), u.Policy())
	}
	return err
}

func subjectOf(c call.Call) backoff.Subject {
	caller, method, tool := string(c.Client.Caller.Name), string(c.Message.Method), ""
	if c.Message.Method == wire.CallTool {
		tool = c.Message.Name
	}
	keep := func(text string) string { return strings.Clone(call.Clip(text)) }
	return backoff.Subject{
		ID:     c.BackoffID(),
		Record: state.Backoff{Caller: keep(caller), Method: wire.Method(keep(method)), Tool: keep(tool)},
	}
}
