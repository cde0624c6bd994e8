// Package share is the layer that keeps a request within its share of the instance's file descriptors.
// A request over its share is refused at once, since waiting would hold a descriptor too.
package share

import (
	"context"
	"time"

	"example.com/breakwater/internal/capacity/descriptors"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// Layer counts one descriptor for each message while Next serves it.
type Layer struct {
	Next        call.Handler
	Descriptors *descriptors.Pool
}

var errOverShare = &call.Overloaded{
	Problem: "has as many of these requests open as this gateway instance can spare file descriptors for", Limit: call.LimitDescriptors, RetryAfter: time.Second,
}

// Serve implements call.Handler.
func (l Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	if c.FollowsUp() { // an answer or a cancellation helps a call to end, and so frees descriptors
		return l.Next.Serve(ctx, w, c)
	}
	holder := descriptors.Holder{Upstream: c.Upstream.Name, Caller: string(c.Client.Caller.Name), Purpose: purposeOf(c.Message)}
	if !l.Descriptors.Take(holder, 1) {
		return c.Explain(errOverShare)
	}
	defer l.Descriptors.Release(holder, 1)
	return l.Next.Serve(ctx, w, c)
}

// purposeOf returns the share that a message counts toward. The answers to a tool's
// questions have another share than its new calls, so that new calls cannot crowd them out.
func purposeOf(m wire.Message) string {
	switch {
	case m.Method == wire.Listen:
		return ""
	case m.Method == wire.CallTool && !m.Continues:
		return m.Name
	default:
		return string(m.Method)
	}
}
