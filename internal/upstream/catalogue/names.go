package catalogue

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/protocol/wire"
)

// Separator joins an upstream's name to the name of its tool or prompt. No upstream's name contains it.
const Separator = "__"

var illegal = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// Qualify returns the name that a tool or prompt has on /mcp, in at most limit bytes. The name depends
// only on the arguments, so it is the same on every instance and whatever other tools there are.
func Qualify(upstream, name string, limit int) string {
	plain := upstream + Separator + name
	if len(plain) <= limit && !strings.HasSuffix(upstream, "_") && !illegal.MatchString(name) {
		return plain
	}
	return shorten(Prefix(upstream, limit)+Separator+illegal.ReplaceAllString(name, "_"), plain, limit, 4)
}

// Prefix returns the text before the separator in the names that Qualify has to change.
func Prefix(upstream string, limit int) string {
	if len(upstream) <= limit/2 && !strings.HasSuffix(upstream, "_") {
		return upstream
	}
	return shorten(upstream, upstream, limit/2, 3)
}

// shorten appends the first bytes of original's digest to text, and cuts text so that both fit the limit.
func shorten(text, original string, limit, bytes int) string {
	sum := sha256.Sum256([]byte(original))
	return fmt.Sprintf("%.*s-%x", limit-2*bytes-1, text, sum[:bytes])
}

var shortened = regexp.MustCompile(`-[0-9a-f]{8}$`)

// MayBeChanged reports whether a qualified name may stand for another than the text after its separator.
func MayBeChanged(qualified string) bool { return shortened.MatchString(qualified) }

// Qualified is a catalogue's entries as /mcp lists them: mended, and the tools and prompts under their qualified names.
type Qualified struct {
	limit int
	// In Entries, Name is the name at the upstream, and Raw has the qualified name.
	Entries map[Kind][]Entry
	// Names maps each qualified name to the upstream's own.
	Names map[Kind]map[string]string
}

// Qualified returns the catalogue of the named upstream as it is listed on /mcp.
func (c *Catalogue) Qualified(upstream string, limit int) *Qualified {
	return derive(&c.qualified, &c.deriving, func(q *Qualified) bool { return q.limit == limit }, func() *Qualified { return c.qualify(upstream, limit) })
}

func (c *Catalogue) qualify(upstream string, limit int) *Qualified {
	q := &Qualified{limit: limit, Names: map[Kind]map[string]string{Tools: {}, Prompts: {}}}
	mended := c.mended().entries
	q.Entries = map[Kind][]Entry{Resources: mended[Resources], Templates: mended[Templates]}
	for kind, names := range q.Names {
		for _, e := range mended[kind] {
			name := Qualify(upstream, e.Name, limit)
			if raw, err := sjson.SetRaw(e.Raw, "name", wire.Quote(name)); err == nil && names[name] == "" {
				names[name] = e.Name
				q.Entries[kind] = append(q.Entries[kind], Entry{e.Name, raw})
			}
		}
	}
	return q
}
