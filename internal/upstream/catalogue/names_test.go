package catalogue

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/breakwater/internal/testing/testkit"
)

func TestMain(m *testing.M) { testkit.SeededMain(m) }

// Clients store these names, so no release may change them.
func TestQualify(t *testing.T) {
	for _, c := range []struct{ upstream, name, want string }{
		{"docs", "search", "docs__search"},
		{"docs", "a__b-C", "docs__a__b-C"},
		{"docs", "a.b", "docs__a_b-1d0c73dc"},
		{"docs", "café", "docs__caf_-9241ee29"},
		{"docs", "exactly-the-limit-", "docs__exactly-the-limit-"},
		{"docs", "one-above-the-limit", "docs__one-above-cfe589ed"},
		{"docs_", "a", "docs_-604f97__a-5867a004"},
		{"a-rather-long-upstream", "a", "a-rat-69abf4__a-2da12425"},
	} {
		require.Equal(t, c.want, Qualify(c.upstream, c.name, 24))
	}
}

func TestQualifiedNamesAreLegalShortStableAndDistinct(t *testing.T) {
	// Small alphabets and long shared prefixes give the names that are most likely to collide.
	upstreams := rapid.StringMatching(`(a|a{40})(_?[ab-]){0,3}_?`)
	names := rapid.OneOf(rapid.StringMatching(`(x{130})?[ab_./ é-]{1,4}`), rapid.StringN(1, 200, -1))
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(24, 128).Draw(t, "limit") // what the config allows
		tools := rapid.SliceOfNDistinct(names, 1, 30, rapid.ID).Draw(t, "tools")
		owners := map[string][2]string{}
		for _, upstream := range rapid.SliceOfNDistinct(upstreams, 1, 10, rapid.ID).Draw(t, "upstreams") {
			for _, tool := range tools {
				qualified := Qualify(upstream, tool, limit)
				require.Regexp(t, `^[A-Za-z0-9_-]+$`, qualified)
				require.LessOrEqual(t, len(qualified), limit)
				require.Zero(t, owners[qualified], "%q of %q has the same name", tool, upstream)
				owners[qualified] = [2]string{upstream, tool}

				prefix, _, _ := strings.Cut(qualified, Separator)
				require.Contains(t, []string{upstream, Prefix(upstream, limit)}, prefix, "a call is routed by the prefix")
			}
		}
		for qualified, owner := range owners {
			require.Equal(t, qualified, Qualify(owner[0], owner[1], limit))
		}
	})
}

func TestQualifiedRenamesOnlyToolsAndPrompts(t *testing.T) {
	const resource = `{"uri":"a:b","name":"r"}`
	c := New(Server{}, "", map[Kind]string{
		// The second tool has the name that the first is changed to.
		Tools:     array(`{`+fragile+`,"name":"a.b","inputSchema":{"type":"object"}}`, `{"name":"a_b-1d0c73dc"}`),
		Prompts:   array(`{"name":"one-above-the-limit"}`),
		Resources: array(resource),
	})
	q := c.Qualified("docs", 48, nil)
	require.Equal(t, []Entry{{"a.b", `{` + fragile + `,"name":"docs__a_b-1d0c73dc","inputSchema":{"type":"object"}}`}}, q.Entries[Tools])
	require.Equal(t, []Entry{{"a:b", resource}}, q.Entries[Resources])
	require.Equal(t, map[Kind]map[string]string{
		Tools: {"docs__a_b-1d0c73dc": "a.b"}, Prompts: {"docs__one-above-the-limit": "one-above-the-limit"},
	}, q.Names)

	require.Same(t, q, c.Qualified("docs", 48, nil))
	require.NotEqual(t, q.Names[Prompts], c.Qualified("docs", 24, nil).Names[Prompts])
}
