// Package toolset is the layer that decides which tools a caller sees, and under which names.
// Listings and calls both ask view.check, so a tool that is hidden from a listing cannot be called.
package toolset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/reason"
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

var (
	errDenied     = errors.New("the caller's rules forbid the tool")
	errUnapproved = registry.BlockedError(reason.Unapproved)
)

// filteredBy is the config key that hides a tool from every caller.
type filteredBy string

func (key filteredBy) Error() string { return "the upstream's " + string(key) + " hides the tool" }

// explain returns what the client of a call is told.
func (key filteredBy) explain(c call.Call) error {
	m := c.Message
	message := fmt.Sprintf("The %s setting of upstream %q rules out %s", string(key), c.Upstream.Name, call.Subject(m))
	if m.Kind != wire.Request {
		return &call.Refusal{Status: http.StatusForbidden, Message: message + "."}
	}
	executed, outcome := call.ExecutedNo, "did not run"
	if m.Continues { // the filter has changed while the call was waiting for an answer
		executed, outcome = call.ExecutedUnknown, "could not go on, and may have run in part"
	}
	return &call.Failure{
		ID: m.ID, Upstream: c.Upstream.Name, Reason: reason.Denied, Executed: executed,
		Message: fmt.Sprintf("%s, so it %s. Trying again will not help; the gateway's operator can change that setting.", message, outcome),
	}
}

// view is one caller's view of one upstream's tools.
type view struct {
	access caller.Access
	filter config.ToolFilter
	// approved is nil unless the upstream's tools are pinned.
	approved *catalogue.Catalogue
}

// check returns why a tool is hidden, or nil if the caller may list and call it.
func (v view) check(tool string) error {
	switch key := v.filter.HiddenBy(tool); {
	case !v.access.AllowsTool(tool):
		return errDenied
	case key != "":
		return filteredBy(key)
	case v.approved != nil && v.approved.Find(catalogue.Tools, tool) == "":
		return errUnapproved
	default:
		return nil
	}
}

// hidesByName reports whether check can hide a tool in the upstream's own listing, which then has to be
// filtered. Approvals do not count, since a pinned upstream is always listed from its catalogue.
func (v view) hidesByName() bool { return !v.access.Unrestricted() || !v.filter.IsZero() }

func viewOf(client call.Client, source listing.Source) view {
	v := view{access: client.Caller.AccessTo(source.Upstream.Name), filter: source.Upstream.Tools}
	if source.Upstream.PinTools {
		v.approved = source.Catalogue
	}
	return v
}

// loadView is viewOf for a call. It needs the catalogue only if the upstream's tools are pinned.
func loadView(ctx context.Context, c call.Call) (_ view, err error) {
	source := listing.Source{Upstream: c.Upstream.Upstream}
	if c.Upstream.PinTools {
		source.Catalogue, err = c.Upstream.ApprovedCatalogue(ctx)
	}
	return viewOf(c.Client, source), err
}

// List implements listing.Toolset.
func (l *Layer) List(client call.Client, source listing.Source, kind catalogue.Kind) (visible []catalogue.Entry) {
	entries := source.Catalogue.Entries(kind)
	if client.Route.Aggregated() {
		entries = l.qualified(source).Entries[kind]
	}
	if kind != catalogue.Tools {
		return entries
	}
	v := viewOf(client, source)
	for _, tool := range entries {
		if v.check(tool.Name) == nil {
			visible = append(visible, tool)
		}
	}
	return visible
}

func (l *Layer) qualified(source listing.Source) *catalogue.Qualified {
	return source.Catalogue.Qualified(source.Upstream.Name, l.Registry.File().NameLimit())
}

// Serve implements call.Handler.
func (l *Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	if c.Client.Route.Aggregated() {
		c = l.withOwnName(ctx, c)
	}
	if c.Report != nil {
		c.Report.Upstream, c.Report.Tool = c.Upstream.Name, c.Message.Name
	}
	err := l.authorize(ctx, c)
	if err == nil {
		return l.Next.Serve(ctx, l.Filter(ctx, w, c), c)
	}
	if errors.Is(err, errDenied) {
		return call.Denied(c.Upstream.Name, c.Message)
	}
	if key, filtered := errors.AsType[filteredBy](err); filtered {
		err = key.explain(c)
	}
	return l.Detached.Refuse(ctx, c, err)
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
	case c.Upstream.PinTools && (misspelled || method == wire.ListTools):
		return cmp.Or(c.Upstream.Blocked(), error(errUnapproved))
	case misspelled && !c.Upstream.Tools.IsZero():
		return filteredBy(c.Upstream.Tools.HiddenBy("")) // its tool has not been read
	default:
		return nil
	}
}

func (l *Layer) authorizeTool(ctx context.Context, c call.Call) error {
	check := func() error {
		v, err := loadView(ctx, c)
		return cmp.Or(v.check(c.Message.Name), err)
	}
	err := check()
	if errors.Is(err, errUnapproved) && c.Upstream.Blocked() == nil {
		_, _ = l.Registry.Statuses(ctx, c.Upstream.Upstream) // an operator may have approved the tool a moment ago
		err = check()
	}
	if _, filtered := errors.AsType[filteredBy](err); err == nil || filtered || errors.Is(err, errDenied) {
		return err
	}
	return cmp.Or(c.Upstream.Blocked(), err) // that the whole upstream is blocked is the more useful reason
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
		return l.qualified(source).Names[kind][qualified]
	}
	if name := lookUp(c.Upstream.ApprovedCatalogue); name != "" {
		return name
	}
	_, _ = l.Registry.Statuses(ctx, c.Upstream.Upstream) // the client may have listed it on an instance that is ahead
	name := lookUp(c.Upstream.ListedCatalogue)
	mayBeSessionTool := name == "" && kind == catalogue.Tools && catalogue.MayBeChanged(qualified)
	if mayBeSessionTool && source.Catalogue != nil {
		name = l.qualified(listing.InSession(ctx, l.Sessions, c, source)[0]).Names[kind][qualified]
	}
	_, unlisted, _ := strings.Cut(qualified, catalogue.Separator)
	return cmp.Or(name, unlisted) // a name that the catalogue lacks may just be new
}
