package catalogue

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/breakwater/internal/protocol/wire"
)

func withTemplates(templates ...string) *Catalogue {
	var entries []string
	for _, template := range templates {
		entries = append(entries, wire.Object("uriTemplate", template))
	}
	return New(Server{}, "", map[Kind]string{Templates: array(entries...)})
}

// fit says how a URI fits a template: "exact", "loose" or "none".
func fit(template, uri string) string {
	switch match := withTemplates(template).Match(uri); {
	case match >= fitsExactly:
		return "exact"
	case match >= FitsTemplate:
		return "loose"
	default:
		return "none"
	}
}

func TestMatchWithoutAFittingTemplate(t *testing.T) {
	c := New(Server{}, `{"capabilities":{"resources":{}}}`, map[Kind]string{
		Resources: array(`{"uri":"https://docs.example/a"}`, `{"uri":"urn:isbn:1"}`),
		Templates: array(`{"uriTemplate":"db://main/{table}/schema"}`),
	})
	for uri, want := range map[string]Match{
		"https://docs.example/a":   Listed,
		"db://main/{table}/schema": Listed,
		"https://docs.example/b":   SameHost,
		"db://main/users":          SameHost,
		"urn:isbn:2":               SameHost,
		"https://wiki.example/a":   SameScheme,
		"db://%zz":                 SameScheme,
		"file:///a":                HasResources,
		"":                         HasResources,
	} {
		require.Equal(t, want, c.Match(uri), uri)
	}
	require.Equal(t, NoMatch, new(Catalogue).Match("file:///a"))
}

func TestHowAURIFitsATemplate(t *testing.T) {
	for _, c := range []struct{ template, uri, want string }{
		{"u://{id}", "u://7", "exact"},
		{"u://{id}", "u://", "exact"},
		{"u://{id}", "u://a%2Fb", "exact"},
		{"u://{id}", "u://a/b", "loose"},
		{"u://{id}/posts", "u://7/posts/1", "none"},
		{"u://{id}", "xu://7", "none"},
		{"u://{id}.txt", "u://7-txt", "none"},
		{"u://{+path}", "u://a/b", "exact"},
		{"u://a{/path*}", "u://a/b/c", "exact"},
		{"u://a{#part}", "u://a#b/c", "exact"},
		{"u://{path*}", "u://a/b", "exact"},
		{"u://a{?q,n}", "u://a?q=1&n=2", "exact"},
		{"u://a{?q}", "u://a?q=b/c", "loose"},

		// Clients often leave a value unencoded.
		{"u://{id}", "u://ann@example.com:1", "exact"},
		{"u://{id}", "u://café 100%\n", "exact"},
		{"u://{+path}", "u://my files/é", "exact"},
		{"u://{id}20", "u://a ", "none"},

		// These templates are not valid RFC 6570.
		{"u://{user-id}", "u://7", "exact"},
		{"u://{user-id}", "u://7/8", "loose"},
		{"u://my files/{}", "u://my files/a", "exact"},
		{"u://100%/{id}", "u://100%/7", "exact"},
		{"u://{id}/{open", "u://7/{open", "exact"},
		{"u://{open", "u://7", "none"},
		{"u://(}[{id}", "u://(}[7", "exact"},
	} {
		require.Equal(t, c.want, fit(c.template, c.uri), "%q and %q", c.template, c.uri)
	}
}

func TestCloserTemplateRanksHigher(t *testing.T) {
	for name, c := range map[string]struct{ uri, closer, other string }{
		"longer literal text":              {"f://w/a", "f://w/{+path}", "f://{+path}"},
		"longer literal text, both loose":  {"f://w/a/b", "f://w/{name}", "f://{name}"},
		"longer literal text, raw value":   {"db://t/a:b c", "db://t/{name}", "db://{+rest}"},
		"longer literal text, not valid":   {"db://t/a", "db://t/{table-name}", "db://{+rest}"},
		"literal text counts as written":   {"u://:::/abcd", "u://{a}/abcd", "u://:::/{b}"},
		"exact before loose":               {"u://7/posts", "u://{id}/posts", "u://{id}"},
		"exact before a longer loose text": {"f://long/a/b", "f://{+path}", "f://long/{name}"},
	} {
		closer, other := withTemplates(c.closer).Match(c.uri), withTemplates(c.other).Match(c.uri)
		require.GreaterOrEqual(t, other, FitsTemplate, name)
		require.Greater(t, closer, other, name)
		require.Less(t, closer, Listed, name)
		require.Equal(t, closer, withTemplates(c.other, "{", c.closer, c.other+"{x}").Match(c.uri), "%s: the best template counts", name)
	}
}

func TestOnlySoManyTemplatesAreCompiled(t *testing.T) {
	for suffix, want := range map[string]int{
		strings.Repeat("{}", maxVariables):       maxTotalVariables / maxVariables,
		strings.Repeat("{}", maxVariables+1):     0,
		strings.Repeat("x", maxTemplateLength-7): maxTotalLength / maxTemplateLength,
	} {
		var templates []string
		for i := range want + 1 {
			templates = append(templates, fmt.Sprintf("u://%03d%s", i, suffix))
		}
		c := withTemplates(templates...)
		require.Len(t, c.Entries(Templates), want+1)
		require.Len(t, c.index().patterns, 2*want)
	}
}

func TestNoTemplateBreaksTheOthers(t *testing.T) {
	const valid = "u://{id}"
	want := withTemplates(valid).Match("u://7")
	for _, size := range []int{maxTemplateLength, 1 << 20} {
		require.Equal(t, want, withTemplates(strings.Repeat("{}", size/2), valid).Match("u://7"))
	}
	rapid.Check(t, func(t *rapid.T) {
		template := rapid.OneOf(rapid.String(), rapid.StringMatching(`[{}%+*:,/a ]*`)).Draw(t, "template")
		require.GreaterOrEqual(t, withTemplates(template, valid).Match("u://7"), want)
	})
}

func TestOnlySlashesAndLiteralTextDecideTheFit(t *testing.T) {
	texts := rapid.StringMatching(`(a|2F|/|%|%2F|\+| |,|:|\?|é|\n){0,3}`)
	patterns := map[string]string{
		"{a}": "[^/]*", "{?a,b}": "[^/]*", "{.a}": "[^/]*", "{a:1}": "[^/]*", "{a-b}": "[^/]*",
		"{+a}": ".*", "{#a}": ".*", "{/a}": ".*", "{a*}": ".*",
	}
	expressions := rapid.SampledFrom([]string{"{a}", "{?a,b}", "{.a}", "{a:1}", "{a-b}", "{+a}", "{#a}", "{/a}", "{a*}"})
	rapid.Check(t, func(t *rapid.T) {
		template, exact, uri := "u:", "u:", "u:"
		for _, expression := range rapid.SliceOfN(expressions, 1, 3).Draw(t, "expressions") {
			literal := texts.Draw(t, "literal")
			template += expression + literal
			exact += patterns[expression] + regexp.QuoteMeta(literal)
			uri += texts.Draw(t, "value") + rapid.OneOf(rapid.Just(literal), texts).Draw(t, "after the value")
		}
		want := "none"
		if regexp.MustCompile("(?s)^" + exact + "$").MatchString(uri) {
			want = "exact"
		} else if regexp.MustCompile("(?s)^" + strings.ReplaceAll(exact, "[^/]", ".") + "$").MatchString(uri) {
			want = "loose"
		}
		require.Equal(t, want, fit(template, uri), "%q and %q", template, uri)
	})
}
