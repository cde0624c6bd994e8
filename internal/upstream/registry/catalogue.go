package registry

import (
	"context"
	"strings"

	"example.com/breakwater/internal/upstream/catalogue"
)

// ListedCatalogue returns all that the upstream has listed.
// While the store is unavailable, it returns the last catalogue that this instance loaded.
func (u *Upstream) ListedCatalogue(ctx context.Context) (*catalogue.Catalogue, error) {
	status := u.Tracker.Status()
	if status == nil {
		return new(catalogue.Catalogue), nil
	}
	listed, err := u.Catalogue.Get(ctx, status.Catalogue.Revision)
	if listed == nil {
		return nil, err
	}
	return listed, nil
}

// ApprovedCatalogue is ListedCatalogue without the tools that the upstream's filters hide, and without what awaits approval.
func (u *Upstream) ApprovedCatalogue(ctx context.Context) (*catalogue.Catalogue, error) {
	listed, err := u.ListedCatalogue(ctx)
	if err != nil {
		return nil, err
	}
	offered := listed.Filtered(u.Tools)
	if status := u.Tracker.Status(); u.PinTools && status != nil {
		return u.Catalogue.Pinned(ctx, offered, status.Approved)
	}
	return offered, nil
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
		limit := r.NameLimit()
		for _, u := range r.Snapshot().All {
			if catalogue.Prefix(u.Name, limit) == prefix {
				return u.Name
			}
		}
	}
	return prefix
}
