package catalogue

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// Entry is one item of a listing.
type Entry struct {
	// Name is its name, URI or URI template at the upstream.
	Name string
	Raw  string
}

type index struct {
	entries []Entry
	byName  map[string]int
	// patterns and stems are for resources and templates.
	patterns []*regexp.Regexp
	stems    map[string]bool
}

func (c *Catalogue) index(kind Kind) *index {
	c.indexed.Do(func() {
		c.indexes = map[Kind]*index{}
		for _, kind := range Kinds() {
			c.indexes[kind] = newIndex(kind, c.Lists[kind])
		}
	})
	return c.indexes[kind]
}

func newIndex(kind Kind, list string) *index {
	x, key := &index{byName: map[string]int{}, stems: map[string]bool{}}, kind.key()
	gjson.Parse(list).ForEach(func(_, item gjson.Result) bool {
		name := item.Get(key).Str
		if _, repeated := x.byName[name]; repeated || name == "" {
			return true
		}
		x.byName[name], x.entries = len(x.entries), append(x.entries, Entry{name, item.Raw})
		if kind == Resources || kind == Templates {
			x.stems[stemOf(name)], x.stems[schemeOf(name)] = true, true
		}
		if pattern, err := patternOf(kind, name); err == nil && pattern != nil {
			x.patterns = append(x.patterns, pattern)
		}
		return true
	})
	return x
}

var expression = regexp.MustCompile(`\{[^}]*\}`)

// patternOf matches the URIs of a template, as loosely as servers do.
func patternOf(kind Kind, template string) (*regexp.Regexp, error) {
	if kind != Templates {
		return nil, nil
	}
	literals := expression.Split(template, -1)
	for i := range literals {
		literals[i] = regexp.QuoteMeta(literals[i])
	}
	return regexp.Compile("(?s)^" + strings.Join(literals, ".*") + "$")
}

func schemeOf(uri string) string {
	scheme, _, _ := strings.Cut(uri, ":")
	return scheme + ":"
}

func stemOf(uri string) string {
	if u, err := url.Parse(expression.ReplaceAllString(uri, "x")); err == nil {
		return u.Scheme + "://" + u.Host
	}
	return uri
}

// Entries returns a listing's entries, each name once.
func (c *Catalogue) Entries(kind Kind) []Entry { return c.index(kind).entries }

// Find returns the text of the named entry, or "".
func (c *Catalogue) Find(kind Kind, name string) string {
	x := c.index(kind)
	if i, ok := x.byName[name]; ok {
		return x.entries[i].Raw
	}
	return ""
}

// Offers reports whether the greeting has the capability at a path.
func (c *Catalogue) Offers(path string) bool {
	capability := gjson.Get(c.Greeting, "capabilities."+path)
	return capability.IsObject() || capability.Type == gjson.True
}

// Claim is how likely it is that a URI is an upstream's. Tools may link to resources that no listing has.
type Claim int

// The claims, from the weakest up.
const (
	NoClaim Claim = iota
	HasResources
	SameScheme
	SameHost
	FitsTemplate
	Listed
)

// Claim returns the upstream's claim to a URI or a template.
func (c *Catalogue) Claim(uri string) Claim {
	resources, templates := c.index(Resources), c.index(Templates)
	if c.Find(Resources, uri) != "" || c.Find(Templates, uri) != "" {
		return Listed
	}
	for _, pattern := range templates.patterns {
		if pattern.MatchString(uri) {
			return FitsTemplate
		}
	}
	switch stem, scheme := stemOf(uri), schemeOf(uri); {
	case resources.stems[stem] || templates.stems[stem]:
		return SameHost
	case resources.stems[scheme] || templates.stems[scheme]:
		return SameScheme
	case c.Offers("resources"):
		return HasResources
	default:
		return NoClaim
	}
}
