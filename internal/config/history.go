package config

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/breakwater/internal/glob"
)

const maxHistoryLimit = 1_000_000

// DefaultHistory returns the settings of a config without a history block.
func DefaultHistory() History { return History{Limit: 100_000} }

// History says what is recorded of calls. It is never modified.
type History struct {
	// Limit is how many calls are kept. With zero, none is recorded.
	Limit int
	// Calls that match Strict are recorded before they are sent. Calls that match Arguments are recorded with their arguments.
	Strict, Arguments ToolPatterns
}

// ToolPatterns match as deny rules do: in any letter case, since some servers ignore the case of a tool's name.
type ToolPatterns []Pattern

// Match reports whether any pattern is for the tool.
func (all ToolPatterns) Match(upstream, tool string) bool {
	return slices.ContainsFunc(all, func(p Pattern) bool {
		return matchesNormalized(p.Upstream, upstream) && matchesNormalized(p.Tool, tool)
	})
}

// Concern reports whether any pattern is for a tool of the upstream.
func (all ToolPatterns) Concern(upstream string) bool {
	return slices.ContainsFunc(all, func(p Pattern) bool { return matchesNormalized(p.Upstream, upstream) })
}

func matchesNormalized(pattern, name string) bool {
	return glob.Match(glob.Normalize(pattern), glob.Normalize(name))
}

func (all *ToolPatterns) add(v value) error {
	if len(*all) == maxPatterns {
		return fmt.Errorf("it has more than %d patterns", maxPatterns)
	}
	return addPattern((*[]Pattern)(all), v)
}

func historyLimit(v value) (int, error) {
	if n, err := count(v); err == nil && n <= maxHistoryLimit {
		return n, nil
	}
	return 0, fmt.Errorf("%q is not a whole number from 0 to %d", v.written, maxHistoryLimit)
}

func readHistory(r *reader, cfg *Config, block entry) {
	h, strictProblem := &cfg.History, ""
	for _, e := range r.block(block.key, block.value) {
		switch what := "history." + e.key; e.key {
		case "limit":
			r.scalar(&cfg.Problem, what, e.value, into(&h.Limit, historyLimit))
		case "strict":
			r.list(&strictProblem, what, e.value, h.Strict.add)
		case "arguments":
			r.list(&cfg.Problem, what, e.value, h.Arguments.add)
		default:
			r.fail(e.line, "history: %s", unknownMessage("key", e.key, []string{"limit", "strict", "arguments"}))
		}
	}
	if strictProblem != "" { // the pattern that is missing could be for any tool
		h.Strict, cfg.Problem = Everything().Allow, cmp.Or(cfg.Problem, strictProblem)
	}
	if h.Limit == 0 && len(h.Strict)+len(h.Arguments) > 0 {
		r.fail(block.line, "history: limit 0 records nothing, so strict and arguments cannot work; remove them, or raise the limit")
	}
}
