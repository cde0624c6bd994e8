package config

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Other programs also restrict servers and tools from outside the servers' entries. This file applies those settings.

// restriction applies one setting to one upstream, and reports whether it could.
type restriction func(setting *node, u *Upstream, writtenName string) (honoured bool)

// The lists of servers, by their dotted paths.
var (
	excludedServers = []string{"mcp.excluded", "excludeMCPServers", "disabledMcpServers", "disabledMcpjsonServers", "disabledServers", "deniedMcpServers"}
	allowedServers  = []string{"mcp.allowed", "allowMCPServers", "allowedMcpServers"}
)

// restrictions holds all such settings, by their dotted paths.
var restrictions = []struct {
	paths []string
	apply restriction
}{
	{excludedServers, excludeServers},
	{allowedServers, allowServers},
	{[]string{"mcpSettings.allowedDomains"}, allowHosts},
	{[]string{"excludeTools", "tools.exclude", "disabledTools", "disabled_tools", "amp.tools.disable"}, excludeTools("", "mcp__%s__", "mcp_%s_", "%s__")},
	{[]string{"permissions.deny", "disallowedTools"}, excludeTools("mcp__%s__")},
	{[]string{"tools", "permission"}, switchTools},
	{[]string{"tools"}, offerTools},
	{[]string{"amp.mcpPermissions"}, rejectsNothing},
}

// topRestrictions returns the settings that a document has, each with its path as its key, and the top-level keys that hold them.
func topRestrictions(root *node) (settings []entry, topKeys []string) {
	for _, r := range restrictions {
		for _, path := range r.paths {
			if value, topKey := lookup(root, path); value != nil && value.shape != shapeNull && find(settings, path) == nil {
				settings, topKeys = append(settings, entry{path, value.line, value}), append(topKeys, topKey)
			}
		}
	}
	var members []entry
	if mcp := root.at("mcp"); mcp != nil {
		for _, e := range mcp.entries {
			members = append(members, entry{"mcp." + e.key, e.line, e.value})
		}
	}
	for _, e := range slices.Concat(root.entries, members) {
		if find(settings, e.key) == nil && restrictsAll(e) {
			settings, topKeys = append(settings, e), append(topKeys, e.key)
		}
	}
	return settings, topKeys
}

// restrictsAll reports whether an unknown top-level key seems to be a list that takes away servers or tools.
func restrictsAll(e entry) bool {
	// Claude Code starts the servers in this list without asking, and asks about the others. So it restricts nothing.
	const approvedServers = "enabledMcpjsonServers"
	if e.key == "includeTools" || fold(e.key) == "enabledtools" {
		return !e.value.isTrue() && e.value.shape != shapeNull
	}
	if e.value.shape != shapeList || e.key == approvedServers || e.key == "exclude_tools" || !restricts(e) {
		return false
	}
	key := fold(e.key)
	if strings.Contains(key, "mcp") || strings.Contains(key, "servers") {
		return true
	}
	return strings.Contains(key, "tool") && denyWords.MatchString(key) // a top-level allowedTools also only says when to ask the user
}

// restrict applies the top-level settings to the upstream, and takes it out of service if one cannot be honoured.
func (u *Upstream) restrict(settings []entry, writtenName string) {
	for _, setting := range settings {
		var honoured []bool
		for _, r := range restrictions {
			if slices.Contains(r.paths, setting.key) {
				honoured = append(honoured, r.apply(setting.value, u, writtenName))
			}
		}
		if (honoured == nil || slices.Contains(honoured, false)) && u.StartupMode != Disabled {
			u.cannotRestrict(setting.line, setting.key)
		}
	}
}

// serverName returns the name in an item of a list of servers, or "" if the item picks servers in another way.
func serverName(item *node) string {
	name := item.text
	if len(item.entries) == 1 {
		name = item.textAt("serverName")
	}
	if strings.Contains(name, "$") {
		return ""
	}
	return strings.TrimSpace(name)
}

func namesServer(item *node, writtenName string) bool {
	name := serverName(item)
	return name != "" && (slug(name) == slug(writtenName) || matchesPattern(name, writtenName))
}

func matchesPattern(pattern, text string) bool {
	matches, _ := path.Match(pattern, text) // a malformed pattern matches nothing
	return matches
}

func excludeServers(list *node, u *Upstream, writtenName string) bool {
	if slices.ContainsFunc(list.asList(), func(item *node) bool { return namesServer(item, writtenName) }) {
		u.StartupMode = Disabled
	}
	return !slices.ContainsFunc(list.asList(), func(item *node) bool { return serverName(item) == "" })
}

func allowServers(list *node, u *Upstream, writtenName string) bool {
	if slices.ContainsFunc(list.asList(), func(item *node) bool { return namesServer(item, writtenName) }) {
		return true
	}
	if slices.ContainsFunc(list.asList(), func(item *node) bool { return serverName(item) == "" }) {
		return false // it may be allowed by its address or its command
	}
	u.StartupMode = Disabled
	return true
}

// allowHosts disables an HTTP server that is not on a list of hosts, such as *.example.com or http://wiki:8000.
func allowHosts(list *node, u *Upstream, _ string) bool {
	address, err := url.Parse(strings.ToLower(u.URL))
	if err != nil || u.URL == "" || list.isEmpty() {
		return true
	}
	allows := func(item *node) bool {
		scheme, rest, hasScheme := strings.Cut(strings.ToLower(item.text), "://")
		if !hasScheme {
			scheme, rest = address.Scheme, scheme
		}
		host, _, _ := strings.Cut(rest, "/")
		sameHost := matchesPattern(host, address.Host) || matchesPattern(host, address.Hostname()) || host == "*."+address.Hostname()
		return scheme == address.Scheme && sameHost
	}
	if !slices.ContainsFunc(list.asList(), allows) {
		u.StartupMode = Disabled
	}
	return true
}

