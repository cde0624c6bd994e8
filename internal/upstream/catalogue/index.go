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
	patterns []pattern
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
		if kind == Templates {
			x.patterns = append(x.patterns, patternsOf(name)...)
		}
		return true
	})
	return x
}

var expression = regexp.MustCompile(`\{[^}]*\}`)

type pattern struct {
	*regexp.Regexp
	claim Match
}

// patternsOf matches the URIs of a template as RFC 6570 has them, and as loosely as some servers do.
func patternsOf(template string) (patterns []pattern) {
	literals, expressions := expression.Split(template, -1), expression.FindAllString(template, -1)
	length := Match(min(len(strings.Join(literals, "")), 1<<16))
	for claim, simple := range map[Match]string{FitsTemplate: ".*", fitsExactly: "[^/]*"} {
		var text strings.Builder
		for i, e := range expressions {
			if text.WriteString(regexp.QuoteMeta(literals[i])); strings.ContainsAny(e, "+#/*") {
				text.WriteString(".*")
			} else {
				text.WriteString(simple)
			}
		}
		if compiled, err := regexp.Compile("(?s)^" + text.String() + regexp.QuoteMeta(literals[len(expressions)]) + "$"); err == nil {
			patterns = append(patterns, pattern{compiled, claim + length})
		}
	}
	return patterns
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
	capability := gjson.Get(c.Handshake, "capabilities."+path)
	return capability.IsObject() || capability.Type == gjson.True
}

// Match is how likely it is that a URI is an upstream's. Tools may link to resources that no listing has.
type Match int

// The claims, from the weakest up.
const (
	NoMatch Match = iota
	HasResources
	SameScheme
	SameHost
	// A template's claim grows with the length of its literal text.
	FitsTemplate
	fitsExactly Match = 1 << 20
	Listed      Match = 1 << 21
)

// Match returns the upstream's claim to a URI or a template.
func (c *Catalogue) Match(uri string) Match {
	resources, templates := c.index(Resources), c.index(Templates)
	if c.Find(Resources, uri) != "" || c.Find(Templates, uri) != "" {
		return Listed
	}
	best := NoMatch
	for _, p := range templates.patterns {
		if p.claim > best && p.MatchString(uri) {
			best = p.claim
		}
	}
	switch stem, scheme := stemOf(uri), schemeOf(uri); {
	case best != NoMatch:
		return best
	case resources.stems[stem] || templates.stems[stem]:
		return SameHost
	case resources.stems[scheme] || templates.stems[scheme]:
		return SameScheme
	case c.Offers("resources"):
		return HasResources
	default:
		return NoMatch
	}
}
