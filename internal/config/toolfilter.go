package config

import (
	"slices"

	"example.com/breakwater/internal/glob"
)

// IsZero reports whether the filter hides nothing because neither key is set.
func (f ToolFilter) IsZero() bool { return f.Include == nil && len(f.Exclude) == 0 }

// Equal reports whether two filters have the same globs.
func (f ToolFilter) Equal(other ToolFilter) bool {
	return (f.Include == nil) == (other.Include == nil) && slices.Equal(f.Include, other.Include) && slices.Equal(f.Exclude, other.Exclude)
}

// HiddenBy returns the config key that hides a tool, or "" if neither does. The globs are matched as
// a caller's are: include_tools exactly, like allow, and exclude_tools in any spelling, like deny.
func (f ToolFilter) HiddenBy(tool string) string {
	// A name that is not a JSON string is "" here, but an upstream may convert it to one.
	included := func(pattern string) bool { return tool != "" && glob.Match(pattern, tool) }
	excluded := func(pattern string) bool {
		return tool == "" || glob.Match(glob.Normalize(pattern), glob.Normalize(tool))
	}
	switch {
	case slices.ContainsFunc(f.Exclude, excluded):
		return "exclude_tools"
	case f.Include != nil && !slices.ContainsFunc(f.Include, included):
		return "include_tools"
	default:
		return ""
	}
}