// rejectsNothing honours a list of permission rules only if all of them allow, since the gateway cannot apply the others.
func rejectsNothing(rules *node, _ *Upstream, _ string) bool {
	return !slices.ContainsFunc(rules.asList(), func(rule *node) bool { return rule.textAt("action") != "allow" })
}

// excludeTools returns the restriction for a list whose tools have their server's name in front, in one of the given forms.
func excludeTools(forms ...string) restriction {
	return func(list *node, u *Upstream, writtenName string) bool {
		honoured := true
		for _, item := range list.asList() {
			if item.shape != shapeScalar {
				honoured = false
				continue
			}
			excluded := u.excludeQualified(item.text, forms, writtenName)
			honoured = honoured && excluded
		}
		return honoured
	}
}

// switchTools reads a block such as {"docs_*": false}, in which a later rule for all of a server's tools outranks earlier ones.
func switchTools(setting *node, u *Upstream, writtenName string) bool {
	if setting.text == "deny" {
		u.Tools.Include = []string{}
	}
	var off []string
	for _, e := range setting.entries {
		switch {
		case switchedOff(e.value):
			off = append(off, e.key)
		case e.value.shape == shapeScalar && slices.Contains(afterPrefix(e.key, sanitized(writtenName)+"_"), "*"):
			off = nil
		}
	}
	honoured := true
	for _, pattern := range off {
		excluded := u.excludeQualified(pattern, []string{"%s_"}, writtenName)
		honoured = honoured && excluded
	}
	return honoured
}

// offerTools reads a list such as ["@docs", "@wiki/search"], which has all the tools on offer.
func offerTools(list *node, u *Upstream, writtenName string) bool {
	offered, namesServers, honoured := []string{}, false, true
	for _, item := range list.items {
		if item.text == "*" || item.text == "@"+writtenName {
			return true
		}
		namesServers = namesServers || strings.HasPrefix(item.text, "@")
		if tool, own := strings.CutPrefix(item.text, "@"+writtenName+"/"); own {
			err := appendPattern(&offered)(value{text: tool})
			honoured = honoured && err == nil
		}
	}
	if !namesServers {
		return true
	}
	hadFilter := u.Tools.Include != nil // two lists of patterns cannot be made into one
	u.Tools.Include = offered
	return honoured && !hadFilter
}

// arguments matches a rule's condition on a tool's arguments, as in "Bash(rm:*)".
var arguments = regexp.MustCompile(`\(.*\)$`)

// excludeQualified excludes the upstream's tools that a pattern matches once the server's name is put in front of them.
func (u *Upstream) excludeQualified(pattern string, forms []string, writtenName string) (honoured bool) {
	if len(pattern) > maxPatternLength {
		return arguments.MatchString(pattern) && !strings.Contains(pattern, "__")
	}
	pattern = strings.TrimSpace(pattern)
	name, conditional := arguments.ReplaceAllString(pattern, ""), arguments.MatchString(pattern)
	var tools []string
	for _, form := range forms {
		if form == "" && !conditional && !strings.Contains(name, "__") { // a plain name means that tool of any server
			tools = append(tools, name)
		}
		if form != "" { // the gateway cannot judge arguments, so a condition excludes the whole tool
			tools = slices.Concat(tools, afterPrefix(name, fmt.Sprintf(form, writtenName)), afterPrefix(name, fmt.Sprintf(form, sanitized(writtenName))))
		}
	}
	honoured = true
	for _, tool := range tools {
		err := appendPattern(&u.Tools.Exclude)(value{text: strings.ReplaceAll(tool, " ", "?")})
		honoured = honoured && err == nil
	}
	return honoured
}

var notInToolName = regexp.MustCompile(`[^\w-]`)

// sanitized returns a server's name as clients put it into the names of tools.
func sanitized(name string) string { return notInToolName.ReplaceAllString(name, "_") }

// afterPrefix removes a server's prefix from a pattern. A tool's name matches one of the results exactly if
// prefix+name matches pattern. For example, "mcp__docs__get_*" and the prefix "mcp__docs__" give "get_*".
// A pattern such as "mcp__docs" means all of the server's tools.
func afterPrefix(pattern, prefix string) (rests []string) {
	if strings.HasPrefix(prefix, "mcp__") && pattern+"__" == prefix {
		return []string{"*"}
	}
	for i := 1; i <= min(len(pattern), maxPatternLength); i++ {
		rest := pattern[i:]
		if pattern[i-1] == '*' {
			rest = "*" + rest
		}
		if rest != "" && matchesPattern(pattern[:i], prefix) {
			rests = append(rests, rest)
		}
	}
	return rests
}

// strayNames warns of names in the lists of servers that no entry has, since a mistyped exclusion leaves its server on.
func (p *documentParser) strayNames(settings []entry, servers []server) {
	for _, setting := range settings {
		if !slices.Contains(excludedServers, setting.key) && !slices.Contains(allowedServers, setting.key) {
			continue
		}
		var stray []string
		for _, item := range setting.value.items {
			if serverName(item) != "" && !slices.ContainsFunc(servers, func(s server) bool { return namesServer(item, s.writtenName) }) {
				stray = append(stray, fmt.Sprintf("%.64q", serverName(item)))
			}
		}
		if stray != nil {
			p.warn(setting.line, fmt.Sprintf("in %s, %s names no upstream", setting.key, someOf(stray)))
		}
	}
}
