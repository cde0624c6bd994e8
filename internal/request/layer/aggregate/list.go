package aggregate

import (
	"context"
	"slices"

	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/protocol/mend"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/request/local"
	"example.com/breakwater/internal/upstream/catalogue"
)

// listingKey is all that a listing depends on, apart from the catalogues.
type listingKey struct {
	view      listing.View
	era       call.Era
	kind      catalogue.Kind
	nameLimit int
}

// builtListing is the text of a listing's entries, with the catalogues that it was built from.
type builtListing struct {
	sources []listing.Source
	joined  string
}

// list answers from the catalogues. Only a first contact and the tools of the client's own sessions can delay it, and briefly.
func (l *Layer) list(ctx context.Context, w call.ResponseWriter, c call.Call, kind catalogue.Kind) error {
	l.Feed.Reload(ctx) // the client may just have been told of a change by another instance
	l.AwaitFirstContacts(ctx, c.Client)
	shared, err := listing.Sources(ctx, l.Registry, c.Client, kind)
	if err != nil {
		return err
	}
	sources := shared
	if kind == catalogue.Tools {
		sources = listing.InSession(ctx, l.Sessions, c, shared...)
	}
	build := func() (builtListing, int, error) {
		joined, err := l.build(ctx, c, kind, sources)
		return builtListing{sources, joined}, len(joined), err
	}
	var built builtListing
	if slices.Equal(sources, shared) {
		key := listingKey{listing.ViewOf(c.Client), c.Client.Era, kind, l.Registry.NameLimit()}
		built, err = l.listings.Get(key, func(b builtListing) bool { return slices.Equal(b.sources, sources) }, build)
	} else {
		built, _, err = build()
	}
	if err != nil {
		return call.NoMemory(c)
	}
	return local.ListJoined(w, c, kind, built.joined)
}

// build joins the entries that the client sees. The request keeps the memory for them until it has been answered.
func (l *Layer) build(ctx context.Context, c call.Call, kind catalogue.Kind, sources []listing.Source) (string, error) {
	var entries []catalogue.Entry
	if kind == catalogue.Tools {
		entries = append(entries, catalogue.Entry{Name: statusTool, Raw: statusDefinition})
	}
	for _, source := range sources {
		entries = append(entries, l.Toolset.List(c.Client, source, kind)...)
	}
	if kind == catalogue.Resources || kind == catalogue.Templates {
		entries = withoutRepeats(entries) // URIs are not prefixed, so two upstreams may list the same one
	}
	ids, size := mend.SchemaIDs{}, 0
	for i := range entries {
		if kind == catalogue.Tools {
			entries[i].Raw = ids.Merge(entries[i].Raw)
		}
		size += len(entries[i].Raw)
	}
	if err := memory.Of(ctx).Take(ctx, memory.CostOfOneCopy(size)); err != nil {
		return "", err
	}
	return local.Join(c.Client.Era, kind, entries), nil
}

func withoutRepeats(entries []catalogue.Entry) []catalogue.Entry {
	seen := map[string]bool{}
	return slices.DeleteFunc(entries, func(e catalogue.Entry) bool {
		repeated := seen[e.Name]
		seen[e.Name] = true
		return repeated
	})
}
