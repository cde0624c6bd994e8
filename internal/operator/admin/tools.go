package admin

import (
	"context"
	"encoding/json"

	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
)

// Offer is what an upstream offers, for an operator to review. Only Get and refresh-tools fill it in.
type Offer struct {
	// Catalogue holds each listing as the upstream wrote it, without the tools that its filters hide. HiddenTools counts those.
	Catalogue    map[catalogue.Kind]json.RawMessage `json:"catalogue,omitempty"`
	HiddenTools  int                                `json:"hidden_tools,omitempty"`
	Instructions string                             `json:"instructions,omitempty"`
	// Flaws lists the entries that /mcp mends or leaves out.
	Flaws []catalogue.Flaw `json:"flaws,omitempty"`
	// Digest identifies the tools in Catalogue and the instructions. Pending lists the changes that await approval.
	Digest  string             `json:"digest,omitempty"`
	Pending []catalogue.Change `json:"pending,omitempty"`
}

func offerOf(ctx context.Context, up *registry.Upstream) (Offer, error) {
	status, _ := up.Status()
	listed, err := up.Catalogue.Get(ctx, status.Catalogue.Revision)
	if err != nil {
		return Offer{}, err
	}
	offered := listed.Filtered(up.Tools)
	offer := Offer{
		Catalogue: map[catalogue.Kind]json.RawMessage{}, HiddenTools: listed.Counts[catalogue.Tools] - offered.Counts[catalogue.Tools],
		Instructions: offered.Instructions(), Flaws: offered.AllFlaws(), Digest: offered.Approval().Digest,
	}
	for _, kind := range catalogue.Kinds() {
		offer.Catalogue[kind] = offered.List(kind)
	}
	if up.PinTools {
		approved, err := up.Catalogue.Pinned(ctx, offered, status.Approved)
		if err != nil {
			return Offer{}, err
		}
		offer.Pending = approved.Pending
	}
	return offer, nil
}
