// Package aggregate is the layer that serves /mcp, where all upstreams appear as one server.
// It answers handshakes and listings by itself, and picks the upstream for any other request.
package aggregate

import (
	"context"
	"fmt"
	"net/http"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/fleet/changefeed"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/request/local"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
)

// handshake offers all that any upstream may, because upstreams come and go during a session.
const handshake = `{"capabilities":{"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"listChanged":true,"subscribe":true},` +
	`"completions":{},"logging":{}},"serverInfo":{"name":"breakwater","version":"1"}}`

// Layer serves /mcp.
type Layer struct {
	Next call.Handler
	// Subscribe serves subscriptions/listen.
	Subscribe call.Handler
	Toolset   listing.Toolset
	Registry  *registry.Registry
	Sessions  *upstreamsession.Manager
	Feed      *changefeed.Feed
	Monitor   *health.Monitor
	// RunsScheduler says that this instance checks each new upstream at once.
	RunsScheduler bool

	listings listing.Cache[listingKey, builtListing]
}

// Serve implements call.Handler.
func (l *Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	if err := local.Check(c); err != nil {
		return err
	}
	m := c.Message
	switch kind, name := listing.EntryOf(m); {
	case m.Kind == wire.Notification:
		l.handleNotification(ctx, c)
		return nil
	case m.Kind == wire.Response && (c.Upstream.Upstream == nil || c.Client.Era == call.Modern):
		return call.ErrUnexpectedAnswer
	case m.Kind == wire.Response:
		return l.Next.Serve(ctx, w, c)
	case kind == catalogue.Tools && name == statusTool:
		return l.reportStatus(ctx, w, c)
	case kind == catalogue.Resources:
		return l.sendByURI(ctx, w, c, name)
	case kind != "":
		return l.sendByName(ctx, w, c, kind, name)
	default:
		return l.answer(ctx, w, c)
	}
}

// handleNotification acts on a client's notification. Only a legacy client sends any that matter.
func (l *Layer) handleNotification(ctx context.Context, c call.Call) {
	if c.Client.Era == call.Modern {
		return
	}
	if request := c.Message.CancelledID(); request != "" {
		c.Client.Session.Cancel(ctx, request)
	} else if c.Message.Method == wire.RootsChanged {
		l.Sessions.Broadcast(ctx, c)
	}
}

// answer serves a request that is not about one upstream.
func (l *Layer) answer(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	method, modern := c.Message.Method, c.Client.Era == call.Modern
	switch kind := catalogue.KindListedBy(method); {
	case kind != "":
		return l.list(ctx, w, c, kind)
	case method == wire.Initialize, method == wire.Discover && modern:
		if err := l.checkRoute(ctx, c.Client); err != nil {
			return err
		}
		return local.Handshake(ctx, w, c, l.Sessions, catalogue.WithInstructions(handshake, l.instructions(ctx, c.Client)), upstream.Session{})
	case method == wire.Ping:
		return local.Result(w, c, "{}")
	case method == wire.SetLevel:
		return local.SetLevel(ctx, w, c, l.Sessions)
	case method == wire.Listen && c.Client.Platform.Function:
		return local.NoIdleStream(c)
	case method == wire.Listen && modern:
		return l.Subscribe.Serve(ctx, w, c)
	default:
		return local.Error(w, c, wire.CodeMethodNotFound, "/mcp has no method %.80q; an upstream's own extensions are at /mcp/NAME", method)
	}
}

// checkRoute refuses a mistyped name in ?upstreams=, which would otherwise leave the client without tools and without an error.
func (l *Layer) checkRoute(ctx context.Context, client call.Client) error {
	for _, name := range client.Route.Only {
		if !client.Caller.AccessTo(name).Any() {
			return &call.Refusal{Status: http.StatusForbidden, Message: fmt.Sprintf("this caller may not use upstream %.80q", name)}
		}
		if _, err := l.Registry.Locate(ctx, name, nil); err != nil {
			return err
		}
	}
	return nil
}
