package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/roster"
	"example.com/breakwater/internal/session"
	"example.com/breakwater/internal/wire"
)

// Initialize parameters are stored with the session.
const maxInitializeParams = 64 << 10

// route is a request that has been checked, and matched with what serves it.
type route struct {
	Request
	gateway *Gateway
	target  *roster.Target
	access  caller.Access
	modern  bool
	// session is nil in the modern era, and for initialize.
	session *session.Session
}

// route checks a posted message against its headers, its upstream and its session.
func (g *Gateway) route(ctx context.Context, req Request, m wire.Message) (route, error) {
	r := route{Request: req, gateway: g, access: req.Caller.To(req.Upstream)}
	if !r.access.Permits(m) {
		return r, r.denied(m)
	}
	r.modern = r.version().Modern() || m.Version != "" && !m.Version.Legacy()
	opens := m.Method == wire.Initialize && m.Kind == wire.Request
	switch err := r.locate(ctx, !r.modern && !opens, m.Kind == wire.Request || m.Method == wire.CallTool); {
	case err != nil:
		return r, err
	case r.modern && r.Batched:
		return r, errNoBatches
	case r.modern:
		return r, r.checkModern(m)
	case opens:
		return r, r.checkInitialize(m)
	default:
		return r, r.checkSession(ctx)
	}
}

// routeSession is route for GET and DELETE, which only the legacy era has.
func (g *Gateway) routeSession(ctx context.Context, req Request) (route, error) {
	r := route{Request: req, gateway: g, access: req.Caller.To(req.Upstream)}
	if !r.access.Any() {
		return r, r.denied(wire.Message{})
	}
	switch err := r.locate(ctx, !r.version().Modern(), false); {
	case err != nil:
		return r, err
	case r.version().Modern():
		return r, &Refusal{http.StatusMethodNotAllowed, "this revision of the protocol has neither sessions nor GET streams; use POST"}
	case r.session == nil:
		return r, &Refusal{http.StatusMethodNotAllowed, "this is an MCP endpoint: POST to it, or name a session in the Mcp-Session-Id header"}
	default:
		return r, r.checkSession(ctx)
	}
}

// locate finds the upstream, and the session if the request is in one, and counts
// a call against its caller's rate. All of that shares one round trip.
func (r *route) locate(ctx context.Context, inSession, counts bool) (err error) {
	var throttled error
	id := session.ID(r.Header.Get(mcp.HeaderSessionID))
	r.target, err = r.gateway.roster.Locate(ctx, r.Upstream, func(t *roster.Target, reads roster.Reads) {
		if counts {
			counts = false // this may run twice
			r.gateway.limits.Spend(r.Caller, reads, r.gateway.now(), &throttled)
		}
		if inSession && id != "" {
			r.session = r.gateway.sessions.Find(session.Ref{ID: id, Caller: r.Caller.Name, Upstream: t.Name, Target: string(t.Key)}, t.SessionTTL, reads)
		}
	})
	return cmp.Or(err, throttled)
}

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

func (r route) checkInitialize(m wire.Message) error {
	if len(m.Params) > maxInitializeParams {
		return &Refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the initialize parameters are larger than %d KiB", maxInitializeParams>>10)}
	}
	if pinned := r.target.Protocol; pinned.Modern() {
		return r.wrongRevision(wire.Version(m.Param("protocolVersion")))
	}
	return nil
}

// checkModern holds the headers to the body, since proxies in front of the
// gateway decide on the former and the upstream acts on the latter.
func (r route) checkModern(m wire.Message) error {
	named, pinned := r.version(), r.target.Protocol
	switch {
	case pinned != "" && !pinned.Modern():
		// As a legacy server would, so that a client of both eras falls back.
		return invalid(fmt.Sprintf("upstream %q speaks revision %s; send initialize first", r.target.Name, pinned))
	case m.Version != "" && m.Version != named:
		return mismatch(fmt.Sprintf("the %s header is %.40q, but _meta names %.40q", mcp.HeaderProtocolVersion, named, m.Version))
	case pinned != "" && pinned != named:
		return r.wrongRevision(named)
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

func (r route) wrongRevision(requested wire.Version) error {
	message := fmt.Sprintf("upstream %q is served only with protocol revision %s", r.target.Name, r.target.Protocol)
	return wire.UnsupportedVersion(message, requested, r.target.Protocol)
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
