package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMistakesAboutToolsNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"    tool_settings:\n      a: {name: x}\n      b: {name: x}":         `:6: tool_settings: "a" and "b" would both be called "x"`,
		"    tool_settings:\n      a: {name: b}\n      b: {read_only: true}": `:6: tool_settings: "a" and "b" would both be called "b"`,
		"    tool_settings: {a: {name: 'x y'}}":                              ":4: tool_settings of \"a\": name",
		"    tool_settings: {a: {readonly: true}}":                           `did you mean "read_only"`,
		"defaults: {tool_settings: {a: {}}}":                                 ":4: tool_settings belong to one upstream",
		"toolsets:\n  s:\n    tools:\n    - docs":                            `:7: tool set "s": tools: "docs" must have the form UPSTREAM/TOOL`,
		"toolsets: {s: {tools: ['docs/(a|b)']}}":                             "cannot match",
		"toolsets: {s: {tools: ['docs/get_.*']}}":                            "cannot match",
		"toolsets: {s: {search: true}}":                                      "needs tools",
		"toolsets: {s: {tools: [], read_olny: true}}":                        `did you mean "read_only"`,
		"toolsets: {'a/b': {tools: []}}":                                     "cannot name a tool set",
	} {
		require.ErrorContains(t, allMistakes(Source("mcpServers:\n  docs:\n    url: https://docs\n"+text).Load()), want, text)
	}
}

func TestToolSettingsAreRead(t *testing.T) {
	cfg := mustParse(t, "mcpServers: {docs: {url: 'https://docs', keep_result: 1m, tool_settings: {a: {name: b, call_timeout: 10m, keep_result: 0}, b: {name: a}}}}")
	u := cfg.Upstreams[0]
	require.Empty(t, cfg.Mistakes, "two tools may swap their names")
	require.Equal(t, []time.Duration{10 * time.Minute, 3 * time.Minute, 10 * time.Minute, 0, time.Minute},
		[]time.Duration{u.CallTimeoutOf("a"), u.CallTimeoutOf("b"), u.LongestCallTimeout(), u.KeepResultOf("a"), u.KeepResultOf("b")})
}

func TestUnreadableRestrictionOpensNothing(t *testing.T) {
	cfg := mustParse(t, `{"mcpServers":{},"toolsets":{"s":{"tools":"*","read_only":"${UNSET}"}},"callers":{"a":{"key":"k","read_only":"${UNSET}"}}}`)
	require.Empty(t, cfg.ToolSets["s"].Tools)
	require.False(t, cfg.Access.Callers[0].AllowsAnything())

	last := mustParse(t, "mcpServers: {docs: {url: 'https://docs'}}")
	edited := mustParse(t, "mcpServers: {docs: {url: 'https://docs', tool_settings: {a: {read_only: false, call_timeout: 5}}}}")
	require.NotEmpty(t, edited.WithLastGood(last).Upstreams[0].Problem, "the old entry would still count the tool as read-only")
}

func TestPatternThatCannotDoWhatIsMeantIsAWarning(t *testing.T) {
	cfg, err := Source(`mcpServers: {fs: {url: "http://a", tool_settings: {write_file: {name: save}, "get_*": {read_only: true}}}}
callers: {ci: {key: k, deny: [fs/save, fs/write_file, wiki/save]}}
toolsets: {s: {tools: [fs/*], instructions: "${NOT_SET_ANYWHERE}"}}`).Load()
	require.NoError(t, err)
	require.Len(t, cfg.Warnings, 2)
	require.Contains(t, cfg.Warnings[0], `"get_*" is no pattern`)
	require.Contains(t, cfg.Warnings[1], `caller "ci": "fs/save" has the new name of a tool, but patterns go by the upstream's own; write "fs/write_file"`)
	require.Contains(t, cfg.Problem, "NOT_SET_ANYWHERE")
	require.Len(t, cfg.ToolSets["s"].Tools, 1, "instructions restrict nothing")
}
