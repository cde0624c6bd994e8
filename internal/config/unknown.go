package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// This file decides what becomes of a key that the gateway does not read.

// upstreamKeys returns the gateway's own keys for an upstream, sorted.
func upstreamKeys() []string {
	u := new(Upstream)
	keys := slices.Concat([]string{"headers", "tool_settings"}, processKeys, slices.Collect(maps.Keys(u.keys())), slices.Collect(maps.Keys(u.blocks())))
	slices.Sort(keys)
	return keys
}

// unknownKey handles a key of an upstream or of the defaults.
func (p *upstreamParser) unknownKey(e entry) {
	known := upstreamKeys()
	if p.fromAPI {
		p.fail(e.line, "%s", unknownMessage("key", e.key, slices.DeleteFunc(known, func(key string) bool { return slices.Contains(fileOnly, key) })))
		return
	}
	// To ignore a misspelling of another program's restriction would lift it.
	meant, misspelled := nearMiss(e.key, slices.Concat(known, stateKeys, includeSpellings, excludeSpellings))
	switch {
	case misspelled:
		p.failFile(e.line, fmt.Sprintf("unknown key %q; did you mean %q?", e.key, ownSpelling(meant, e.key)))
	case restricts(e):
		p.u.cannotRestrict(e.line, e.key)
	default:
		p.ignore(e.key, e.line)
	}
}

// ownSpelling returns the key to suggest: the gateway's own, if meant is another program's. meant equals
// written only for one of the stateKeys in the defaults, since normalize converts those in an entry.
func ownSpelling(meant, written string) string {
	switch {
	case slices.Contains(includeSpellings, meant):
		return "include_tools"
	case slices.Contains(excludeSpellings, meant):
		return "exclude_tools"
	case meant == written:
		return "startup_mode"
	}
	return meant
}

// unknownInBlock handles a key of oauth or aws_sigv4. These blocks say whose credentials are used, so nothing in them is guessed at.
func (p *upstreamParser) unknownInBlock(block string, e entry, known []string) {
	message := block + ": " + unknownMessage("key", e.key, known)
	if _, misspelled := nearMiss(e.key, known); misspelled {
		p.failFile(e.line, message)
	} else {
		p.fail(e.line, "%s", message)
	}
}

// unknownTopKey handles a top-level key. In another program's file, a word such as "proxy" is that program's own setting.
func (p *documentParser) unknownTopKey(e entry, foreignFile bool) {
	if isComment(e.key) || slices.Contains(foreignTopKeys, e.key) || e.key == "includeTools" { // restrictsAll has dealt with includeTools
		return
	}
	if meant, misspelled := nearMiss(e.key, topKeys); misspelled {
		p.fail(e.line, "unknown top-level key %q; did you mean %q?", e.key, meant)
		return
	}
	meant, misplaced := nearMiss(e.key, upstreamKeys())
	commonWord := slices.Contains(processKeys, meant) || meant == "url" || meant == "type"
	otherProgramsSetting := foreignFile && !strings.Contains(meant, "_")
	switch {
	case !misplaced || commonWord || otherProgramsSetting:
		p.ignore(e.key, e.line)
	case slices.Contains(perUpstreamKeys, meant):
		p.fail(e.line, "%q belongs in an upstream", meant)
	default:
		p.fail(e.line, "%q belongs in an upstream, or in defaults", meant)
	}
}

// These match folded keys whose names say that they restrict something.
var (
	allowWords = regexp.MustCompile(`allow|whitelist|permitted|(includ|enabl|only|select|expos).*(tool|server)|(tool|server).*(includ|enabl|only)`) //nolint:misspell // stems of words
	denyWords  = regexp.MustCompile(`deny|denied|disallow|block|blacklist|forbid|exclu|filter|permission|(disabl|hid).*(tool|server)|(tool|server).*(disabl|hid)`)
	modeWords  = regexp.MustCompile(`readonly|sandbox|restrict|isolation`)
	// approvalWords are about when a client asks its user, which the client behind the gateway still decides.
	approvalWords = regexp.MustCompile(`always|auto|approv|confirm`)
)

// restricts reports whether an unknown key seems to narrow what a server may do.
func restricts(e entry) bool {
	key, n := fold(e.key), e.value
	switch {
	case approvalWords.MatchString(key), n.shape == shapeNull, n.isFalse():
		return false
	case modeWords.MatchString(key):
		enabled := n.at("enabled")
		return !n.isEmpty() && (enabled == nil || enabled.isTrue())
	case denyWords.MatchString(key):
		return !n.isEmpty()
	default:
		return allowWords.MatchString(key) && !n.isTrue() // an empty list allows nothing
	}
}

// cannotRestrict takes an upstream out of service, since it must not be served without a restriction that the file has.
func (u *Upstream) cannotRestrict(line int, key string) {
	u.Problem = cmp.Or(u.Problem, fmt.Sprintf("line %d: %.64q restricts the server in a way that the gateway cannot honour; "+
		"say it with include_tools, exclude_tools or startup_mode, or remove it", line, key))
	u.restrictionUnread = true
}
