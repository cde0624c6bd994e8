package caller

import (
	"fmt"
	"maps"
	"slices"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/glob"
)

// StrayRules returns the rules that apply to none of the upstreams, and so may be mistyped, as in `deny "dcos/*"`.
func StrayRules(rules config.Rules, upstreams []string) (stray []string) {
	for _, p := range unmatched(slices.Concat(rules.Allow, rules.AllowReadOnly), upstreams, unchanged) {
		stray = append(stray, fmt.Sprintf("allow %.200q", p))
	}
	for _, p := range unmatched(rules.Deny, upstreams, glob.Normalize) {
		stray = append(stray, fmt.Sprintf("deny %.200q", p))
	}
	return stray
}

// StrayPatterns is StrayRules for the patterns of a tool set.
func StrayPatterns(patterns []config.Pattern, upstreams []string) []config.Pattern {
	return unmatched(patterns, upstreams, unchanged)
}

// UnmatchedDenies returns the upstream patterns of all callers' and groups' deny rules that match no upstream.
func UnmatchedDenies(access config.Access, upstreams []string) (patterns []string) {
	all := slices.AppendSeq(slices.Collect(maps.Values(access.JWT.Groups)), maps.Values(access.SSO.Groups))
	for _, c := range access.Callers {
		all = append(all, c.Rules)
	}
	for _, p := range unmatched(combine(all).Deny, upstreams, glob.Normalize) {
		patterns = append(patterns, p.Upstream)
	}
	return patterns
}

// unmatched returns the patterns that match no upstream. fold is applied to the pattern and to the name before they are compared.
func unmatched(patterns []config.Pattern, upstreams []string, fold func(string) string) []config.Pattern {
	return slices.DeleteFunc(slices.Clone(patterns), func(p config.Pattern) bool {
		return p.Upstream == "*" || slices.ContainsFunc(upstreams, func(name string) bool { return glob.Match(fold(p.Upstream), fold(name)) })
	})
}
