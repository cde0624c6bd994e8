// Package resolve is the layer that completes a call's Client and finds its upstream. The upstream's
// status, the client's session, and the caller's rate limit, revocations and own credentials share one round trip to the store.
package resolve

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/local"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/toolsets"
)

// Layer resolves calls. Each of its methods returns the handler for one HTTP method.
type Layer struct {
	Registry *registry.Registry
	Sessions *upstreamsession.Manager
	// UpstreamOf returns the upstream that a message on /mcp names, or "".
	UpstreamOf func(context.Context, call.Call) string
	Now        func() time.Time

	limiter caller.Limiter
}

// Post resolves a posted message.
func (l *Layer) Post(next call.Handler) call.Handler {
	return call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		c, err := l.resolve(ctx, c)
		if c.Report != nil {
			c.Report.Session = c.Client.Session
		}
		if err == nil {
			err = checkMessage(ctx, c)
		}
		if err != nil {
			return err
		}
		if c.OpensSession() && c.Client.Platform.Buffered { // a question would reach the client only after the call had ended
			c.Message = c.Message.Without("params.capabilities.sampling", "params.capabilities.elicitation", "params.capabilities.roots")
		}
		return next.Serve(ctx, w, c)
	})
}

// Get resolves a GET, which either opens a session's notification stream or resumes the stream of one of its requests.
func (l *Layer) Get(stream, resume call.Handler) call.Handler {
	return call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		at := upstreamsession.PositionOf(c)
		request := at.Request
		if request == "" && c.Client.Platform.Function {
			return local.NoIdleStream(c)
		}
		c, err := l.resolveSession(ctx, c)
		switch {
		case err != nil:
			return err
		case at.Finished():
			return call.ErrFinished
		case request == "":
			return stream.Serve(ctx, w, c)
		default:
			return resume.Serve(ctx, w, c.With(wire.Message{Kind: wire.Request, ID: request}))
		}
	})
}

// Delete resolves a DELETE, and ends its session.
func (l *Layer) Delete() call.Handler {
	return call.HandlerFunc(func(ctx context.Context, _ call.ResponseWriter, c call.Call) error {
		c, err := l.resolveSession(ctx, c)
		if err != nil {
			return err
		}
		return l.Sessions.End(ctx, c)
	})
}

// resolveSession is resolve for GET and DELETE, which exist only in a legacy session.
func (l *Layer) resolveSession(ctx context.Context, c call.Call) (call.Call, error) {
	c, err := l.resolve(ctx, c)
	switch {
	case err != nil:
		return c, err
	case c.Client.Era == call.Modern:
		return c, &call.Refusal{Status: http.StatusMethodNotAllowed, Message: "this revision of the protocol has neither sessions nor GET streams; use POST"}
	case c.Client.Session == nil:
		return c, &call.Refusal{Status: http.StatusMethodNotAllowed, Message: "this is an MCP endpoint: POST to it, or name a session in the Mcp-Session-Id header"}
	default:
		return c, checkSession(ctx, c)
	}
}

func (l *Layer) resolve(ctx context.Context, c call.Call) (call.Call, error) {
	c, err := l.read(ctx, c)
	if c.Client.Caller.Revocation.Revoked() {
		return c, caller.ErrRevoked
	}
	if name := c.Client.Route.Set; name != "" && err == nil {
		var set toolsets.Set
		set, err = l.Registry.Sets.Locate(ctx, name)
		c.Client.Set = set.ToolSet
	}
	return c, err
}

// read finds the call's era, its upstream and its sessions, and counts it against the caller's rate limit, in one round trip.
func (l *Layer) read(ctx context.Context, c call.Call) (call.Call, error) {
	c.Client.Era = eraOf(c)
	name := c.Client.Route.Upstream
	if c.Client.Route.Aggregated() {
		name = l.UpstreamOf(ctx, c)
	}
	if name != "" && !mayUse(c, name) {
		return c, call.Denied(name, c.Message)
	}

	var throttled error
	unpaid := countsTowardRateLimit(c.Message)
	read := func(u *registry.Upstream, reads registry.Reads) {
		if unpaid { // Locate may call this twice
			unpaid = false
			l.limiter.Spend(c.Client.Caller, reads, l.Now(), &throttled)
		}
		l.Registry.RefreshRevocations(reads)
		if set := c.Client.Route.Set; set != "" && l.Registry.Sets.Find(set).Stored != "" {
			l.Registry.Sets.Refresh(reads)
		}
		c = l.findSessions(c.To(u), reads)
		if u != nil && c.Upstream.Credential.Account != nil {
			c.Upstream.Credential.Account.Prefetch(reads)
		}
	}
	if name != "" {
		_, err := l.Registry.Locate(ctx, name, read)
		// On /mcp, a name that is no upstream's only means that there is no such tool.
		if _, unknown := errors.AsType[registry.UnknownError](err); !unknown || !c.Client.Route.Aggregated() {
			return c, cmp.Or(err, throttled)
		}
	}
	reads := l.Registry.Reads()
	read(nil, reads)
	reads.Send(ctx)
	return c, throttled
}

func eraOf(c call.Call) call.Era {
	switch m := c.Message; {
	case m.Version != "" && !m.Version.Legacy():
		return call.Modern
	case headerVersion(c).Modern() && m.Method != wire.Initialize: // a client that falls back on initialize may leave the header set
		return call.Modern
	default:
		return call.Legacy
	}
}

// mayUse applies the caller's rules before the upstream is looked up, so that a refusal does not reveal whether
// the upstream exists. On /mcp the tool's own name is not known yet, and the toolset layer applies the rest.
func mayUse(c call.Call, upstream string) bool {
	access := c.Client.Caller.AccessTo(upstream)
	if c.Client.Route.Aggregated() || c.Message.Kind == 0 {
		return access.Any()
	}
	return access.Allows(c.Message)
}

// countsTowardRateLimit includes a request that is disguised as a notification, which some servers run.
func countsTowardRateLimit(m wire.Message) bool {
	return m.Kind == wire.Request || m.Kind == wire.Notification && !m.Method.IsNotification()
}

// findSessions adds to reads the client's session, and the upstream session that the call will need.
func (l *Layer) findSessions(c call.Call, reads registry.Reads) call.Call {
	if id := c.Header.Get(mcp.HeaderSessionID); id != "" && c.Client.Era == call.Legacy && !c.OpensSession() {
		c.Client.Session = l.Sessions.Find(c, session.ID(id), reads)
	}
	if c.Upstream.Upstream != nil {
		l.Sessions.Prefetch(c, reads)
	}
	return c
}
