package catalogue

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// fragile is a JSON member that would change if it were decoded and encoded again.
const fragile = `"x-unknown": {"z":9007199254740993, "a":[1.10,1E+2,"\u00e9<\/>"]}`

func array(items ...string) string { return "[" + strings.Join(items, ",") + "]" }

func withTools(tools ...string) *Catalogue {
	return New(Server{}, "", map[Kind]string{Tools: array(tools...)})
}

func TestKindsAndTheirMethods(t *testing.T) {
	for kind, want := range map[Kind]struct{ method, capability string }{
		Tools:     {"tools/list", "tools"},
		Prompts:   {"prompts/list", "prompts"},
		Resources: {"resources/list", "resources"},
		Templates: {"resources/templates/list", "resources"},
	} {
		require.EqualValues(t, want.method, kind.Method())
		require.Equal(t, want.capability, kind.Capability())
		require.Equal(t, kind, KindListedBy(kind.Method()))
	}
	require.Empty(t, KindListedBy("roots/list"))
}

func TestDigestsChangeOnlyWithWhatTheyCover(t *testing.T) {
	lists := map[Kind]string{Tools: `[{"name":"a"},{"name":"b"}]`}
	base := New(Server{Name: "docs"}, "{}", lists)
	require.Equal(t, map[Kind]int{Tools: 2, Prompts: 0, Resources: 0, Templates: 0}, base.Counts)
	require.Equal(t, "[]", string(base.List(Prompts)))

	type changes struct{ revision, content, tools bool }
	for name, c := range map[string]struct {
		other *Catalogue
		want  changes
	}{
		"nothing":       {New(base.Server, "{}", lists), changes{}},
		"the server":    {New(Server{Name: "docs", Version: "2"}, "{}", lists), changes{revision: true}},
		"the handshake": {New(base.Server, `{"a":1}`, lists), changes{revision: true}},
		"the prompts":   {New(base.Server, "{}", map[Kind]string{Tools: lists[Tools], Prompts: "[{}]"}), changes{revision: true, content: true}},
		"the tools":     {New(base.Server, "{}", map[Kind]string{Tools: "[]"}), changes{true, true, true}},
	} {
		got := changes{c.other.Revision != base.Revision, c.other.Content != base.Content, c.other.Digests[Tools] != base.Digests[Tools]}
		require.Equal(t, c.want, got, name)
	}
}

func TestEntriesHaveEachNameOnce(t *testing.T) {
	first := `{"name":"a",` + fragile + `}`
	c := withTools(first, `{"name":"a"}`, `{"title":"no name"}`, `{"name":"b"}`)
	require.Equal(t, []Entry{{"a", first}, {"b", `{"name":"b"}`}}, c.Entries(Tools))
	require.Equal(t, first, c.Find(Tools, "a"))
	require.Empty(t, c.Find(Prompts, "a"))
}

func TestReadOnly(t *testing.T) {
	const reads, writes = `{"name":"a","annotations":{"readOnlyHint":true}}`, `{"name":"a"}`
	for name, c := range map[string]struct {
		tools []string
		want  bool
	}{
		"annotated":             {[]string{`{"name":"b"}`, reads, `{"name":"c"}`}, true},
		"annotated twice":       {[]string{reads, reads}, true},
		"not listed":            {nil, false},
		"not annotated":         {[]string{writes}, false},
		"the hint is a string":  {[]string{`{"name":"a","annotations":{"readOnlyHint":"true"}}`}, false},
		"only the first of two": {[]string{reads, writes}, false},
		"only the last of two":  {[]string{writes, reads}, false},
	} {
		require.Equal(t, c.want, withTools(c.tools...).ReadOnly("a", nil), name)
	}
}

func TestOffers(t *testing.T) {
	c := New(Server{}, `{"capabilities":{"resources":{"subscribe":true,"listChanged":false},"prompts":null}}`, nil)
	for path, want := range map[string]bool{
		"resources": true, "resources.subscribe": true, "resources.listChanged": false, "prompts": false, "tools": false,
	} {
		require.Equal(t, want, c.Offers(path), path)
	}
}

func TestOnlyApprovedToolsAreListed(t *testing.T) {
	const a, b = `{"name":"a","inputSchema":{"type":"object","maximum":9007199254740993}}`, `{"name":"b"}`
	const reordered = `{"inputSchema": {"maximum":9007199254740993, "type":"object"}, "name":"a"}`
	const changed = `{"name":"a","inputSchema":{"type":"object","maximum":9007199254740992}}`
	change := func(name, approved, current string) []Change {
		return []Change{{name, json.RawMessage(approved), json.RawMessage(current)}}
	}
	for name, c := range map[string]struct {
		approved, current, listed []string
		pending                   []Change
	}{
		"nothing is approved":     {current: []string{a}, pending: change("a", "", a)},
		"a new tool":              {approved: []string{a}, current: []string{a, b}, listed: []string{a}, pending: change("b", "", b)},
		"a changed tool":          {approved: []string{a, b}, current: []string{changed, b}, listed: []string{b}, pending: change("a", a, changed)},
		"a removed tool":          {approved: []string{a, b}, current: []string{b}, listed: []string{b}},
		"keys in another order":   {approved: []string{a}, current: []string{reordered}, listed: []string{a}},
		"a second tool of a name": {approved: []string{a}, current: []string{a, changed}, listed: []string{a}},
	} {
		t.Run(name, func(t *testing.T) {
			current := New(Server{Name: "docs"}, "{}", map[Kind]string{Tools: array(c.current...), Prompts: array(b)})
			pinned := current.pinned(withTools(c.approved...).Approval())
			require.Equal(t, map[Kind]string{Tools: array(c.listed...), Prompts: array(b)}, pinned.Lists)
			require.Equal(t, c.pending, pinned.Pending)
			require.Equal(t, current.Server, pinned.Server)
			require.Equal(t, current.Handshake, pinned.Handshake)
			require.Equal(t, array(c.current...), current.Lists[Tools], "the original is not modified")
		})
	}
}
