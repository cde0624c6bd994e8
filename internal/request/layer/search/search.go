// Package search is the layer that stands in for a long listing. A client that searches is shown three tools: one finds
// the others, and two call them. A call through those two goes on as the call that it holds, and no later layer can tell.
//
// A model's mistakes are answered with tool errors, which clients show to their model. Many would keep a JSON-RPC error from it.
package search

import (
	"context"

	"example.com/breakwater/internal/fleet/changefeed"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/request/local"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
)

// Toolset decides which tools a client has. The toolset layer implements it.
type Toolset interface {
	// Qualified returns all entries as /mcp has them, and Shows whether the client may use the tool with that name at the upstream.
	Qualified(source listing.Source) *catalogue.Qualified
	Shows(client call.Client, source listing.Source, tool string) bool
	// Describe returns the tool that a call on /mcp names. It fails with listing.ErrNoSuchTool, or with the refusal that the call would get.
	Describe(ctx context.Context, c call.Call) (listing.Tool, error)
}

// Layer serves the three tools, and leaves all else to Next.
type Layer struct {
	Next     call.Handler
	Toolset  Toolset
	Registry *registry.Registry
	Sessions *upstreamsession.Manager
	Feed     *changefeed.Feed
	// AwaitFirstContacts waits briefly for upstreams that have yet to be listed.
	AwaitFirstContacts func(context.Context, call.Client)
}

// Serve implements call.Handler.
func (l *Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	m := c.Message
	var serve call.HandlerFunc
	applies := m.Kind == wire.Request && c.Client.Searches()
	switch {
	case !applies && isWrapped(m):
		return l.Next.Serve(ctx, w, c.To(nil)) // UpstreamOf has found the inner call's upstream, which has no such tool
	case !applies:
		return l.Next.Serve(ctx, w, c)
	case m.Method == wire.ListTools:
		serve = l.list
	case m.Method == wire.CallTool && m.Name == FindTools:
		serve = l.find
	case isWrapped(m):
		serve = l.unwrap
	case m.Method == wire.CallTool && c.Upstream.Upstream == nil && m.Name != listing.StatusTool:
		serve = func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
			return l.refuseUnknown(ctx, w, c, c)
		}
	default:
		return l.Next.Serve(ctx, w, c)
	}
	if err := local.Check(c); err != nil {
		return err
	}
	return serve(ctx, w, c)
}

// list answers with the three tools. It needs no catalogue, and so builds no index.
func (l *Layer) list(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	l.Feed.Reload(ctx) // the client may just have been told of a change by another instance
	return local.List(w, c, catalogue.Tools, definitions(listing.Names(l.Registry, c.Client)))
}
