// Package limit is the layer that applies max_concurrency. It comes after dispatch,
// so a call has a permit only while it is at the upstream, and not while it is held.
package limit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/breakwater/internal/fleet/concurrency"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/registry"
)

// Layer gives each call a permit before Next sends it.
type Layer struct {
	Next     call.Handler
	Limiter  *concurrency.Limiter
	Registry *registry.Registry
}

// Serve implements call.Handler.
func (l *Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	u := c.Upstream
	if u.MaxConcurrency == 0 || c.Message.Kind == wire.Response || c.Message.Method.IsHousekeeping() {
		return l.Next.Serve(ctx, w, c)
	}
	// A call that would be refused anyway must not wait in the queue first.
	if err := u.Blocked(); err != nil {
		return c.Explain(err)
	} else if refusal := u.Endpoint.Breaker.Refusal(); refusal != nil && !u.Replicated() {
		return c.Explain(refusal)
	}

	q := queued{call: c, ctx: ctx}
	permit, err := l.Limiter.Take(concurrency.Request{
		Key: u.Key, Limit: u.MaxConcurrency, Caller: c.Client.Caller.Name, Timeout: u.QueueTimeout, Urgent: c.Message.Continues,
		Queued: func() context.Context { return q.begin(l.Registry.Now()) },
	})
	if err := q.end(err); err != nil {
		return c.Explain(err)
	}
	defer func() {
		stored := permit.Leave()
		if c.Client.Platform.Function { // the process is about to be frozen
			<-stored
		}
	}()
	if q.stop != nil {
		if err := l.catchUp(ctx, q); err != nil {
			return c.Explain(err)
		}
	}
	return l.Next.Serve(ctx, w, q.call)
}

// catchUp reads what has happened while a call waited: its upstream may have been disabled, its tool may have begun to back off, or it may have been cancelled.
func (l *Layer) catchUp(ctx context.Context, q queued) error {
	c := q.call
	if current, err := l.Registry.Locate(ctx, c.Upstream.Name, nil); err != nil {
		return registry.BlockedError(reason.Disabled) // the upstream has been removed
	} else if err := current.Blocked(); err != nil {
		return err
	}
	if retryAfter, backsOff := c.Upstream.Backoffs.BacksOff(c.BackoffID()); backsOff && !q.exempt {
		return &call.BackingOff{RetryAfter: retryAfter}
	}
	return c.StillWanted(ctx)
}

// queued is a call's time in the queue, if it has any.
type queued struct {
	call  call.Call
	ctx   context.Context
	began time.Time
	// stop is nil unless the call has had to wait.
	stop func()
	// exempt is set if a backoff is not to stop the call: it is the backoff's trial, or has begun already.
	exempt bool
}

// begin is called when the call has to wait. It returns the context of the wait.
func (q *queued) begin(now time.Time) context.Context {
	q.began, q.call.Upstream.FirstTried = time.Now(), cmp.Or(q.call.Upstream.FirstTried, now)
	_, isTrial := q.call.Upstream.Backoffs.BacksOff(q.call.BackoffID())
	q.exempt = isTrial || q.call.Message.Continues
	q.ctx, q.stop = q.call.WhileWanted(q.ctx)
	return q.ctx
}

// end takes the result of the wait, and returns the error for the client.
func (q *queued) end(err error) error {
	u := q.call.Upstream
	if q.stop != nil {
		defer q.stop()
		if q.call.Report != nil {
			q.call.Report.Queued += max(time.Since(q.began), 1)
		}
	}
	overloaded := func(why string) error {
		problem := fmt.Sprintf("already has as many calls in flight as it may (max_concurrency: %d), and %s", u.MaxConcurrency, why)
		return &call.Overloaded{Problem: problem, Limit: call.LimitConcurrency, RetryAfter: time.Second}
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, concurrency.ErrQueueFull):
		return overloaded("no more calls can wait for it")
	case errors.Is(err, concurrency.ErrTimedOut):
		return overloaded(fmt.Sprintf("this one's turn has not come within %v (queue_timeout)", u.QueueTimeout))
	default:
		return call.WaitError(q.ctx)
	}
}
