package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream/registry"
)

// Initialize parameters are stored with the session.
const maxInitializeParams = 64 << 10

// route is a request that has been checked, and matched with what serves it.
type route struct {
	Request
	gateway *Gateway
	// target is nil on /mcp, until the message's upstream is known.
	target *registry.Upstream
	access caller.Access
	modern bool
	// session is nil in the modern era, and for initialize.
	session *session.Session

	// merged marks a route that has come by /mcp. Its session is a side of the client's own, which is parent.
	merged bool
	parent *session.Session
	// offer is set if session is a side for modern requests, and says what their clients can be asked.
	offer string
	// translated marks a route whose answers are rewritten for the other era, and so have to be held whole.
	translated bool
	// asking is set for a held call, whose questions are not in its session's notes.
	asking func(context.Context) (open bool, sinceAnswer time.Duration)
}

// route checks a posted message against its caller, its headers, its upstream and its session.
func (g *Gateway) route(ctx context.Context, req Request, m wire.Message) (route, error) {
	r := g.newRoute(req, m)
	if !r.access.Allows(m) {
		return r, r.denied(m)
	}
	if err := r.locate(ctx, m); err != nil {
		return r, err
	}
	return r, r.check(ctx, m)
}

func (g *Gateway) newRoute(req Request, m wire.Message) route {
	r := route{Request: req, gateway: g, merged: req.Upstream == "", access: req.Caller.AccessTo(req.Upstream)}
	r.modern = r.version().Modern() || m.Version != "" && !m.Version.Legacy()
	return r
}

func opens(m wire.Message) bool { return m.Method == wire.Initialize && m.Kind == wire.Request }

func (r route) check(ctx context.Context, m wire.Message) error {
	switch {
	case r.modern && r.Batched:
		return errNoBatches
	case r.modern:
		return r.checkModern(m)
	case !opens(m):
		return r.checkSession(ctx)
	case len(m.Params) > maxInitializeParams:
		return &Refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the initialize parameters are larger than %d KiB", maxInitializeParams>>10)}
	default:
		return nil
	}
}

// routeSession is route for GET and DELETE, which only the legacy era has.
func (g *Gateway) routeSession(ctx context.Context, req Request) (route, error) {
	r := g.newRoute(req, wire.Message{})
	if !r.merged && !r.access.Any() {
		return r, r.denied(wire.Message{})
	}
	switch err := r.locate(ctx, wire.Message{}); {
	case err != nil:
		return r, err
	case r.modern:
		return r, &Refusal{http.StatusMethodNotAllowed, "this revision of the protocol has neither sessions nor GET streams; use POST"}
	case r.session == nil:
		return r, &Refusal{http.StatusMethodNotAllowed, "this is an MCP endpoint: POST to it, or name a session in the Mcp-Session-Id header"}
	default:
		return r, r.checkSession(ctx)
	}
}

// locate finds the upstream if it is known, and the session if the request is in one, and counts
// a call against its caller's rate. All of that shares one round trip.
func (r *route) locate(ctx context.Context, m wire.Message) (err error) {
	var throttled error
	g, counts := r.gateway, m.Kind == wire.Request || m.Kind == wire.Notification && !m.Method.IsNotification()
	read := func(t *registry.Upstream, reads registry.Reads) {
		if counts {
			counts = false // this may run twice
			g.limits.Spend(r.Caller, reads, g.Now(), &throttled)
		}
		switch ref := (session.Ref{ID: r.sessionID(), Caller: r.Caller.Name, Upstream: session.All}); {
		case r.modern && t != nil && t.Version().Legacy():
			r.findSide(t, r.offerOf(m), reads)
		case r.modern, opens(m), ref.ID == "":
		case r.merged:
			r.session = g.Sessions.Find(ref, g.Registry.File().SessionTTL(), reads)
			if t != nil {
				r.findSide(t, string(ref.ID), reads)
			}
		default:
			ref.Upstream, ref.Endpoint = t.Name, string(t.Key)
			r.session = g.Sessions.Find(ref, t.SessionTTL, reads)
		}
	}
	if r.Upstream != "" {
		r.target, err = g.Registry.Locate(ctx, r.Upstream, read)
	}
	if r.merged && (r.Upstream == "" || is[registry.UnknownError](err)) {
		reads := g.Registry.Reads()
		read(nil, reads)
		reads.Send(ctx)
		return throttled
	}
	return cmp.Or(err, throttled)
}

