package gateway

import (
	"context"
	"encoding/json"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
)

// toResource hands on a request about a URI, which is not qualified, since results and other resources refer to it.
func (r route) toResource(ctx context.Context, m wire.Message, uri string, reply Reply) error {
	r.gateway.News.CatchUp(ctx, false)
	shelves, err := r.shelves(ctx, catalogue.Resources)
	if err != nil {
		return err
	}
	owner, claim := claimant(shelves, uri)
	if claim < catalogue.FitsTemplate { // a guess must not send one upstream's URIs to another while that is set aside
		if shelves, err = r.shelvesOf(ctx, catalogue.Resources, setAside); err != nil {
			return err
		}
		if absent, better := claimant(shelves, uri); better > claim {
			owner = absent
		}
	}
	if owner == nil {
		data := json.RawMessage(wire.Object("uri", uri))
		return r.refuse(reply, m, &wire.Error{Code: wire.CodeResourceNotFound, Message: "no upstream is known to have this resource", Data: data})
	}
	if owner, err = r.gateway.Registry.Locate(ctx, owner.Name, nil); err != nil {
		return err
	}
	return r.handOn(ctx, owner, m, reply)
}

// claimant returns the upstream with the best claim to a URI. Between equals, a listed claim goes to the first, and a guess to none.
func claimant(shelves []shelf, uri string) (owner *registry.Upstream, best catalogue.Match) {
	for _, s := range shelves {
		switch claim := s.offered.Match(uri); {
		case claim > best:
			best, owner = claim, s.target
		case claim == best && claim < catalogue.FitsTemplate:
			owner = nil
		}
	}
	return owner, best
}
