package registry

import (
	"cmp"
	"context"
	"strings"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream/catalogue"
)

// Offered returns the catalogue as clients may see it. Without the store, that is the last one that this instance had.
func (t *Target) Offered(ctx context.Context) (*catalogue.Catalogue, error) {
	status := t.Watch.Status()
	if status == nil {
		return new(catalogue.Catalogue), nil
	}
	listed, err := t.Catalogue.Get(ctx, status.Catalogue.Revision)
	switch {
	case listed == nil:
		return nil, err
	case t.PinTools:
		return t.Catalogue.Pinned(ctx, listed, status.Approved)
	default:
		return listed, nil
	}
}

// learnedEra is what a call has found out. It holds until the checks have listed the upstream anew.
type learnedEra struct {
	version  wire.Version
	revision string
}

// Speaks returns the newest revision that the upstream is known to speak, or "".
func (t *Target) Speaks() wire.Version {
	var listed catalogue.Summary
	if status := t.Watch.Status(); status != nil {
		listed = status.Catalogue
	}
	if learned := t.era.Load(); learned != nil && learned.revision == listed.Revision {
		return cmp.Or(t.Protocol, learned.version)
	}
	return cmp.Or(t.Protocol, listed.Server.Protocol)
}

// LearnEra corrects what Speaks returns.
func (t *Target) LearnEra(version wire.Version) {
	status, _ := t.Status()
	t.era.Store(&learnedEra{version, status.Catalogue.Revision})
}

// Owner returns the name of the upstream that a qualified name begins with, whether or not there is one.
func (r *Roster) Owner(qualified string, limit int) string {
	prefix, _, found := strings.Cut(qualified, catalogue.Separator)
	if !found {
		return ""
	}
	if r.Find(prefix) == nil {
		for _, t := range r.Lineup().All {
			if catalogue.Prefix(t.Name, limit) == prefix {
				return t.Name
			}
		}
	}
	return prefix
}
