package config

import (
	"slices"
	"strings"
)

// node is a value of a JSON, YAML or TOML document. A scalar is kept as text until
// its key's setter parses it, so `007` in a header stays 007.
type node struct {
	shape   shape
	line    int
	text    string
	entries []entry
	items   []*node
	// script marks text for a shell, in which $NAME is the shell's to expand.
	script bool
}

// entry is a key of a map, with its value.
type entry struct {
	key   string
	line  int
	value *node
}

// shape is the kind of a node, in the words that error messages use.
type shape string

const (
	shapeNull   shape = "nothing"
	shapeScalar shape = "a single value"
	shapeMap    shape = "a block of keys"
	shapeList   shape = "a list"
)

// find returns the value of a key, or nil.
func find(entries []entry, key string) *node {
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.key == key }); i >= 0 {
		return entries[i].value
	}
	return nil
}

func scalarNode(text string, line int) *node {
	return &node{shape: shapeScalar, line: line, text: text}
}

func scalarEntry(key, text string, line int) entry { return entry{key, line, scalarNode(text, line)} }

func blockEntry(key string, line int, entries []entry) entry {
	return entry{key, line, &node{shape: shapeMap, line: line, entries: entries}}
}

// at returns the value at a path of keys, or nil.
func (n *node) at(path ...string) *node {
	for i := 0; n != nil && i < len(path); i++ {
		n = find(n.entries, path[i])
	}
	return n
}

// textAt returns the single value at a path of keys, or "".
func (n *node) textAt(path ...string) string {
	if found := n.at(path...); found != nil {
		return found.text
	}
	return ""
}

// asList returns the items of a list. Any other value counts as a list of one.
func (n *node) asList() []*node {
	if n.shape == shapeList {
		return n.items
	}
	return []*node{n}
}

func (n *node) isEmpty() bool { return n.text == "" && len(n.items) == 0 && len(n.entries) == 0 }

func (n *node) isTrue() bool {
	on, _ := flag(value{text: n.text})
	return on
}

func (n *node) isFalse() bool {
	on, err := flag(value{text: n.text})
	return err == nil && !on
}

// isComment reports whether a key is free for the file's author to use, such as "x-shared", "$schema" or "//".
func isComment(key string) bool {
	return strings.HasPrefix(key, "x-") || strings.IndexAny(key, "$/#") == 0
}

// inherit returns own, followed by the entries of base whose keys are not in own.
func inherit(own, base []entry) []entry {
	return inheritFunc(own, base, func(a, b string) bool { return a == b })
}

func inheritFunc(own, base []entry, sameKey func(a, b string) bool) []entry {
	all := slices.Clone(own)
	for _, e := range base {
		if !slices.ContainsFunc(own, func(o entry) bool { return sameKey(o.key, e.key) }) {
			all = append(all, e)
		}
	}
	return all
}
