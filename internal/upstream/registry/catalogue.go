package registry

import (
	"context"
	"strings"

	"example.com/breakwater/internal/upstream/catalogue"
)

// ApprovedCatalogue returns the catalogue without the tools that await approval.
// While the store is unavailable, it returns the last one that this instance loaded.
func (u *Upstream) ApprovedCatalogue(ctx context.Context) (*catalogue.Catalogue, error) {
	status := u.Tracker.Status()
	if status == nil {
		return new(catalogue.Catalogue), nil
	}
	listed, err := u.Catalogue.Get(ctx, status.Catalogue.Revision)
	switch {
	case listed == nil:
		return nil, err
	case u.PinTools:
		return u.Catalogue.Pinned(ctx, listed, status.Approved)
	default:
		return listed, nil
	}
}

// Lacks reports whether the upstream is known not to have a capability, such as "resources.subscribe".
func (u *Upstream) Lacks(ctx context.Context, capability string) bool {
	known, err := u.ApprovedCatalogue(ctx)
	return err == nil && known.Handshake != "" && !known.Offers(capability)
}

// UpstreamOf returns the upstream that a name such as "docs__search" begins with, whether or not that upstream exists.
func (r *Registry) UpstreamOf(qualified string) string {
	prefix, _, found := strings.Cut(qualified, catalogue.Separator)
	if !found {
		return ""
	}
	if r.Find(prefix) == nil { // it may be a shortened name
		limit := r.File().NameLimit()
		for _, u := range r.Snapshot().All {
			if catalogue.Prefix(u.Name, limit) == prefix {
				return u.Name
			}
		}
	}
	return prefix
}
