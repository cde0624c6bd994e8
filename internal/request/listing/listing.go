// Package listing finds the catalogues behind what a client lists, and the upstream that a listed name or URI belongs to.
package listing

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// Source is one upstream with its approved catalogue.
type Source struct {
	Upstream  *registry.Upstream
	Catalogue *catalogue.Catalogue
	// Shared is nil unless Catalogue has the tools of the client's own session. It is then the catalogue that the checks have listed.
	Shared *catalogue.Catalogue
}

// StatusTool is the gateway's own tool on /mcp, which tells a model how each upstream is.
const StatusTool = "upstream_servers"

// Tool is a tool that a client may call.
type Tool struct {
	// Name is the one that the client has used. Definition is the upstream's own, or "" if no catalogue has it yet.
	Name, Definition string
	ReadOnly         bool
}

// ErrNoSuchTool says that an upstream's catalogue has no tool of a name.
var ErrNoSuchTool = errors.New("there is no such tool")

// Toolset decides which entries of a catalogue a client sees, and under which names. The toolset layer implements it.
type Toolset interface {
	// List returns the entries of one kind as the client is to see them.
	List(client call.Client, source Source, kind catalogue.Kind) []catalogue.Entry
	// Filter returns a writer that takes the hidden tools out of any listing from c's upstream.
	Filter(ctx context.Context, w call.ResponseWriter, c call.Call) call.ResponseWriter
}

// Upstreams returns the upstreams on a client's route that its caller may use, sorted by name.
func Upstreams(all *registry.Registry, client call.Client) (visible []*registry.Upstream) {
	if !client.Route.Aggregated() {
		if u := all.Find(client.Route.Upstream); u != nil {
			return []*registry.Upstream{u}
		}
		return nil
	}
	for _, u := range all.Snapshot().All {
		couldHaveAccount := !u.PerCaller() || !client.Caller.IsAnonymous()
		if client.MayUse(u.Name) && couldHaveAccount {
			visible = append(visible, u)
		}
	}
	return visible
}

// Names returns the names of the upstreams that Sources would return. Only an operator changes them, and no outage does.
func Names(all *registry.Registry, client call.Client) (names []string) {
	for _, u := range Upstreams(all, client) {
		if status, _ := u.Status(); isListed(status.Admin.State) {
			names = append(names, u.Name)
		}
	}
	return names
}

// Sources returns the catalogues that make up one of a client's listings. An upstream that
// is down stays in the listing, unless an operator has disabled or quarantined it.
func Sources(ctx context.Context, all *registry.Registry, client call.Client, kind catalogue.Kind) ([]Source, error) {
	return load(ctx, all, client, kind, isListed)
}

// Unlisted returns the catalogues that Sources leaves out because of an operator's decision.
func Unlisted(ctx context.Context, all *registry.Registry, client call.Client, kind catalogue.Kind) ([]Source, error) {
	return load(ctx, all, client, kind, func(admin state.AdminState) bool { return !isListed(admin) })
}

func isListed(admin state.AdminState) bool { return admin.Serves() || admin == state.AutoDisabled }

func load(ctx context.Context, all *registry.Registry, client call.Client, kind catalogue.Kind, wanted func(state.AdminState) bool) ([]Source, error) {
	var sources []Source
	for _, u := range Upstreams(all, client) {
		status, known := u.Status()
		if !known {
			return nil, fleet.ErrStoreUnavailable
		}
		if wanted(status.Admin.State) && (kind == catalogue.Tools || client.BeyondTools(u.Name)) {
			sources = append(sources, Source{Upstream: u})
		}
	}
	// An instance that has just started has to load every catalogue. Later they are
	// all cached, and a goroutine for each would cost more than it saves.
	const goroutines = 64
	var loading errgroup.Group
	for chunk := range slices.Chunk(sources, max(len(sources)/goroutines, 4)) {
		loading.Go(func() (err error) {
			for i := 0; i < len(chunk) && err == nil; i++ {
				chunk[i].Catalogue, err = chunk[i].Upstream.ApprovedCatalogue(ctx)
			}
			return err
		})
	}
	return sources, loading.Wait()
}

// Owner returns the source that matches a URI best. If two list the URI or have a
// template for it, the first wins. If two are equally good guesses, the source is zero.
func Owner(sources []Source, uri string) (owner Source, best catalogue.Match) {
	for _, s := range sources {
		switch match := s.Catalogue.Match(uri); {
		case match > best:
			best, owner = match, s
		case match == best && match < catalogue.FitsTemplate:
			owner = Source{}
		}
	}
	return owner, best
}

// EntryOf returns the tool, prompt or resource that a request is about. The kind is "" if it is about none.
func EntryOf(m wire.Message) (kind catalogue.Kind, name string) {
	switch m.Method {
	case wire.CallTool:
		return catalogue.Tools, m.Name
	case wire.GetPrompt:
		return catalogue.Prompts, m.Name
	case wire.ReadResource, wire.Subscribe, wire.Unsubscribe:
		return catalogue.Resources, m.Name
	case wire.Complete:
		if m.Param("ref.type") == "ref/resource" {
			return catalogue.Resources, m.Param("ref.uri")
		}
		return catalogue.Prompts, m.Param("ref.name")
	default:
		return "", ""
	}
}

// InterceptChange asks for a new catalogue if m is an upstream's list_changed. It returns true if m must not be
// relayed, because c's client lists from the catalogue. That client is notified after the catalogue has been refreshed.
// A client whose session may have tools of its own is notified at once, and from then on lists them in that session.
func InterceptChange(ctx context.Context, c call.Call, m wire.Message) bool {
	list := m.Method.ListChanged()
	if list == "" {
		return false
	}
	c.Upstream.Tracker.ListChanged(ctx)
	if list != string(catalogue.Tools) {
		return c.Client.Route.Aggregated()
	}
	if noteSessionTools(ctx, c) {
		return c.Client.Searches() // a client that searches has the same listing as before
	}
	return c.Client.Route.Aggregated() || c.Upstream.PinTools
}
