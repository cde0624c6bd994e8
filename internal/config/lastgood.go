package config

import (
	"maps"
	"slices"
	"strings"
)

// Clone returns a config whose upstreams can be replaced without changing those of c.
func (c Config) Clone() Config {
	c.Upstreams = slices.Clone(c.Upstreams)
	return c
}

// WithLastGood returns the config to use when c has been read to replace last. An upstream whose entry now has a
// mistake keeps its settings from last, so that a typo does not take down a server that works. The exception is an
// edit that may have been meant to restrict the upstream, which must not be served without the restriction.
func (c Config) WithLastGood(last Config) Config {
	c = c.Clone()
	for i, u := range c.Upstreams {
		if u.mistake == "" || u.restrictionUnread {
			continue
		}
		at := slices.IndexFunc(last.Upstreams, func(old Upstream) bool { return old.Name == u.Name })
		if at < 0 || !last.Upstreams[at].canStandIn(u) {
			continue
		}
		old := last.Upstreams[at]
		if old.Bridged != nil {
			old.Bridged = old.Bridged.withholding(c.variables)
		}
		c.Upstreams[i] = old
		c.Stale = strings.TrimSpace(c.Stale + " The last good settings of " + u.Name + " are in force. " + u.mistake)
	}
	return c
}

// canStandIn reports whether an upstream works, and is restricted just as a later version of its entry asks.
func (u Upstream) canStandIn(later Upstream) bool {
	works := u.Problem == "" || u.NeedsOnlyBridge()
	sameTools := u.Tools.Equal(later.Tools) && maps.Equal(u.ToolSettings.readOnlyMarks(), later.ToolSettings.readOnlyMarks())
	sameModes := u.PerCaller() == later.PerCaller() && u.StartupMode == later.StartupMode && u.PinTools == later.PinTools
	return works && sameModes && sameTools
}
