package config

import (
	"slices"
	"strings"

	"example.com/breakwater/internal/glob"
)

// ToolFilter holds include_tools and exclude_tools, as globs in which * is any text and ? any character.
type ToolFilter struct {
	// Include is nil if every tool is included. If it is empty but not nil, no tool is.
	Include, Exclude []string
}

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
	excluded := func(pattern string) bool { return tool == "" || matchesNormalized(pattern, tool) }
	switch {
	case slices.ContainsFunc(f.Exclude, excluded):
		return "exclude_tools"
	case f.Include != nil && !slices.ContainsFunc(f.Include, included):
		return "include_tools"
	default:
		return ""
	}
}

// String describes the filter for an operator, or returns "" if it lets all tools through.
func (f ToolFilter) String() string {
	var parts []string
	switch {
	case len(f.Include) > 0:
		parts = append(parts, "only "+someOf(f.Include))
	case f.Include != nil:
		return "no tools"
	}
	if len(f.Exclude) > 0 {
		parts = append(parts, "without "+someOf(f.Exclude))
	}
	return strings.Join(parts, "; ")
}

// addTo puts the filter into a definition.
func (f ToolFilter) addTo(d Definition) {
	if f.Include != nil {
		d["include_tools"] = encode(f.Include)
	}
	if f.Exclude != nil {
		d["exclude_tools"] = encode(f.Exclude)
	}
}
