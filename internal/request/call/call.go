// Package call is the contract between the layers of the request path: a Call
// goes down a chain of Handlers, and messages come back up through a ResponseWriter.
// docs/architecture.md has the chain.
package call

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/backoff"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// Handler serves a call. It writes what the client is to get to w, or returns an error
// whose type says what the client is told. For a message that is not a request, nil means accepted.
type Handler interface {
	Serve(ctx context.Context, w ResponseWriter, c Call) error
}

// HandlerFunc makes a function a Handler.
type HandlerFunc func(ctx context.Context, w ResponseWriter, c Call) error

// Serve implements Handler.
func (f HandlerFunc) Serve(ctx context.Context, w ResponseWriter, c Call) error { return f(ctx, w, c) }

// ByRoute sends calls on /mcp to aggregate, and calls on /mcp/{name} to passthrough.
func ByRoute(aggregate, passthrough Handler) Handler {
	return HandlerFunc(func(ctx context.Context, w ResponseWriter, c Call) error {
		if c.Client.Route.Aggregated() {
			return aggregate.Serve(ctx, w, c)
		}
		return passthrough.Serve(ctx, w, c)
	})
}

// Gateway is the start of the chain for each HTTP method of an MCP route.
type Gateway struct {
	Post, Get, Delete Handler
	// Unread takes the place of Post for a message that was not read, because Memory was used up.
	Unread Handler
	// Preview answers a listing or a search on /mcp. It skips the resolve layer, so the call's Client must be filled in. It is not logged or limited.
	Preview Handler
	Drain   *platform.Drain
	Memory  *memory.Budget
}

// Call is one message from a client. It is passed by value, so a layer that needs
// something different passes on a new Call, and its own stays as it was.
type Call struct {
	// Message is zero for DELETE and for a GET stream.
	Message wire.Message
	// Header goes with Message. Clone it before changing it.
	Header   http.Header
	Client   Client
	Upstream Upstream
	// Report is nil unless the client's message is a request.
	Report *Report
	// Kept is nil unless the call goes on when its client has gone.
	Kept *Kept
}

// Kept ties a call that may outlive its client to the request that started it. Such a
// call has an id of the gateway's own, so that the client's cancellation does not reach it.
type Kept struct {
	// Request ends when the client has left or has cancelled.
	Request context.Context
	// ID is the id that the client gave the request.
	ID wire.ID
}

// Era is one of the two families of protocol versions.
type Era uint8

// The legacy era begins with initialize and has sessions. In the modern era each request stands alone.
const (
	Legacy Era = iota
	Modern
)

// Client is who sent a call. The resolve layer completes it, and no later layer changes it.
type Client struct {
	Caller   *caller.Caller
	Route    Route
	Platform platform.Platform
	// Batched marks a member of a JSON-RPC batch.
	Batched bool
	Era     Era
	// Session is nil in the modern era, and for initialize.
	Session *session.Session
	// Set is the tool set that Route names, or nil.
	Set *config.ToolSet
}

// MayUse reports whether the client's route, its tool set and its caller's rules all allow at least a part of an upstream.
func (c Client) MayUse(upstream string) bool {
	return c.Route.Includes(upstream) && c.Caller.AccessTo(upstream).Any() && caller.AccessIn(c.Set, upstream).Any()
}

// BeyondTools reports whether the client may use an upstream's prompts and resources.
func (c Client) BeyondTools(upstream string) bool {
	return c.Caller.AccessTo(upstream).BeyondTools() && caller.AccessIn(c.Set, upstream).BeyondTools()
}

// Searches reports whether the client finds tools by searching, and not in a listing.
func (c Client) Searches() bool { return c.Route.Search || c.Set != nil && c.Set.Search }

// Route is the URL that a client used.
type Route struct {
	// Upstream is the name in /mcp/{name}, or "" for /mcp and its sets.
	Upstream string
	// Set is the name in /mcp/sets/{name}, or "". Search is set for ?search.
	Set    string
	Search bool
	// Only is the list in /mcp?upstreams=, or nil.
	Only []string
	// Base is the gateway's address as the client's user can open it, or "" if that is not known.
	Base string
}

// Aggregated reports whether the route is /mcp, or one of its sets.
func (r Route) Aggregated() bool { return r.Upstream == "" }

// Includes reports whether /mcp serves the upstream under this URL.
func (r Route) Includes(upstream string) bool {
	return r.Only == nil || slices.Contains(r.Only, upstream)
}

// Upstream is where a call goes.
type Upstream struct {
	// Upstream is nil on /mcp until one has been picked.
	*registry.Upstream
	// Credential is what the caller's requests carry to the upstream.
	Credential *registry.Credential
	// Era is the era in which the message is sent. The translate layer sets it, and Session.
	Era Era
	// Session holds the upstream session to use, or is nil for none. It is the client's own
	// on /mcp/{name}, and otherwise one that package upstreamsession derives.
	Session *session.Session
	// Endpoint is the address to use. The dispatch layer sets it.
	Endpoint *registry.Endpoint
	// FirstTried is when the call first waited, or was turned away by an endpoint. It is zero if neither has happened.
	FirstTried time.Time
}

