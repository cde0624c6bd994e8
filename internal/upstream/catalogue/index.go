package catalogue

import "github.com/tidwall/gjson"

// Entry is one item of a listing.
type Entry struct {
	// Name is the entry's name, URI or URI template at the upstream.
	Name string
	Raw  string
}

// index finds a catalogue's entries by name and by URI.
type index struct {
	entries  map[Kind][]Entry
	byName   map[Kind]map[string]string
	readOnly map[string]bool
	// patterns come from the templates. origins has the scheme and the origin of each resource and template.
	patterns []pattern
	origins  map[string]bool
	// These are the sums over the templates that have patterns.
	totalLength, totalVariables int
}

func (c *Catalogue) index() *index {
	c.indexOnce.Do(func() {
		c.indexed = index{entries: map[Kind][]Entry{}, byName: map[Kind]map[string]string{}, origins: map[string]bool{}}
		c.indexed.readOnly = readOnlyHints(c.Lists[Tools])
		for _, kind := range Kinds() {
			c.indexed.add(kind, c.Lists[kind])
		}
	})
	return &c.indexed
}

func (x *index) add(kind Kind, list string) {
	x.byName[kind] = map[string]string{}
	for _, item := range gjson.Parse(list).ForEach {
		name := item.Get(kind.key()).Str
		if name == "" || x.byName[kind][name] != "" {
			continue
		}
		x.byName[kind][name] = item.Raw
		x.entries[kind] = append(x.entries[kind], Entry{name, item.Raw})
		if kind == Resources || kind == Templates {
			x.origins[originOf(name)], x.origins[schemeOf(name)] = true, true
		}
		if kind == Templates {
			x.addTemplate(name)
		}
	}
}

// Entries returns a listing's entries, each name once.
func (c *Catalogue) Entries(kind Kind) []Entry { return c.index().entries[kind] }

// Find returns the text of the named entry, or "".
func (c *Catalogue) Find(kind Kind, name string) string { return c.index().byName[kind][name] }

// Offers reports whether the handshake result has the capability at a path.
func (c *Catalogue) Offers(path string) bool {
	capability := gjson.Get(c.Handshake, "capabilities."+path)
	return capability.IsObject() || capability.Type == gjson.True
}
