package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/internal/glob"
)

// The bounds of tool_settings.
const (
	maxToolSettings    = 1000
	maxDescriptionSize = 16 << 10
)

// ToolSetting is what the operator says about one tool. A nil field, or an empty string, overrides nothing.
type ToolSetting struct {
	// Name replaces the tool's own name on /mcp and in tool sets.
	Name, Description       string
	CallTimeout, KeepResult *time.Duration
	// ReadOnly outranks the server's readOnlyHint.
	ReadOnly *bool
}

// ToolSettings holds an upstream's tool_settings. It is nil if there are none, and is never modified, so the pointer identifies it.
type ToolSettings struct {
	byTool map[string]ToolSetting
}

// Of returns the setting for a tool, by the name that its upstream gives it.
func (s *ToolSettings) Of(tool string) ToolSetting {
	if s == nil {
		return ToolSetting{}
	}
	return s.byTool[tool]
}

// OwnName returns the upstream's own name for the tool that clients know by name.
func (s *ToolSettings) OwnName(name string) string {
	for _, tool := range s.Tools() {
		if s.Of(tool).Name == name && name != "" {
			return tool
		}
	}
	return name
}

// Tools returns the tools that have a setting, sorted.
func (s *ToolSettings) Tools() []string {
	if s == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(s.byTool))
}

// readOnlyMarks returns what the settings say about which tools are read-only.
func (s *ToolSettings) readOnlyMarks() map[string]bool {
	marks := map[string]bool{}
	for _, tool := range s.Tools() {
		if mark := s.Of(tool).ReadOnly; mark != nil {
			marks[tool] = *mark
		}
	}
	return marks
}

// CallTimeoutOf returns the call_timeout of a tool.
func (u *Upstream) CallTimeoutOf(tool string) time.Duration {
	return *cmp.Or(u.ToolSettings.Of(tool).CallTimeout, &u.CallTimeout)
}

// LongestCallTimeout is the limit for a call whose tool is not known. Zero is none.
func (u *Upstream) LongestCallTimeout() time.Duration {
	timeouts := []time.Duration{u.CallTimeout}
	for _, tool := range u.ToolSettings.Tools() {
		timeouts = append(timeouts, u.CallTimeoutOf(tool))
	}
	if slices.Contains(timeouts, 0) {
		return 0
	}
	return slices.Max(timeouts)
}

// KeepResultOf returns the keep_result of a tool.
func (u *Upstream) KeepResultOf(tool string) time.Duration {
	return *cmp.Or(u.ToolSettings.Of(tool).KeepResult, &u.KeepResult)
}

var toolName = matching(`^[A-Za-z0-9_-]{1,64}$`, "a name of up to 64 letters, digits, hyphens and underscores")

func (s *ToolSetting) keys() map[string]setter {
	return map[string]setter{
		"name":         into(&s.Name, toolName),
		"description":  into(&s.Description, textUpTo(maxDescriptionSize)),
		"call_timeout": into(&s.CallTimeout, optional(duration)),
		"keep_result":  into(&s.KeepResult, optional(durationUpTo(maxKeep))),
		"read_only":    into(&s.ReadOnly, optional(flag)),
	}
}

func optional[T any](parse func(value) (T, error)) func(value) (*T, error) {
	return func(v value) (*T, error) {
		parsed, err := parse(v)
		return &parsed, err
	}
}

func textUpTo(size int) func(value) (string, error) {
	return func(v value) (string, error) {
		if len(v.text) > size {
			return "", fmt.Errorf("it is longer than %d KiB", size>>10)
		}
		return v.text, nil
	}
}

func (p *upstreamParser) toolSettings(block entry) {
	tools, byTool := p.block(block.key, block.value), map[string]ToolSetting{}
	if len(tools) > maxToolSettings {
		p.fail(block.line, "tool_settings has more than %d tools", maxToolSettings)
	}
	for _, tool := range tools {
		if strings.ContainsAny(tool.key, "*?") {
			p.warn(tool.line, fmt.Sprintf("tool_settings takes tools' exact names, so %.80q is no pattern", tool.key))
		}
		var s ToolSetting
		what, keys := fmt.Sprintf("tool_settings of %.80q", tool.key), s.keys()
		for _, e := range p.block(what, tool.value) {
			if set := keys[e.key]; set != nil {
				p.scalar(&p.u.Problem, what+": "+e.key, e.value, set)
			} else {
				p.fail(e.line, "%s: %s", what, unknownMessage("key", e.key, slices.Sorted(maps.Keys(keys))))
			}
		}
		byTool[tool.key] = s
	}
	taken := map[string]entry{}
	for _, tool := range tools {
		name := cmp.Or(byTool[tool.key].Name, tool.key)
		if other, collides := taken[name]; collides && other.key != tool.key {
			p.fail(tool.line, "tool_settings: %.80q and %.80q would both be called %q; rename one of them", other.key, tool.key, name)
		}
		taken[name] = tool
	}
	p.u.ToolSettings = nil
	if len(byTool) > 0 {
		p.u.ToolSettings = &ToolSettings{byTool}
	}
}

// newNamesInPatterns warns of each pattern that names a tool as clients see it after a rename. Such a deny rule forbids nothing.
func newNamesInPatterns(cfg Config) (warnings []string) {
	check := func(owner string, patterns ...[]Pattern) {
		for _, p := range slices.Concat(patterns...) {
			for _, u := range cfg.Upstreams {
				own := u.ToolSettings.OwnName(p.Tool)
				if own != p.Tool && u.ToolSettings.Of(p.Tool).Name == "" && glob.Match(p.Upstream, u.Name) {
					warnings = append(warnings, fmt.Sprintf("%s: %q has the new name of a tool, but patterns go by the upstream's own; write %q", owner, p, Pattern{p.Upstream, own}))
				}
			}
		}
	}
	for _, c := range cfg.Access.Callers {
		check(fmt.Sprintf("caller %q", c.Name), c.Allow, c.AllowReadOnly, c.Deny)
	}
	for _, groups := range []Groups{cfg.Access.JWT.Groups, cfg.Access.SSO.Groups} {
		for name, g := range groups {
			check(fmt.Sprintf("group %.80q", name), g.Allow, g.AllowReadOnly, g.Deny)
		}
	}
	for name, set := range cfg.ToolSets {
		check(fmt.Sprintf("tool set %q", name), set.Tools)
	}
	check("history", cfg.History.Strict, cfg.History.Arguments)
	slices.Sort(warnings)
	return warnings
}
