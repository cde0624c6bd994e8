package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// allMistakes returns what `breakwater check` fails on.
func allMistakes(cfg Config, err error) error {
	if cfg.Mistakes != nil {
		return errors.New(strings.Join(cfg.Mistakes, "\n"))
	}
	return err
}

func mustParse(t *testing.T, document string) Config {
	t.Helper()
	cfg, err := Parse([]byte(document), testOrigin)
	require.NoError(t, err, document)
	return cfg
}

// outline describes each upstream by what differs from a plain one.
func outline(cfg Config) string {
	var lines []string
	for _, u := range cfg.Upstreams {
		words := []string{u.Name, u.URL}
		if u.Bridged != nil {
			words = append(words, cmp.Or(strings.Join(u.Bridged.Command, "|"), "sse"), strings.Join(u.Bridged.Env, "|"))
		}
		if len(u.Headers) > 0 {
			words = append(words, fmt.Sprint(u.Headers))
		}
		if u.StartupMode != Active {
			words = append(words, string(u.StartupMode))
		}
		words = append(words, u.Tools.String())
		if u.Problem != "" && !u.NeedsOnlyBridge() {
			words = []string{u.Name, "misconfigured"}
		}
		lines = append(lines, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	return strings.Join(lines, " / ")
}

const sampleTOML = `# settings
model = "any"

[mcp_servers.wiki]
url = "http://w"
bearer_token_env_var = "WORD"
http_headers = { X-Team = "7" }
env_http_headers = { X-Key = "WORD", X-Optional = "UNSET" }
enabled_tools = [
  "find", "read",
]
disabled_tools = ["read"]

[mcp_servers."My Notes"]
command = 'notes'
args = ["--port", 8_080]
env_vars = ["WORD", "UNSET"]
enabled = false
[mcp_servers."My Notes".env]
LOG = "off"
[mcp_servers.wiki.tools.erase]
enabled = false
[mcp_servers.wiki.tools.find]
approval_mode = "prompt"
`

func TestShapesOfOtherPrograms(t *testing.T) {
	for document, want := range map[string]string{
		sampleTOML: "wiki http://w map[Authorization:Bearer hunter2 X-Key:hunter2 X-Team:7] only find, read; without read, erase / " +
			"my-notes notes|--port|8080 WORD=hunter2|LOG=off disabled",
		"[[mcp_servers]]\nname = 'a'\nurl = 'http://a'\n[mcp_servers.headers]\nK = 'v'\n[[mcp_servers]]\nname = 'b'\nurl = 'http://b'": "a http://a map[K:v] / b http://b",

		`{"$schema": "x", "proxy": {"url": "http://a"}, "b": {"command": "b"}}`:                                                 "proxy http://a / b b",
		`{"mcp": {"a": {"type": "local", "command": ["run", "a"], "environment": {"K": "{env:WORD}"}}, "timeout": 5}}`:          "a run|a K=hunter2",
		`{"mcp": {"a": {"type": "remote", "url": "http://a/sse", "oauth": false}, "b": {"enabled": false}}}`:                    "a http://a/sse sse / b misconfigured",
		`{"proxy": "", "context_servers": {"a": {"command": {"path": "a", "args": ["1"], "env": {"K": "v"}}}}}`:                 "a a|1 K=v",
		`{"context_servers": {"a": {"source": "extension", "settings": {}}, "b": {"url": "http://b"}}}`:                         "a misconfigured / b http://b",
		`{"amp.mcpServers": {"a": {"command": "npx -y a"}}, "editor.fontSize": 1}`:                                              "a npx|-y|a",
		`{"mcpServers": {"a": {"command": "/my programs/a"}}, "servers": {"b": {"baseUrl": "http://b", "isActive": false}}}`:    "a /my programs/a / b http://b disabled",
		`{"customizations": {"vscode": {"mcp": {"servers": {"a": {"url": "http://a", "type": "HTTP"}}}}}}`:                      "a http://a",
		`{"mcpServers": {"//": "note", "a": {"transport": {"type": "sse", "url": "http://a"}, "//": 1, "//": 2}}}`:              "a http://a sse",
		`{"mcpServers": {"a": {"url": "http://a", "headers": {"Content-Type": "application/json"}}}}`:                           "a http://a",
		`{"mcpServers": {"a": {"type": "websocket", "url": "http://a"}, "b": {"url": "http://b/{file:key}"}}}`:                  "a misconfigured / b misconfigured",
		`{"mcpServers": {"a": {"url": "http://a/${config:x.y}"}, "b": {"command": "b", "args": ["x${/}y"]}}}`:                   "a misconfigured / b b|x" + string(filepath.Separator) + "y",
		"extensions:\n dev: {type: builtin}\n a: {type: stdio, cmd: a, envs: {K: v}, available_tools: []}\n b: {uri: http://b}": "a a K=v / b http://b",
		"mcpServers:\n- uses: hub/x\n- name: A b\n  url: http://a\n  requestOptions: {headers: {K: '${{ secrets.WORD }}'}}":     "a-b http://a map[K:hunter2]",
	} {
		cfg := mustParse(t, document)
		require.Empty(t, cfg.Mistakes, document)
		require.Equal(t, want, outline(cfg), document)
	}
}

func TestTOMLMistakesNameTheirLine(t *testing.T) {
	for document, want := range map[string]string{
		"[mcp_servers.a]\nurl = 'http://a'\n\ncall_timout = '1s'":           `mcp.conf:4: unknown key "call_timout"`,
		"[mcp_servers.a]\nurl = 'http://a'\ninclude_tools = ['a',\n 'b c']": `mcp.conf:4: include_tools: "b c" is not a pattern`,
		"[mcp_servers.a]\nurl = 'http://a'\nurl = 'http://b'":               "not valid TOML: line 3",
		"[mcp_servers.a]\nbearer_token = hunter2":                           "not valid TOML: line 2",
		"[mcp_servers.a]\nbearer_token = 1hunter2":                          "not valid TOML: line 2",
		"[mcp_servers.a]\nbearer_token = 22222222222222222222222":           "not valid TOML: line 2",
	} {
		err := allMistakes(Parse([]byte(document), testOrigin))
		require.ErrorContains(t, err, want, document)
		require.NotRegexp(t, "hunter2|2222", err.Error())
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, document := range []string{sampleTOML, sampleJSON} {
		for _, saved := range []string{"\uFEFF" + document, strings.ReplaceAll(document, "\n", "\r\n"), strings.ReplaceAll(document, "\n", "\r")} {
			require.Equal(t, outline(mustParse(t, document)), outline(mustParse(t, saved)))
		}
		_, err := Parse([]byte("```json\n"+document+"\n```"), testOrigin)
		require.ErrorContains(t, err, "Markdown code fence")
	}
	_, err := Parse([]byte("[mcp_servers.a]\nurl =\u00a0'http://a'"), testOrigin)
	require.ErrorContains(t, err, "line 2 has a no-break space")
	require.Equal(t, "a http://a", outline(mustParse(t, `{"a": {"url": "http://a", "type": null, "command": null, "disabled": null}}`)))
}

func TestWhatRejectsTheFileAndWhatOneUpstream(t *testing.T) {
	const file = "mcpServers:\n  good: {url: 'http://g'}\n  other:\n    url: http://o\n    "
	for _, rest := range []string{
		"ulr: x", "callTimeout: 1s", "header: {}", "disabeld: true", "excludeTool: [x]", "oauth: {clientid: x}", //nolint:misspell // slips on purpose
		"\ncalers: {}", "\ncallers: {a: {key: k, colour: red}}", "\njwt: {colour: red}", "\ndefaults: {call_timeout: 5}",
		"\ndefaults: {disabled: true}", "\ndefaults: {disabledTools: [x]}", "\nexclude_tools: [x]",
	} {
		_, err := Parse([]byte(file+rest), testOrigin)
		require.Error(t, err, rest)
	}
	for _, rest := range []string{"call_timeout: 5", "startup_mode: off", "headers: [a]", "command: b", "oauth: {colour: red}", "exclude_tools: ['[a]']"} {
		cfg := mustParse(t, file+rest)
		require.Equal(t, "good http://g / other misconfigured", outline(cfg), rest)
		require.Regexp(t, `^line [35]: `, cfg.Upstreams[1].Problem)
		require.Len(t, cfg.Mistakes, 1)
		require.NotEmpty(t, cfg.Upstreams[1].StartupMode)
	}
	require.False(t, mustParse(t, "mcpServers: {a: {command: a, call_timeout: 5}}").Upstreams[0].NeedsOnlyBridge())
}

func TestUnknownKeysGetOneWarning(t *testing.T) {
	cfg := mustParse(t, "colour: red\ntheme: dark\nmcpServers:\n  a: {url: 'http://a', id: 1, tags: [x], timeout: 5}\n  b: {url: 'http://b', id: 2}")
	require.Equal(t, "a http://a / b http://b", outline(cfg))
	require.Equal(t, []string{`unknown keys are ignored: "colour" (line 1), "id" (line 4), "tags" (line 4)`}, cfg.Warnings)

	for _, key := range []string{"colour", "excludeTools", "timeout", alsoExclude} {
		_, err := cfg.Define("c", Definition{"url": encode("http://c"), key: encode("x")})
		require.ErrorContains(t, err, "unknown key", "the admin API ignores nothing")
	}
}

func TestBareVariables(t *testing.T) {
	for written, want := range map[string]struct {
		text   string
		warned bool
	}{
		"$WORD": {"hunter2", false}, "Bearer $WORD": {"Bearer hunter2", false}, "$TOKEN": {`se"cret ${X}`, false},
		"$UNSET": {"$UNSET", true}, "Bearer $EMPTY": {"Bearer $EMPTY", true}, "Token $WORD": {"Token $WORD", true}, "$WORD/x": {"$WORD/x", true},
		"{{USER_ID}}": {"{{USER_ID}}", true}, "pa$sword": {"pa$sword", false}, "$${WORD}": {"${WORD}", false}, "5$": {"5$", false},
	} {
		cfg := mustParse(t, fmt.Sprintf("mcpServers:\n  a: {url: 'http://a', headers: {K: %q}}", written))
		require.Equal(t, want.text, cfg.Upstreams[0].Headers["K"])
		require.Equal(t, want.warned, len(cfg.Warnings) == 1 && strings.HasPrefix(cfg.Warnings[0], "line 2: "), written)
	}
	cfg := mustParse(t, `mcpServers: {a: {command: sh, args: [-c, 'run $UNSET Bearer $WORD']}}`)
	require.Equal(t, "a sh|-c|run $UNSET Bearer $WORD", outline(cfg))
	require.Empty(t, cfg.Warnings)
}

func TestVariablesAreWithheldHoweverTheyAreSpelled(t *testing.T) {
	for _, use := range []string{"headers: {K: $WORD}", "headers: {K: '{env:WORD}'}", "bearer_token_env_var: WORD", "env_http_headers: {K: WORD}"} {
		cfg := mustParse(t, "mcpServers: {a: {command: a}, b: {command: b, env_vars: [WORD]}, c: {url: 'http://c', "+use+"}}")
		require.Empty(t, cfg.Upstreams[0].Bridged.Environment([]string{"WORD=hunter2"}), use)
		require.Contains(t, cfg.Upstreams[1].Bridged.Environment(nil), "WORD=hunter2")
	}
}

func TestWhereAStdioServerStarts(t *testing.T) {
	project := t.TempDir()
	for folder, want := range map[string]string{
		".vscode": "", ".cursor": "", ".kiro/settings": "", "": "", "deploy": "deploy", "settings": "settings", ".config/app": ".config/app", ".breakwater": ".breakwater",
	} {
		origin := testOrigin
		origin.Dir, want = filepath.Join(project, folder), filepath.Join(project, want)
		cfg, err := Parse([]byte(`mcpServers: {a: {command: a, args: ['${workspaceFolder}']}, b: {command: b, cwd: sub}}`), origin)
		require.NoError(t, err)
		require.Equal(t, want, cfg.Upstreams[0].Bridged.Dir, folder)
		require.Equal(t, want, cfg.Upstreams[0].Bridged.Command[1], folder)
		require.Equal(t, filepath.Join(want, "sub"), cfg.Upstreams[1].Bridged.Dir, folder)
	}
}

func TestReloadKeepsAWorkingUpstreamUnlessTheEditRestrictsIt(t *testing.T) {
	last := mustParse(t, "mcpServers: {a: {url: 'http://old'}, b: {url: 'http://old'}}")
	for edit, want := range map[string]string{
		"call_timeout: 5":                     "a http://old",
		"call_timeout: 5s":                    "a http://new",
		"exclude_tools: ['x y']":              "a misconfigured",
		"disabled: perhaps":                   "a misconfigured",
		"startup_mode: disbled":               "a misconfigured",
		"pin_tools: perhaps":                  "a misconfigured",
		"call_timeout: 5, exclude_tools: [x]": "a misconfigured",
		"call_timeout: 5, pin_tools: true":    "a misconfigured",
		"call_timeout: 5, readOnly: true":     "a misconfigured",
	} {
		next := mustParse(t, "mcpServers: {a: {url: 'http://new', "+edit+"}, b: {url: 'http://new'}, c: {}}")
		for _, cfg := range []Config{next.WithLastGood(last), next.WithLastGood(next.WithLastGood(last))} {
			require.Equal(t, want+" / b http://new / c misconfigured", outline(cfg), edit)
			require.Equal(t, want == "a http://old", strings.Contains(cfg.Stale, `mcp.conf:1: call_timeout: "5" needs a unit`), edit)
		}
	}

	last = mustParse(t, "mcpServers: {a: {command: a}}")
	kept := mustParse(t, "mcpServers: {a: {command: a, call_timeout: 5}, b: {url: 'http://b/${WORD}'}}").WithLastGood(last).Upstreams[0]
	require.True(t, kept.NeedsOnlyBridge())
	require.Empty(t, kept.Bridged.Environment([]string{"WORD=hunter2"}))
}

func FuzzTOML(f *testing.F) {
	f.Add(sampleTOML)
	f.Add("[[a]]\n[a.b]\nc = [[1], {d.e = 2}]")
	f.Fuzz(func(t *testing.T, text string) {
		if root, err := parseTOML([]byte(text)); err == nil {
			for _, e := range root.entries {
				require.LessOrEqual(t, e.line, strings.Count(text, "\n")+1)
			}
		}
	})
}
