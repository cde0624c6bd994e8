package catalogue

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/yosida95/uritemplate/v3"
)

// Match ranks how likely a URI is to belong to an upstream. Tools may return URIs that are in no listing.
type Match int

// The ranks, from the weakest up.
const (
	NoMatch Match = iota
	HasResources
	SameScheme
	SameHost
	// FitsTemplate is a loose fit: a simple {var} spans slashes, as some servers allow.
	// The length of the template's literal text is added to this rank and to fitsExactly.
	FitsTemplate
	fitsExactly Match = 1 << 20
	Listed      Match = 1 << 21
)

// Match ranks the upstream as the owner of a URI or a template.
func (c *Catalogue) Match(uri string) Match {
	if c.Find(Resources, uri) != "" || c.Find(Templates, uri) != "" {
		return Listed
	}
	x, encoded, best := c.index(), encode(uri), NoMatch
	for _, p := range x.patterns {
		if p.rank > best && p.MatchString(encoded) {
			best = p.rank
		}
	}
	switch {
	case best != NoMatch:
		return best
	case x.origins[originOf(uri)]:
		return SameHost
	case x.origins[schemeOf(uri)]:
		return SameScheme
	case c.Offers("resources"):
		return HasResources
	default:
		return NoMatch
	}
}

// These bound the memory of the regular expressions. A template beyond them is listed, but not matched.
const (
	// maxTemplateLength also keeps a template's rank within its class.
	maxTemplateLength = 1 << 16
	maxVariables      = 32
	// maxTotalLength and maxTotalVariables are for all of a catalogue's templates together.
	maxTotalLength    = 256 << 10
	maxTotalVariables = 4096
)

func (x *index) addTemplate(template string) {
	variables := strings.Count(template, "{")
	tooLarge := len(template) > maxTemplateLength || variables > maxVariables
	if tooLarge || x.totalLength+len(template) > maxTotalLength || x.totalVariables+variables > maxTotalVariables {
		return
	}
	x.totalLength, x.totalVariables = x.totalLength+len(template), x.totalVariables+variables
	x.patterns = append(x.patterns, patternOf(template, "{v}", fitsExactly), patternOf(template, "{+v}", FitsTemplate))
}

var expression = regexp.MustCompile(`\{[^}]*\}`)

// pattern matches URIs that have gone through encode.
type pattern struct {
	*regexp.Regexp
	rank Match
}

// patternOf rewrites a template as valid RFC 6570, since servers publish templates such as "my files/{file-id}".
// An expression that may expand to a slash becomes {+v}, and any other becomes simple.
func patternOf(template, simple string, rank Match) pattern {
	literals := expression.Split(template, -1)
	parts := []string{encode(literals[0])}
	for i, e := range expression.FindAllString(template, -1) {
		variable := simple
		if strings.ContainsAny(e, "+#/*") {
			variable = "{+v}"
		}
		parts = append(parts, variable, encode(literals[i+1]))
	}
	return pattern{uritemplate.MustNew(strings.Join(parts, "")).Regexp(), rank + Match(len(strings.Join(literals, "")))}
}

var queryToPath = strings.NewReplacer("%2F", "/", "+", "%20")

// encode percent-encodes all but slashes. RFC 6570 matches only encoded values, and clients often send raw ones.
func encode(text string) string { return queryToPath.Replace(url.QueryEscape(text)) }

func schemeOf(uri string) string {
	scheme, _, _ := strings.Cut(uri, ":")
	return scheme + ":"
}

func originOf(uri string) string {
	if u, err := url.Parse(expression.ReplaceAllString(uri, "x")); err == nil {
		return u.Scheme + "://" + u.Host
	}
	return uri
}
