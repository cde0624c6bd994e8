package catalogue

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fulltext"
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

// MayBeChanged reports whether Qualify may have changed a name, so that the text after the separator is not the upstream's own name for it.
func MayBeChanged(qualified string) bool { return shortened.MatchString(qualified) }

// Qualified is a catalogue's entries as /mcp lists them: mended, with the operator's settings, and the tools and prompts under their qualified names.
type Qualified struct {
	// In Entries, Name is the name at the upstream, and Raw has the qualified name.
	Entries map[Kind][]Entry
	// Names maps each qualified name to the upstream's own. A renamed tool keeps its old name too, unless another tool has taken it.
	Names map[Kind]map[string]string
	// Displaced are the tools that are left out, because another has been renamed to their name.
	Displaced []string

	upstream string
	limit    int
	settings *config.ToolSettings
	// positions finds a tool in Entries by its qualified name, or by the part of that after the prefix.
	positions map[string]int

	indexOnce sync.Once
	index     *fulltext.Index
}

// Qualified returns the catalogue of the named upstream as it is listed on /mcp.
func (c *Catalogue) Qualified(upstream string, limit int, settings *config.ToolSettings) *Qualified {
	isCurrent := func(q *Qualified) bool { return q.limit == limit && q.settings == settings }
	return derive(&c.qualified, &c.deriving, isCurrent, func() *Qualified {
		mended := c.mended().entries
		q := &Qualified{
			Entries: map[Kind][]Entry{Resources: mended[Resources], Templates: mended[Templates]}, Names: map[Kind]map[string]string{Tools: {}, Prompts: {}},
			upstream: upstream, limit: limit, settings: settings, positions: map[string]int{},
		}
		q.addTools(mended[Tools])
		for _, prompt := range mended[Prompts] {
			q.add(Prompts, prompt, prompt.Name)
		}
		return q
	})
}

func (q *Qualified) qualify(name string) string { return Qualify(q.upstream, name, q.limit) }

// add lists an entry under a name, and reports whether the name was free.
func (q *Qualified) add(kind Kind, e Entry, name string) bool {
	name = q.qualify(name)
	raw, err := sjson.SetRaw(e.Raw, "name", wire.Quote(name))
	if err != nil || cmp.Or(q.Names[kind][name], e.Name) != e.Name {
		return false
	}
	q.Names[kind][name] = e.Name
	q.Entries[kind] = append(q.Entries[kind], Entry{e.Name, raw})
	return true
}

// addTools lets a rename win over a tool's own name. Otherwise an upstream could take over the calls of a renamed tool by adding a tool with that name.
func (q *Qualified) addTools(tools []Entry) {
	names := q.Names[Tools]
	for _, tool := range tools {
		if renamed := q.settings.Of(tool.Name).Name; renamed != "" {
			names[q.qualify(renamed)] = tool.Name
		}
	}
	for _, tool := range tools {
		setting := q.settings.Of(tool.Name)
		name, position := cmp.Or(setting.Name, tool.Name), len(q.Entries[Tools])
		if q.add(Tools, Entry{tool.Name, WithSetting(tool.Raw, setting)}, name) {
			q.positions[q.qualify(name)], q.positions[name] = position, position
		} else {
			q.Displaced = append(q.Displaced, tool.Name)
		}
	}
	for _, tool := range q.Entries[Tools] {
		if q.settings.Of(tool.Name).Name != "" && names[q.qualify(tool.Name)] == "" {
			names[q.qualify(tool.Name)] = tool.Name
		}
	}
}

// Named yields the position in Entries of the tool with a name, which may lack its prefix. For "" it yields all positions.
func (q *Qualified) Named(name string) iter.Seq[int] {
	return func(yield func(int) bool) {
		first, end := 0, len(q.Entries[Tools])
		if position, found := q.positions[name]; found {
			first, end = position, position+1
		} else if name != "" {
			return
		}
		for position := first; position < end; position++ {
			if !yield(position) {
				return
			}
		}
	}
}