func (r route) sessionID() session.ID { return session.ID(r.Header.Get(mcp.HeaderSessionID)) }

func (r route) checkSession(ctx context.Context) error {
	if r.session == nil {
		return invalid("the Mcp-Session-Id header is missing: send initialize first, or name revision " +
			string(wire.LatestModern) + " in the Mcp-Protocol-Version header and in _meta")
	}
	if err := r.session.Check(ctx); err != nil {
		return err
	}
	agreed := r.session.Record().Version
	if named := r.version(); named != "" && named != agreed && !named.Legacy() {
		return invalid(fmt.Sprintf("protocol revision %.40q is not supported; this session uses %s", named, agreed))
	}
	if r.Batched && agreed != wire.BatchVersion {
		return errNoBatches
	}
	return nil
}

var errNoBatches = invalid("batches exist only in revision " + string(wire.BatchVersion) + "; send each message by itself")

func (r route) version() wire.Version { return wire.Version(r.Header.Get(mcp.HeaderProtocolVersion)) }

// checkModern holds the headers to the body, since proxies in front of the
// gateway decide on the former and the upstream acts on the latter.
func (r route) checkModern(m wire.Message) error {
	named := r.version()
	switch {
	case m.Version != "" && m.Version != named:
		return mismatch(fmt.Sprintf("the %s header is %.40q, but _meta names %.40q", mcp.HeaderProtocolVersion, named, m.Version))
	case r.target != nil && r.target.Protocol.Modern() && r.target.Protocol != named:
		return wire.UnsupportedVersion(fmt.Sprintf("upstream %q is held to revision %s", r.target.Name, r.target.Protocol), named, r.target.Protocol)
	case len(r.Header[mcp.HeaderMethod]) > 1 || len(r.Header[mcp.HeaderName]) > 1 || len(r.Header[mcp.HeaderProtocolVersion]) > 1:
		return mismatch("an Mcp- header is repeated")
	case m.Kind != wire.Request && r.Header.Get(mcp.HeaderMethod) == "":
		return nil
	}
	name := func() (string, bool) { return m.Name, m.Name != "" }
	if err := mcp.ValidateStandardHeadersFunc(r.Header.Get, string(named), mcp.MCPMethod(m.Method), name); err != nil {
		return mismatch(fmt.Sprintf("%.500s", err))
	}
	return nil
}

func invalid(message string) error {
	return &wire.Error{Code: wire.CodeInvalidRequest, Message: message}
}

func mismatch(message string) error {
	return &wire.Error{Code: wire.CodeHeaderMismatch, Message: message}
}

// passedOn returns the client's headers that the upstream gets. In the legacy
// era nothing has checked the Mcp- headers, and the session sets its own.
func (r route) passedOn() http.Header {
	var passed http.Header
	for name, values := range r.Header {
		switch name {
		case "Traceparent", "Tracestate", "Baggage", "X-Request-Id", "Accept-Language", "User-Agent":
		case mcp.HeaderProtocolVersion, mcp.HeaderMethod, mcp.HeaderName:
			if !r.modern {
				continue
			}
		default:
			if !r.modern || !strings.HasPrefix(name, mcp.HeaderParamPrefix) {
				continue
			}
		}
		if passed == nil {
			passed = http.Header{}
		}
		passed[name] = values
	}
	return passed
}
