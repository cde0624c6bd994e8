package caller

import (
	"slices"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/glob"
	"example.com/breakwater/internal/protocol/wire"
)

// Access is what a caller's rules, or a tool set, allow of one upstream. The zero value is nothing.
// Every call asks several times, so it refers to the patterns and copies none.
type Access struct {
	upstream             string
	allow, allowReadOnly []config.Pattern
	// deny has the normalized globs of the deny rules for this upstream.
	deny []string
}

var everything = config.Everything().Allow

// AccessTo returns the caller's access to an upstream.
func (c *Caller) AccessTo(upstream string) Access {
	a := Access{upstream: upstream, allow: c.Allow, allowReadOnly: c.AllowReadOnly}
	for _, p := range c.Deny {
		if glob.Match(glob.Normalize(p.Upstream), glob.Normalize(upstream)) {
			a.deny = append(a.deny, glob.Normalize(p.Tool))
		}
	}
	if slices.Contains(a.deny, "*") {
		return Access{}
	}
	return a
}

// AccessIn returns the access that a tool set gives to an upstream. A nil set allows everything.
func AccessIn(set *config.ToolSet, upstream string) Access {
	switch {
	case set == nil:
		return Access{upstream: upstream, allow: everything}
	case set.ReadOnly:
		return Access{upstream: upstream, allowReadOnly: set.Tools}
	default:
		return Access{upstream: upstream, allow: set.Tools}
	}
}

// unchanged is how allow rules compare names. Deny rules ignore letter case.
func unchanged(name string) string { return name }

// HasWholeUpstream reports whether any of the patterns is UPSTREAM/*, which also covers prompts and resources.
func HasWholeUpstream(patterns ...[]config.Pattern) bool {
	return slices.ContainsFunc(slices.Concat(patterns...), func(p config.Pattern) bool { return p.Tool == "*" })
}

// has reports whether one of the patterns matches this upstream, and fits accepts the pattern's glob for tools.
func (a Access) has(patterns []config.Pattern, fits func(toolGlob string) bool) bool {
	return slices.ContainsFunc(patterns, func(p config.Pattern) bool {
		return (p.Upstream == "*" || glob.Match(p.Upstream, a.upstream)) && fits(p.Tool)
	})
}

func anyGlob(string) bool        { return true }
func isStar(pattern string) bool { return pattern == "*" }

func (a Access) hasTool(patterns []config.Pattern, name string) bool {
	return a.has(patterns, func(pattern string) bool { return pattern == "*" || glob.Match(pattern, name) })
}

// Any reports whether the upstream may be used at all.
func (a Access) Any() bool { return a.has(a.allow, anyGlob) || a.HasReadOnly() }

// HasReadOnly reports whether some tools may be allowed only if they are read-only.
func (a Access) HasReadOnly() bool { return a.has(a.allowReadOnly, anyGlob) }

// BeyondTools reports whether the upstream's resources and prompts may be used.
func (a Access) BeyondTools() bool { return a.has(a.allow, isStar) || a.has(a.allowReadOnly, isStar) }

// Unrestricted reports whether nothing is ruled out.
func (a Access) Unrestricted() bool { return len(a.deny) == 0 && a.has(a.allow, isStar) }

// AllowsTool reports whether a tool may be listed and called, as far as its name decides. See NeedsReadOnly.
func (a Access) AllowsTool(name string) bool {
	if a.Unrestricted() {
		return true
	}
	if name == "" { // a name that is not a JSON string is "" here, but an upstream may convert it to a string
		return false
	}
	allowed := a.hasTool(a.allow, name) || a.hasTool(a.allowReadOnly, name)
	return allowed && !a.denies(name)
}

func (a Access) denies(name string) bool {
	return slices.ContainsFunc(a.deny, func(pattern string) bool { return glob.Match(pattern, glob.Normalize(name)) })
}

// NeedsReadOnly reports whether a tool that AllowsTool accepts also has to be read-only.
func (a Access) NeedsReadOnly(name string) bool {
	return len(a.allowReadOnly) > 0 && !a.hasTool(a.allow, name)
}

// Allows reports whether a message may be sent, as far as its method and its name decide.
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
	case m.OnlyAboutTasks(): // an allowed tool may have started a task, and the tasks layer checks who owns each task
		return a.Any()
	case method.Resembles(wire.CallTool), method.Resembles(wire.ListTools):
		return false
	case method.OnlyReads():
		return a.BeyondTools()
	default: // an upstream's own method may change anything
		return a.has(a.allow, isStar)
	}
}

// combine returns the rules of a member of several groups: all that any allows, nothing that any denies, and the highest rate and role.
func combine(groups []config.Rules) (all config.Rules) {
	interval := func(r config.Rate) float64 { return float64(r.Per) / float64(max(r.Calls, 1)) }
	for _, g := range groups {
		if g.AllowsAnything() && (!all.AllowsAnything() || interval(g.Rate) < interval(all.Rate)) {
			all.Rate = g.Rate
		}
		if !all.Role.Includes(g.Role) {
			all.Role = g.Role
		}
		all.Allow, all.Deny = append(all.Allow, g.Allow...), append(all.Deny, g.Deny...)
		all.AllowReadOnly = append(all.AllowReadOnly, g.AllowReadOnly...)
	}
	return all
}
