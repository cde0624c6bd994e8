package caller

import (
	"slices"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/glob"
	"example.com/breakwater/internal/protocol/wire"
)

// Access is what a caller may use of one upstream. The zero value is nothing.
type Access struct {
	// These are globs over tool names.
	allow, deny []string
}

var unrestricted = Access{allow: []string{"*"}}

// AccessTo returns the caller's access to an upstream.
func (c *Caller) AccessTo(upstream string) (a Access) {
	if len(c.Deny) == 0 && slices.Contains(c.Allow, config.Pattern{Upstream: "*", Tool: "*"}) {
		return unrestricted // the usual case, which several layers ask about on every call
	}
	tools := func(patterns []config.Pattern, name string, fold func(string) string) (globs []string) {
		for _, p := range patterns {
			if glob.Match(fold(p.Upstream), name) {
				globs = append(globs, fold(p.Tool))
			}
		}
		return globs
	}
	a.deny = tools(c.Deny, glob.Normalize(upstream), glob.Normalize)
	if !slices.Contains(a.deny, "*") {
		a.allow = tools(c.Allow, upstream, unchanged)
	}
	return a
}

// unchanged is how allow rules compare names. Deny rules ignore letter case.
func unchanged(name string) string { return name }

// BeyondTools reports whether there may be an upstream of which the caller can use more than tools.
func (c *Caller) BeyondTools() bool {
	return slices.ContainsFunc(c.Allow, func(p config.Pattern) bool { return p.Tool == "*" })
}

// Any reports whether the caller may use the upstream at all.
func (a Access) Any() bool { return len(a.allow) > 0 }

// BeyondTools reports whether the caller may use its resources, prompts and other methods.
func (a Access) BeyondTools() bool { return slices.Contains(a.allow, "*") }

// Unrestricted reports whether nothing is ruled out.
func (a Access) Unrestricted() bool { return len(a.deny) == 0 && a.BeyondTools() }

// AllowsTool reports whether the caller may list and call a tool.
func (a Access) AllowsTool(name string) bool {
	if a.Unrestricted() {
		return true
	}
	normalized := glob.Normalize(name)
	return name != "" && // a name that is not a JSON string is "" here, but an upstream may convert it to one
		slices.ContainsFunc(a.allow, func(pattern string) bool { return glob.Match(pattern, name) }) &&
		!slices.ContainsFunc(a.deny, func(pattern string) bool { return glob.Match(pattern, normalized) })
}

// Allows reports whether the caller may send a message.
func (a Access) Allows(m wire.Message) bool {
	switch method := m.Method; {
	case a.Unrestricted():
		return true
	case method == wire.CallTool:
		return a.AllowsTool(m.Name)
	case method == wire.ListTools, method.IsHandshake(), method == wire.Ping, m.Kind == wire.Response:
		return a.Any()
	case m.Kind == wire.Notification && method.IsNotification():
		return a.Any()
	case m.OnlyAboutTasks(): // an allowed tool may have started one, and the tasks layer keeps each to its caller
		return a.Any()
	default:
		return a.BeyondTools() && !method.Resembles(wire.CallTool) && !method.Resembles(wire.ListTools)
	}
}

// combine returns the rules of a member of several groups: all that any allows, nothing that any denies, and the highest rate and role.
func combine(groups []config.Rules) (all config.Rules) {
	pace := func(r config.Rate) float64 { return float64(r.Per) / float64(max(r.Calls, 1)) }
	for _, g := range groups {
		if len(g.Allow) > 0 && (len(all.Allow) == 0 || pace(g.Rate) < pace(all.Rate)) {
			all.Rate = g.Rate
		}
		if !all.Role.Includes(g.Role) {
			all.Role = g.Role
		}
		all.Allow, all.Deny = append(all.Allow, g.Allow...), append(all.Deny, g.Deny...)
	}
	return all
}
