package toolset

import (
	"context"

	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/upstream/catalogue"
)

// Describe returns the tool that a call on /mcp names. It fails with listing.ErrNoSuchTool, or with the refusal that the call would get.
func (l *Layer) Describe(ctx context.Context, c call.Call) (listing.Tool, error) {
	tool := listing.Tool{Name: c.Message.Name}
	c = c.With(c.Message.WithName(l.ownName(ctx, c, catalogue.Tools, tool.Name)))
	u, own := c.Upstream, c.Message.Name
	if c.Report != nil {
		c.Report.Upstream, c.Report.Tool = u.Name, own
	}
	refusal := l.authorize(ctx, c)
	if isByName(refusal) {
		return tool, l.refuse(ctx, c, refusal)
	}
	known := l.toolsKnownTo(ctx, c)
	if known != nil && known.Find(catalogue.Tools, own) == "" {
		return tool, listing.ErrNoSuchTool
	}
	if refusal != nil {
		return tool, l.refuse(ctx, c, refusal)
	}
	if u.PinTools {
		known, _ = u.ApprovedCatalogue(ctx) // without it, the tool is not known to be read-only
	}
	if known != nil {
		tool.Definition = known.Find(catalogue.Tools, own)
	}
	tool.ReadOnly = known.ReadOnly(own, u.ToolSettings)
	return tool, nil
}

// toolsKnownTo returns the upstream's tools as a search would have shown them to the client, or nil if it has not been listed.
// It asks the client's own upstream session only if that may have another definition of the call's tool.
func (l *Layer) toolsKnownTo(ctx context.Context, c call.Call) *catalogue.Catalogue {
	u := c.Upstream
	listed, err := u.ListedCatalogue(ctx)
	if err != nil || listed.Revision == "" {
		return nil
	}
	if listed.Find(catalogue.Tools, c.Message.Name) != "" && !listing.HasChangedTools(c.Client, u.Name) {
		return listed
	}
	return listing.InSession(ctx, l.Sessions, c, listing.Source{Upstream: u.Upstream, Catalogue: listed})[0].Catalogue
}
