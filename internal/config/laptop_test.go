package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestLinesOfAnEnvFile(t *testing.T) {
	for written, want := range map[string]string{
		"A=1\n\n# B=2\n  # C=3\nnot an assignment\nexport D = 4 ": "A=1|D=4",
		"A=x # note\nB=\"two words\" # note\nC='x # y'#note":      "A=x|B=two words|C=x # y",
		"A=\nB= # note\nC=\"\"":                                   "A=|B=|C=",
		"A=pa#ss$WORD\nB=a=b==\nC=dogs'":                          "A=pa#ss$WORD|B=a=b==|C=dogs'",
		"A='{\"k\": \"v\"}'\nB=\"say \\\"hi\\\"\"\nC=\"it's\"":    `A={"k": "v"}|B=say "hi"|C=it's`,
		"A=\"first\nB=second\"\nC=\"one\\ntwo\"\nD='one\\ntwo'":   "A=first\nB=second|C=one\ntwo|D=one\\ntwo",
		`A="C:\Users\me\"` + "\nB=C:\\new":                        `A=C:\Users\me\|B=C:\new`,
	} {
		require.Equal(t, want, strings.Join(parseEnvFile(written), "|"), written)
	}
}

func TestEnvFileAsWindowsSavesIt(t *testing.T) {
	const text = "A=1\r\nB=\"é\"\r\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for _, saved := range []string{text, "\uFEFF" + text, utf16} {
		origin := testOrigin
		origin.Dir = t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(origin.Dir, ".env"), []byte(saved), 0o600))
		cfg, err := Parse([]byte(`{"a": {"command": "a", "envFile": ".env"}}`), origin)
		require.NoError(t, err)
		require.Equal(t, []string{"A=1", "B=é"}, cfg.Upstreams[0].Bridged.Env)
	}
}

func TestPathsMayBeginAtHome(t *testing.T) {
	home := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(home, ".env"), []byte("A=1"), 0o600))
	origin := Origin{Getenv: func(name string) (string, bool) { return home, name == "HOME" }}
	cfg, err := Parse([]byte(`{"a": {"command": "~/bin/a", "args": ["~/x"], "cwd": "~", "envFile": "~/.env"}, "b": {"command": "~b"}}`), origin)
	require.NoError(t, err)
	require.Equal(t, "a "+home+"/bin/a|~/x A=1 / b ~b", outline(cfg))
	require.Equal(t, home, cfg.Upstreams[0].Bridged.Dir)
}

func TestKeysWithoutAValue(t *testing.T) {
	cfg := mustParse(t, `{"servers": {"a": {"command": "a", "env": {"A": "1", "B": null}}}}`)
	require.Empty(t, cfg.Mistakes)
	require.Equal(t, []string{"C=3", "A=1"}, cfg.Upstreams[0].Bridged.Environment([]string{"B=2", "C=3"}))

	const entry = "\nmcpServers:\n  a:\n    url: http://a\n    "
	require.Equal(t, "a http://a", outline(mustParse(t, "defaults: {exclude_tools: }"+entry+"exclude_tools:")))
	require.Equal(t, "a http://a without x", outline(mustParse(t, "defaults: {exclude_tools: [x]}"+entry+"exclude_tools:")))
	require.ErrorContains(t, allMistakes(mustParse(t, entry+"include_tools:"), nil), "write [] to offer no tools")
}

func TestAClientsOwnSettingsGetNoWarning(t *testing.T) {
	for _, document := range []string{
		"[mcp_servers.a]\ncommand = 'a'\nstartup_timeout_sec = 20\ntool_timeout_sec = 60\nrequired = true",
		"mcpServers: {a: {command: a, initTimeout: 1000, chatMenu: false, serverInstructions: true, stderr: inherit, connectionTimeout: 5}}",
		`{"projects": {"/p": {"mcpServers": {}}}, "docker_isolation": {"enabled": false}, "mcpServers": {"a": {"command": "a"}}}`,
	} {
		cfg := mustParse(t, document)
		require.Equal(t, "a a", outline(cfg))
		require.Empty(t, cfg.Warnings, document)
	}
}

func TestWhatIsLeftOutOfAnotherProgramsFileIsNamed(t *testing.T) {
	const projects, servers = `"projects": {"/p": {"mcpServers": {"db": {"command": "db"}}}}`, `"mcpServers": {"a": {"command": "a"}}`
	const want = `the servers under "projects" are not read ("db")`
	require.Contains(t, strings.Join(mustParse(t, "{"+projects+","+servers+"}").Warnings, "\n"), want)
	_, err := Parse([]byte("{"+projects+"}"), testOrigin)
	require.ErrorContains(t, err, want)

	isolated := mustParse(t, `{"docker_isolation": {"enabled": true},`+servers+"}")
	require.Contains(t, strings.Join(isolated.Warnings, "\n"), "docker_isolation")
}
