// Package toolset is the layer that decides which tools a caller sees, and under which names.
// Listings and calls both ask view.check, so a tool that is hidden from a listing cannot be called.
package toolset

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/detach"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
)

// Layer guards the calls that Next serves. It also implements listing.Toolset.
type Layer struct {
	Next     call.Handler
	Registry *registry.Registry
	Sessions *upstreamsession.Manager
	Detached *detach.Calls
}

// List implements listing.Toolset.
func (l *Layer) List(client call.Client, source listing.Source, kind catalogue.Kind) (visible []catalogue.Entry) {
	entries := source.Catalogue.Entries(kind)
	if client.Route.Aggregated() {
		entries = l.Qualified(source).Entries[kind]
	}
	if kind != catalogue.Tools {
		return entries
	}
	v := viewOf(client, source)
	for _, tool := range entries {
		if v.check(tool.Name) != nil {
			continue
		}
		if !client.Route.Aggregated() {
			tool.Raw = catalogue.WithSetting(tool.Raw, v.upstream.ToolSettings.Of(tool.Name))
		}
		visible = append(visible, tool)
	}
	return visible
}

// Shows reports whether List would return the tool with that name at the upstream.
func (*Layer) Shows(client call.Client, source listing.Source, tool string) bool {
	return viewOf(client, source).check(tool) == nil
}

// Qualified returns all entries of a source as /mcp has them.
func (l *Layer) Qualified(source listing.Source) *catalogue.Qualified {
	return source.Catalogue.Qualified(source.Upstream.Name, l.Registry.NameLimit(), source.Upstream.ToolSettings)
}

// Serve implements call.Handler.
func (l *Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	if c.Client.Route.Aggregated() {
		c = l.withOwnName(ctx, c)
	}
	if c.Report != nil {
		c.Report.Upstream, c.Report.Tool = c.Upstream.Name, c.Message.Name
	}
	if err := l.authorize(ctx, c); err != nil {
		return l.refuse(ctx, c, err)
	}
	return l.Next.Serve(ctx, l.Filter(ctx, w, c), c)
}

func (l *Layer) authorize(ctx context.Context, c call.Call) error {
	method := c.Message.Method
	// A lenient server would run another spelling of these methods, unchecked.
	misspelled := method != wire.ListTools && (method.Resembles(wire.CallTool) || method.Resembles(wire.ListTools))
	switch {
	case method == wire.CallTool:
		return l.authorizeTool(ctx, c)
	case !c.Access().Allows(c.Message):
		return errDenied
	case !caller.AccessIn(c.Client.Set, c.Upstream.Name).Allows(c.Message):
		return errOutsideSet
	case c.Upstream.PinTools && (misspelled || method == wire.ListTools):
		return cmp.Or(c.Upstream.Blocked(), error(errUnapproved))
	case misspelled && !c.Upstream.Tools.IsZero():
		return filteredBy(c.Upstream.Tools.HiddenBy("")) // the tool's name is not parsed for a misspelled method
	default:
		return nil
	}
}

func (l *Layer) authorizeTool(ctx context.Context, c call.Call) error {
	check := func() error {
		v, err := loadView(ctx, c)
		if refusal := v.check(c.Message.Name); err == nil || isByName(refusal) {
			return refusal
		}
		return err
	}
	err := check()
	if (errors.Is(err, errUnapproved) || errors.Is(err, errNotReadOnly)) && c.Upstream.Blocked() == nil {
		_, _ = l.Registry.Statuses(ctx, c.Upstream.Upstream) // the tool may have been approved or listed a moment ago
		err = check()
	}
	if err == nil || isByName(err) {
		return err
	}
	return cmp.Or(c.Upstream.Blocked(), err) // if the whole upstream is blocked, that is the more useful reason
}

// withOwnName returns a request about a tool or prompt on /mcp under the name that its upstream knows.
func (l *Layer) withOwnName(ctx context.Context, c call.Call) call.Call {
	kind, qualified := listing.EntryOf(c.Message)
	if kind != catalogue.Tools && kind != catalogue.Prompts {
		return c
	}
	name := l.ownName(ctx, c, kind, qualified)
	if c.Message.Method == wire.Complete {
		return c.With(c.Message.With("params.ref.name", wire.Quote(name)))
	}
	if c.Client.Era == call.Modern {
		encoded, _ := mcp.EncodeHeaderValue(name)
		c.Header = maps.Clone(c.Header)
		c.Header.Set(mcp.HeaderName, encoded)
	}
	return c.With(c.Message.WithName(name))
}

// ownName is the reverse of catalogue.Qualify. It also finds hidden tools, so that they are refused for the right reason.
func (l *Layer) ownName(ctx context.Context, c call.Call, kind catalogue.Kind, qualified string) string {
	source := listing.Source{Upstream: c.Upstream.Upstream}
	lookUp := func(load func(context.Context) (*catalogue.Catalogue, error)) string {
		loaded, err := load(ctx)
		if err != nil {
			return ""
		}
		source.Catalogue = loaded
		return l.Qualified(source).Names[kind][qualified]
	}
	if name := lookUp(c.Upstream.ApprovedCatalogue); name != "" {
		return name
	}
	_, _ = l.Registry.Statuses(ctx, c.Upstream.Upstream) // the client may have listed it on an instance that is ahead
	name := lookUp(c.Upstream.ListedCatalogue)
	mayBeSessionTool := name == "" && kind == catalogue.Tools && catalogue.MayBeChanged(qualified)
	if mayBeSessionTool && source.Catalogue != nil {
		name = l.Qualified(listing.InSession(ctx, l.Sessions, c, source)[0]).Names[kind][qualified]
	}
	_, unlisted, _ := strings.Cut(qualified, catalogue.Separator)
	if kind == catalogue.Tools {
		unlisted = c.Upstream.ToolSettings.OwnName(unlisted)
	}
	return cmp.Or(name, unlisted) // a name that the catalogue lacks may just be new
}
