package catalogue

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/protocol/wire"
)

// Separator stands between an upstream's name and that of its tool. No upstream's name has it.
const Separator = "__"

func legal(c rune) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '_' || c == '-'
}

// Qualify returns the name of a tool or prompt among those of all upstreams. It depends on
// nothing but its arguments, so it is the same on every instance and after any other change.
func Qualify(upstream, name string, limit int) string {
	plain := upstream + Separator + name
	if len(plain) <= limit && !strings.HasSuffix(upstream, "_") && !strings.ContainsFunc(name, func(c rune) bool { return !legal(c) }) {
		return plain
	}
	readable := Prefix(upstream, limit) + Separator + strings.Map(func(c rune) rune {
		if !legal(c) {
			return '_'
		}
		return c
	}, name)
	return shorten(readable, plain, limit, 4)
}

// Prefix returns what stands for an upstream in a name that has to be changed.
func Prefix(upstream string, limit int) string {
	if len(upstream) <= limit/2 && !strings.HasSuffix(upstream, "_") {
		return upstream
	}
	return shorten(upstream, upstream, limit/2, 3)
}

// shorten returns as much of a text as fits before some bytes of the digest of what it stands for.
func shorten(text, original string, limit, bytes int) string {
	sum := sha256.Sum256([]byte(original))
	return fmt.Sprintf("%.*s-%x", limit-2*bytes-1, text, sum[:bytes])
}

// Qualified is a catalogue's tools and prompts under their qualified names.
type Qualified struct {
	limit int
	// Entries have their own names beside a text that has the qualified one.
	Entries map[Kind][]Entry
	// Names maps each qualified name to the upstream's own.
	Names map[Kind]map[string]string
}

// Qualified returns the catalogue of the named upstream as it is listed among all.
func (c *Catalogue) Qualified(upstream string, limit int) *Qualified {
	if q := c.qualified.Load(); q != nil && q.limit == limit {
		return q
	}
	q := &Qualified{limit, map[Kind][]Entry{Resources: c.Entries(Resources), Templates: c.Entries(Templates)}, map[Kind]map[string]string{Tools: {}, Prompts: {}}}
	for kind, names := range q.Names {
		for _, e := range c.Entries(kind) {
			name := Qualify(upstream, e.Name, limit)
			if raw, err := sjson.SetRaw(e.Raw, "name", wire.Quote(name)); err == nil && names[name] == "" {
				names[name], q.Entries[kind] = e.Name, append(q.Entries[kind], Entry{e.Name, raw})
			}
		}
	}
	c.qualified.Store(q)
	return q
}
