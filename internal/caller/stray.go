package caller

import (
	"fmt"
	"slices"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/glob"
)

// StrayRules returns the rules that apply to none of the upstreams, and so may be mistyped, as in `deny "dcos/*"`.
func StrayRules(rules config.Rules, upstreams []string) (stray []string) {
	check := func(list string, patterns []config.Pattern, fold func(string) string) {
		for _, p := range patterns {
			if p.Upstream != "*" && !slices.ContainsFunc(upstreams, func(name string) bool { return glob.Match(fold(p.Upstream), fold(name)) }) {
				stray = append(stray, fmt.Sprintf("%s %.200q", list, p.Upstream+"/"+p.Tool))
			}
		}
	}
	check("allow", rules.Allow, func(name string) string { return name })
	check("deny", rules.Deny, glob.Normalize)
	return stray
}