// ClientFor returns the client with the caller's credential, for the endpoint that Pool.EndpointFor names.
func (u Upstream) ClientFor(s upstream.Session) upstream.Client {
	return u.Pool.EndpointFor(s).Client(u.Credential)
}

// Client returns the client for a request outside any session.
func (u Upstream) Client() upstream.Client { return u.ClientFor(upstream.Session{}) }

// To returns the call with another upstream, which may be nil, and with the caller's credential for it.
func (c Call) To(u *registry.Upstream) Call {
	c.Upstream = Upstream{Upstream: u}
	if u != nil {
		c.Upstream.Credential = u.Credentials.For(c.Client.Caller)
	}
	return c
}

// Reconfigured returns the call with a newer version of its upstream. The upstream session and the era stay the same.
func (c Call) Reconfigured(u *registry.Upstream) Call {
	c.Upstream.Upstream, c.Upstream.Credential = u, u.Credentials.For(c.Client.Caller)
	return c
}

// With returns the call with another message.
func (c Call) With(m wire.Message) Call {
	c.Message = m
	return c
}

// Access returns what the caller may use of the call's upstream.
func (c Call) Access() caller.Access { return c.Client.Caller.AccessTo(c.Upstream.Name) }

// CallTimeout returns the longest silence that the upstream is allowed for the message. Zero is no limit.
func (c Call) CallTimeout() time.Duration {
	switch {
	case c.Message.Method == wire.CallTool:
		return c.Upstream.CallTimeoutOf(c.Message.Name)
	case c.Resumes():
		return c.Upstream.LongestCallTimeout()
	default:
		return c.Upstream.CallTimeout
	}
}

// KeepResult returns how long the answer of a tool call is kept if its client has gone.
func (c Call) KeepResult() time.Duration { return c.Upstream.KeepResultOf(c.Message.Name) }

// BackoffID names the calls that back off together with this one if they keep failing.
func (c Call) BackoffID() state.BackoffID {
	return backoff.IDOf(string(c.Client.Caller.Name), string(c.Message.Method), c.Message.Name)
}

// OpensSession reports whether the message is a legacy client's initialize.
func (c Call) OpensSession() bool {
	return c.Client.Era == Legacy && c.Message.Method == wire.Initialize && c.Message.Kind == wire.Request
}

// Resumes reports whether the call stands for a GET that resumes an earlier request. Only that request's id is known.
func (c Call) Resumes() bool { return c.Message.Kind == wire.Request && c.Message.Method == "" }

// FollowsUp reports whether the message belongs to a call that is already under way.
func (c Call) FollowsUp() bool {
	return c.Message.Kind == wire.Response || c.Message.Method == wire.Cancelled
}

// ClientResumes reports whether it is up to the client to resume the call if the upstream's stream is cut.
func (c Call) ClientResumes() bool { return c.Client.Era == Legacy && c.Kept == nil }

// ForwardedHeader returns the client's headers that the upstream gets.
func (c Call) ForwardedHeader() (forwarded http.Header) {
	for name, values := range c.Header {
		// In the legacy era nothing has checked the Mcp- headers, and the upstream session sets its own.
		if !slices.Contains(commonHeaders, name) && (c.Upstream.Era == Legacy || !isModernHeader(name)) {
			continue
		}
		if forwarded == nil {
			forwarded = http.Header{}
		}
		forwarded[name] = values
	}
	return forwarded
}

var commonHeaders = []string{"Traceparent", "Tracestate", "Baggage", "X-Request-Id", "Accept-Language", "User-Agent"}

func isModernHeader(name string) bool {
	return name == mcp.HeaderProtocolVersion || name == mcp.HeaderMethod || name == mcp.HeaderName || strings.HasPrefix(name, mcp.HeaderParamPrefix)
}

const (
	// MaxDuration bounds any call, however active it is.
	MaxDuration = 30 * time.Minute
	// RecheckEvery is how often a quiet stream looks for changes made on other instances.
	RecheckEvery = 5 * time.Second
)

// Recheck returns why a long-lived stream may no longer be served, or nil. The caller's
// credential may have expired or been revoked, or an operator may have disabled the upstream.
func (c Call) Recheck(ctx context.Context, upstreams *registry.Registry) error {
	c.Client.Caller.Revocation.Sync(ctx)
	if !c.Client.Caller.Current(upstreams.Now()) {
		return ErrCallerOutdated
	}
	if c.Upstream.Upstream == nil {
		return nil
	}
	current, err := upstreams.Locate(ctx, c.Upstream.Name, nil)
	if err != nil {
		return registry.BlockedError(reason.Disabled) // the upstream has been removed
	}
	if account := c.Upstream.Credential.Account; account != nil && current.Blocked() == nil {
		return account.Check(ctx)
	}
	return current.Blocked()
}
