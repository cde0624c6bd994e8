package toolset

import (
	"cmp"
	"context"
	"errors"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
)

var (
	errDenied      = errors.New("the caller's rules forbid the tool")
	errOutsideSet  = errors.New("the tool is not in the client's set")
	errNotReadOnly = errors.New("the client may use only read-only tools")
	errUnapproved  = registry.BlockedError(reason.Unapproved)
)

// filteredBy is the config key that hides a tool from every caller.
type filteredBy string

func (key filteredBy) Error() string { return "the upstream's " + string(key) + " hides the tool" }

// isByName reports whether a refusal depends only on the tool's name, and so reveals nothing about the catalogue.
func isByName(err error) bool {
	_, filtered := errors.AsType[filteredBy](err)
	return filtered || errors.Is(err, errDenied) || errors.Is(err, errOutsideSet)
}

// view is one client's view of one upstream's tools.
type view struct {
	// rules are the caller's, and set is what the client's tool set has. Both have to allow a tool.
	rules, set caller.Access
	upstream   *config.Upstream
	// approved is what the checks have listed. It may be nil unless needsCatalogue.
	approved *catalogue.Catalogue
}

// check returns why a tool is hidden, or nil if the client may list and call it.
func (v view) check(tool string) error {
	needsMark := v.rules.NeedsReadOnly(tool) || v.set.NeedsReadOnly(tool)
	key := v.upstream.Tools.HiddenBy(tool)
	switch {
	case !v.rules.AllowsTool(tool):
		return errDenied
	case !v.set.AllowsTool(tool):
		return errOutsideSet
	case key != "":
		return filteredBy(key)
	case v.upstream.PinTools && (v.approved == nil || v.approved.Find(catalogue.Tools, tool) == ""):
		return errUnapproved
	case needsMark && !v.approved.ReadOnly(tool, v.upstream.ToolSettings):
		return errNotReadOnly
	default:
		return nil
	}
}

func (v view) needsCatalogue() bool {
	return v.upstream.PinTools || v.rules.HasReadOnly() || v.set.HasReadOnly()
}

// changesListing reports whether the upstream's own listing has to be rewritten. Approvals
// do not count, since a pinned upstream is always listed from its catalogue.
func (v view) changesListing() bool {
	return !v.rules.Unrestricted() || !v.set.Unrestricted() || !v.upstream.Tools.IsZero() || v.upstream.ToolSettings != nil
}

func viewOf(client call.Client, source listing.Source) view {
	u := &source.Upstream.Upstream
	return view{client.Caller.AccessTo(u.Name), caller.AccessIn(client.Set, u.Name), u, cmp.Or(source.Shared, source.Catalogue)}
}

// loadView is viewOf for a call. It loads the catalogue only if that is needed.
func loadView(ctx context.Context, c call.Call) (v view, err error) {
	v = viewOf(c.Client, listing.Source{Upstream: c.Upstream.Upstream})
	if v.needsCatalogue() {
		v.approved, err = c.Upstream.ApprovedCatalogue(ctx)
	}
	return v, err
}
