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
	listed, err := u.ListedCatalogue(ctx)
	mayBeUnlisted := err != nil || listed.Revision == "" || listing.HasChangedTools(c.Client, u.Name)
	if !isByName(refusal) && !mayBeUnlisted && listed.Find(catalogue.Tools, own) == "" {
		return tool, listing.ErrNoSuchTool
	}
	if refusal != nil {
		return tool, l.refuse(ctx, c, refusal)
	}
	approved, _ := u.ApprovedCatalogue(ctx) // without it, the tool is not known to be read-only
	if approved != nil {
		tool.Definition = approved.Find(catalogue.Tools, own)
	}
	tool.ReadOnly = approved.ReadOnly(own, u.ToolSettings)
	return tool, nil
}
