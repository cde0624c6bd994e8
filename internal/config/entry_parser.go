package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// entryParser reads one upstream's entry in a file. It converts other programs' keys to
// the gateway's, fills in the defaults, and checks the keys against each other.
type entryParser struct {
	upstreamParser
	origin Origin
}

// parse reads the entry into p.u. restrictions are the file's top-level settings that restrict servers.
// It returns the entry's keys in the gateway's spelling: entries has the defaults filled in, and own does not.
func (p *entryParser) parse(s server, defaults, restrictions []entry) (entries, own []entry) {
	u, before := p.u, len(p.mistakes)
	own = p.normalize(p.block(fmt.Sprintf("upstream %q", s.key), s.value))
	entries = withDefaults(own, defaults)
	p.apply(entries)
	u.StartupMode = cmp.Or(u.StartupMode, Active) // its value may have been unreadable
	u.restrict(restrictions, s.writtenName)
	p.checkTogether(s.entry, own, entries, len(p.mistakes) == before)
	p.bridge(entries)
	if u.Bridged != nil && find(own, "resolve_replicas") == nil {
		u.ResolveReplicas = false // the default is meant for the other upstreams
	}
	if key, err := u.checkReplicas(); err != nil {
		p.fail(find(entries, key).line, "%v", err)
	}
	if key, err := u.checkCredentials(); err != nil && len(p.mistakes) == before && !u.restrictionUnread {
		p.fail(find(entries, key).line, "%v", err)
	}
	u.Warning = cmp.Or(u.sharedSecretWarning(), u.Warning)
	return entries, own
}

// checkTogether checks the keys that need or exclude each other. readInFull is false if one of them has a mistake of its own.
func (p *entryParser) checkTogether(server entry, own, entries []entry, readInFull bool) {
	u := p.u
	has := func(key string) bool { return find(entries, key) != nil }
	// Editors keep such entries for servers that they define elsewhere.
	definedElsewhere := u.StartupMode == Disabled || has("settings") || server.value.at("enabled") != nil || server.value.textAt("source") == "extension"
	located := has("url") || has("command")
	switch {
	case !located && definedElsewhere:
		u.Problem = cmp.Or(u.Problem, fmt.Sprintf("line %d: it has no url or command", server.line))
	case !located && readInFull && u.Problem == "":
		p.fail(server.line, "upstream %q has no url or command", u.Name)
	}
	if find(own, "url") != nil && has("command") {
		p.fail(server.line, "upstream %q has both url and command; keep one", u.Name)
	}
	if has("client_cert") != has("client_key") {
		p.fail(server.line, "upstream %q needs both client_cert and client_key, or neither", u.Name)
	}
	if _, clash := u.Headers["Authorization"]; clash && u.SigV4.Service != "" {
		p.fail(server.line, "upstream %q cannot have both aws_sigv4 and an Authorization header", u.Name)
	}
	if err := u.checkOAuth(); err != nil && u.Problem == "" && readInFull {
		p.fail(server.line, "upstream %q: %v", u.Name, err)
	}
	if _, err := u.TLS(); err != nil && u.Problem == "" {
		u.Problem = err.Error()
	}
}

// withDefaults fills in the keys that an upstream leaves out. Headers are
// filled in one by one.
func withDefaults(own, defaults []entry) []entry {
	entries := inherit(own, defaults)
	i, shared := slices.IndexFunc(own, func(e entry) bool { return e.key == "headers" }), find(defaults, "headers")
	if i >= 0 && own[i].value.shape == shapeMap && shared != nil {
		headers := *own[i].value
		headers.entries = inheritFunc(headers.entries, shared.entries, strings.EqualFold)
		entries[i].value = &headers
	}
	return entries
}
