package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The bounds of include_tools and of exclude_tools.
const (
	maxPatterns      = 1000
	maxPatternLength = 256
)

// Other programs' names for the two filters. They are compared after fold.
var (
	includeSpellings = []string{"includeTools", "includedTools", "enabledTools", "allowedTools", "allowTools", "availableTools", "toolAllowlist"}
	excludeSpellings = []string{
		"excludeTools", "excludedTools", "disabledTools", "disallowedTools", "deniedTools", "denyTools", "blockedTools", "toolDenylist", "toolBlocklist",
	}
)

// alsoExclude is the key that normalize gives to other programs' exclusions. They add to exclude_tools, also to that of the defaults.
const alsoExclude = "exclude_tools (from another key)"

// notAGlob finds lists in one string, and the syntax of regular expressions and of richer globs.
var notAGlob = regexp.MustCompile(`[\[\]{}()|,^$\\\s\pC]|^!|(^|[_-])\.[*+]`)

var stars = regexp.MustCompile(`\*+`)

func appendPattern(list *[]string) setter {
	return func(v value) error {
		pattern := stars.ReplaceAllString(v.text, "*")
		switch {
		case pattern == "":
			return errors.New("a pattern is empty")
		case len(pattern) > maxPatternLength:
			return fmt.Errorf("a pattern is longer than %d bytes", maxPatternLength)
		case notAGlob.MatchString(pattern):
			return fmt.Errorf("%q is not a pattern: give one for each item, whose only wildcards are * for any text and ? for any character", v.written)
		case slices.Contains(*list, pattern):
			return nil
		case len(*list) == maxPatterns:
			return fmt.Errorf("it has more than %d patterns", maxPatterns)
		}
		*list = append(slices.Clip(*list), pattern)
		return nil
	}
}

// toolFilter reads include_tools or exclude_tools, which replace the list, or alsoExclude, which adds to it.
func (p *upstreamParser) toolFilter(e entry) {
	key, before, problem := e.key, len(p.mistakes), ""
	switch key {
	case "include_tools":
		p.u.Tools.Include = []string{}
	case "exclude_tools":
		p.u.Tools.Exclude = nil
	default:
		key = "exclude_tools"
	}
	if e.value.shape != shapeNull {
		p.list(&problem, key, e.value, p.u.keys()[key])
	} else if key == "include_tools" {
		p.fail(e.line, "include_tools has no value; write [] to offer no tools, or remove the key to offer all")
	}
	p.u.Problem = cmp.Or(p.u.Problem, problem)
	p.u.restrictionUnread = p.u.restrictionUnread || problem != "" || len(p.mistakes) > before
}

// foreignFilter returns the filters that another program's key stands for, and whether it is such a key.
func foreignFilter(e entry) (filters []entry, ok bool) {
	spelledAs := func(spelling string) bool { return fold(spelling) == fold(e.key) }
	switch {
	case e.key == "exclude_tools" && e.value.shape == shapeNull: // its items are commented out, which must not lift those of the defaults
		return nil, true
	case e.key == "include_tools" || e.key == "exclude_tools":
		return nil, false
	case e.key == "available_tools" && e.value.isEmpty(): // Goose writes this for all tools
		return nil, true
	case slices.ContainsFunc(excludeSpellings, spelledAs):
		return exclusion(e), true
	case e.key == "tools" && e.value.shape == shapeMap:
		return foreignToolSettings(e.value), true
	case e.key == "tools" || slices.ContainsFunc(includeSpellings, spelledAs):
		return inclusion(e), true
	}
	return nil, false
}

// inclusion returns the include_tools entry for another program's list, or nil if the list allows every tool.
func inclusion(e entry) []entry {
	names := toolNames(e.value)
	everything := e.value.isTrue() || slices.ContainsFunc(names.items, func(n *node) bool { return n.text == "*" })
	if everything || e.value.shape == shapeNull {
		return nil
	}
	return []entry{{"include_tools", e.line, names}}
}

func exclusion(e entry) []entry {
	if e.value.isEmpty() {
		return nil
	}
	return []entry{{alsoExclude, e.line, toolNames(e.value)}}
}

// toolNames returns another program's list of tools as patterns. It may be one string with commas, or hold blocks with a name.
func toolNames(written *node) *node {
	list := &node{shape: shapeList, line: written.line}
	add := func(name string, line int) { // such a list has exact names, and a name may have a space
		list.items = append(list.items, scalarNode(strings.ReplaceAll(strings.TrimSpace(name), " ", "?"), line))
	}
	for _, item := range written.asList() {
		switch name := item.textAt("name"); {
		case name != "" && !switchedOff(item):
			add(name, item.line)
		case name != "", item.isFalse():
			continue
		case item.shape != shapeScalar:
			list.items = append(list.items, item) // which is reported as a mistake
		default:
			for name := range strings.FieldsFuncSeq(item.text, func(c rune) bool { return c == ',' }) {
				add(name, item.line)
			}
		}
	}
	return list
}

// foreignToolSettings reads a block that has lists of tools, or settings for each tool.
func foreignToolSettings(block *node) (filters []entry) {
	for _, e := range block.entries {
		key, isList := fold(e.key), e.value.shape == shapeList
		switch {
		case isList && (denyWords.MatchString(key) || key == "disabled"):
			filters = append(filters, exclusion(e)...)
		case isList && (allowWords.MatchString(key) || key == "include" || key == "enabled"):
			filters = append(filters, inclusion(e)...)
		case isList:
			filters = append(filters, entry{"tools.filter." + e.key, e.line, e.value}) // restricts will recognize this key, and take the upstream out of service
		case switchedOff(e.value):
			filters = append(filters, exclusion(scalarEntry("", e.key, e.line))...)
		}
	}
	return filters
}

// switchedOff reports whether a tool's setting takes the tool away.
func switchedOff(n *node) bool {
	enabled, disabled := n.at("enabled"), n.at("disabled")
	denied := n.text == "deny" || n.textAt("*") == "deny"
	flaggedOff := enabled != nil && enabled.isFalse() || disabled != nil && disabled.isTrue()
	return n.isFalse() || denied || flaggedOff
}
