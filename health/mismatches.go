package health

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/toolsets"
)

// mismatches are the settings that do not fit an upstream's catalogue, such as one for a tool that does not exist. Each is a phrase for the verdict.
type mismatches struct {
	// settings are from tool_settings.
	settings []string
	// patterns are from filters and tool sets. They may be meant for tools that the upstream does not have yet, so they are only mentioned.
	patterns []string
}

// setPattern is one glob of a tool set.
type setPattern struct{ set, tool string }

// patternsByUpstream returns the sets' globs for tools, by the upstream that they name.
func patternsByUpstream(sets []toolsets.Set) map[string][]setPattern {
	patterns := map[string][]setPattern{}
	for _, set := range sets {
		for _, p := range set.Tools {
			if p.Tool != "*" {
				patterns[p.Upstream] = append(patterns[p.Upstream], setPattern{set.Name, p.Tool})
			}
		}
	}
	return patterns
}

// findMismatches compares an upstream's settings with its catalogue. It loads the catalogue only if a setting names tools.
func findMismatches(ctx context.Context, u *registry.Upstream, patterns []setPattern, nameLimit int) (s mismatches) {
	if u.ToolSettings == nil && patterns == nil && u.Tools.IsZero() {
		return s
	}
	listed, err := u.ListedCatalogue(ctx)
	if err != nil || listed.Revision == "" {
		return s
	}
	for _, tool := range u.ToolSettings.Tools() {
		if listed.Find(catalogue.Tools, tool) == "" {
			s.settings = append(s.settings, fmt.Sprintf("tool_settings has %.80q, which is none of its tools", tool))
		}
	}
	if approved, err := u.ApprovedCatalogue(ctx); err == nil && u.ToolSettings != nil {
		for _, tool := range approved.Qualified(u.Name, nameLimit, u.ToolSettings).Displaced {
			s.settings = append(s.settings, fmt.Sprintf("its tool %.80q is not on /mcp, since tool_settings gives its name to %.80q", tool, u.ToolSettings.OwnName(tool)))
		}
	}
	for _, p := range patterns {
		if !listed.Filtered(u.Tools).HasTool(p.tool) {
			s.patterns = append(s.patterns, fmt.Sprintf("%.80q in the tool set %q matches none of the tools that it offers", p.tool, p.set))
		}
	}
	s.patterns = append(s.patterns, unmatchedFilters(u.Tools, listed)...)
	return s
}

func unmatchedFilters(filter config.ToolFilter, listed *catalogue.Catalogue) (unmatched []string) {
	for _, pattern := range filter.Include {
		if !listed.HasTool(pattern) {
			unmatched = append(unmatched, fmt.Sprintf("%.80q in include_tools matches none of its tools", pattern))
		}
	}
	for _, pattern := range filter.Exclude {
		only := config.ToolFilter{Exclude: []string{pattern}}
		if !slices.ContainsFunc(listed.Entries(catalogue.Tools), func(e catalogue.Entry) bool { return only.HiddenBy(e.Name) != "" }) {
			unmatched = append(unmatched, fmt.Sprintf("%.80q in exclude_tools matches none of its tools", pattern))
		}
	}
	return unmatched
}

// withMismatches adds the mismatches to the verdict of an upstream that is otherwise healthy.
func (f facts) withMismatches(v Verdict) Verdict {
	all := slices.Concat(f.mismatches.settings, f.mismatches.patterns)
	if len(all) == 0 {
		return v
	}
	v.Detail = strings.TrimSpace(v.Detail + " Check its settings: " + strings.Join(shortened(all), "; ") + ".")
	if v.Level == Healthy && f.mismatches.settings != nil {
		return verdict(Degraded, ActionConfigure, count(len(f.mismatches.settings), "tool setting")+" to correct", v.Detail)
	}
	return v
}
