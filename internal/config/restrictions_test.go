package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRestrictionsInAnEntry(t *testing.T) {
	for keys, want := range map[string]string{
		"include_tools: [a, 'b_**', a], exclude_tools: 'b_?'": "only a, b_*; without b_?",
		"include_tools: []":                               "no tools",
		"includeTools: [a], excludeTools: [b]":            "only a; without b",
		"disabledTools: [a, b c], exclude_tools: [d]":     "without d, a, b?c",
		"disabledTools: [], includeTools: null":           "",
		"allowed-tools: [a], blocked_tools: [b]":          "only a; without b",
		"tools: ['*']":                                    "",
		"tools: []":                                       "no tools",
		"tools: 'a, b'":                                   "only a, b",
		"tools: [{name: a}, {name: b, enabled: false}]":   "only a",
		"tools: {include: [a], exclude: [b]}":             "only a; without b",
		"tools: {a: false, b: true, c: {disabled: true}}": "without a, c",
		"autoApprove: [a], alwaysAllow: [b], allowInsecure: true, readOnly: false, blockedPaths: [], isolation: {enabled: false}": "",
	} {
		require.Equal(t, strings.TrimSpace("a http://a "+want), outline(mustParse(t, "mcpServers: {a: {url: 'http://a', "+keys+"}}")), keys)
	}
	for _, keys := range []string{
		"toolFilter: {allow: [a]}", "options: {toolFilter: {mode: block}}", "readOnly: true", "sandboxEnabled: true", "allowedPaths: []", "hiddenTools: [a]",
		"tools: {unheardOf: [a]}", "includeTools: [a], tools: [b]", "excludeTools: {a: 1}", "excludeTools: ['${UNSET}']", "disabled: '${UNSET}'",
	} {
		cfg := mustParse(t, "mcpServers: {a: {url: 'http://a', "+keys+"}, b: {url: 'http://b'}}")
		require.Equal(t, "a misconfigured / b http://b", outline(cfg), keys)
	}
}

func TestRestrictionsOutsideTheEntries(t *testing.T) {
	const unusable = "misconfigured"
	for setting, want := range map[string][2]string{
		"mcp: {excluded: [Team Wiki]}":                                                     {"", "disabled"},
		"mcp: {allowed: [docs]}":                                                           {"", "disabled"},
		"mcp: {allowed: []}":                                                               {"disabled", "disabled"},
		"excludeMCPServers: [DOCS]":                                                        {"disabled", ""},
		"deniedMcpServers: [{serverName: docs}]":                                           {"disabled", ""},
		"mcpSettings: {allowedDomains: ['*.example.org']}":                                 {"", "disabled"},
		"mcpSettings: {allowedDomains: ['http://wiki:81']}":                                {"disabled", ""},
		"excludeTools: [erase, docs__move, 'shell(rm)']":                                   {"without erase, move", "without erase"},
		"permissions: {deny: [mcp__docs__erase, mcp__Team_Wiki, Bash(x)]}":                 {"without erase", "without *"},
		"tools: {'docs*': false, write: false}":                                            {"without *", ""},
		"permission: {'*_erase': deny, docs_read: ask}":                                    {"without *_erase, erase", "without *_erase, erase"},
		"permission: {'*': deny, 'docs_*': allow, docs_erase: deny}":                       {"without erase", "without *"},
		"tools: [fs_read, '@docs/find']":                                                   {"only find", "no tools"},
		"tools: {sandbox: false, core: [x]}\nallowedTools: [x]\nenabledMcpjsonServers: []": {"", ""},

		"allowedMcpServers: [{serverName: docs}, {serverUrl: 'http://*'}]": {"", unusable},
		"deniedMcpServers: [{serverCommand: [npx]}]":                       {unusable, unusable},
		"amp.mcpPermissions: [{matches: {url: '*'}, action: reject}]":      {unusable, unusable},
		"blockedMcpServers: [docs]":                                        {unusable, unusable},
		"mcp: {blocklist: [docs]}":                                         {unusable, unusable},
		"includeTools: [find]":                                             {unusable, unusable},
		"mcp: {excluded: [' docs ']}":                                      {"disabled", ""},
		"mcp: {excluded: ['${WORD}']}":                                     {unusable, unusable},
		"forbiddenTools: [erase]":                                          {unusable, unusable},
		"defaults: {readOnly: true}":                                       {unusable, unusable},
	} {
		cfg := mustParse(t, "mcpServers: {docs: {url: 'https://docs.example.org'}, Team Wiki: {url: 'http://wiki:81'}}\n"+setting)
		for i, u := range cfg.Upstreams {
			got := strings.TrimPrefix(strings.TrimPrefix(outline(Config{Upstreams: []Upstream{u}}), u.Name+" "), u.URL)
			require.Equal(t, want[i], strings.TrimSpace(got), "%s: %s", setting, u.Name)
		}
	}
	cfg := mustParse(t, "mcpServers: {docs: {url: 'http://d'}}\nmcp: {excluded: [dcos]}")
	require.Equal(t, []string{`line 2: in mcp.excluded, "dcos" names no upstream`}, cfg.Warnings)
}

func TestBadPatternsAreRefused(t *testing.T) {
	var many []string
	for i := range maxPatterns + 1 {
		many = append(many, fmt.Sprint("tool", i))
	}
	for list, want := range map[string]string{
		`[""]`: "is empty", `["a,b"]`: "not a pattern", `["a b"]`: "not a pattern", `["delete_.*"]`: "not a pattern", `["^a"]`: "not a pattern",
		`["!a"]`: "not a pattern", `["{a}"]`: "not a pattern", `["a\u200b"]`: "not a pattern", `[["a"]]`: "single value", `{"a":1}`: "single value",
		`["` + strings.Repeat("a", maxPatternLength+1) + `"]`: "longer than 256", string(encode(many)): "more than 1000",
	} {
		for _, key := range []string{"include_tools", "exclude_tools"} {
			cfg := mustParse(t, fmt.Sprintf("{\"mcpServers\": {\"a\": {\"url\": \"http://a\",\n%q: %s}}}", key, list))
			require.Regexp(t, "^line 2: "+key+".*"+want, cfg.Upstreams[0].Problem)
			_, err := cfg.Define("b", Definition{"url": encode("http://b"), key: []byte(list)})
			require.ErrorContains(t, err, want)
		}
	}
}

func TestFiltersAndTheDefaults(t *testing.T) {
	origin := testOrigin
	origin.Portable = true
	cfg, err := Parse([]byte(`
defaults: {include_tools: [a], exclude_tools: [b]}
mcpServers:
  plain: {url: 'http://x'}
  own: {url: 'http://x', include_tools: [], exclude_tools: [], colour: red}
  editor: {url: 'http://x', includeTools: [c], disabledTools: [d]}`), origin)
	require.NoError(t, err)
	require.Equal(t, "plain http://x only a; without b / own http://x no tools / editor http://x only c; without b, d", outline(cfg))
	for _, u := range cfg.Upstreams {
		for _, d := range []Definition{cfg.Definitions[u.Name], u.RedactedDefinition()} {
			added, err := Config{}.Define(u.Name, d)
			require.NoError(t, err)
			require.Equal(t, u.Tools, added.Tools)
		}
	}

	added, err := cfg.Define("added", Definition{"url": encode("http://x"), "include_tools": encode("c")})
	require.NoError(t, err)
	require.Equal(t, ToolFilter{Include: []string{"c"}, Exclude: []string{"b"}}, added.Tools)
}
