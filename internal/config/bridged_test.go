package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSecretsOfAStdioServer(t *testing.T) {
	dir := t.TempDir()
	hide := func(entry, text string) string {
		origin := Origin{Getenv: func(name string) (string, bool) { return "hush-hush", name == "MY_TOKEN" }}
		cfg, err := Parse([]byte("mcpServers: {a: {command: server, "+strings.ReplaceAll(entry, "$DIR", dir)+"}}"), origin)
		require.NoError(t, err)
		return Hide(text, cfg.Upstreams[0].Bridged.Secrets()...)
	}
	for _, entry := range []string{
		`env: {API_KEY: hush-hush}`, `env: {PGPASSWORD: hush-hush}`, `env: {GITHUB_PAT: hush-hush}`, `env: {AUTH: Bearer hush-hush}`,
		`env: {DATABASE: "postgres://me:hush-hush@db/x"}`, `env: {DATABASE: "Server=db;Password=hush-hush;"}`, `env: {X: "${MY_TOKEN}"}`,
		`env: {SETTINGS: '{"Authorization": "Bearer hush-hush"}'}`,
		`args: [--api-key, hush-hush]`, `args: [--pass=hush-hush]`, `args: [-H, "X-Team: hush-hush"]`, `args: ["${MY_TOKEN}"]`,
		`args: ["--db=https://db/?k=hush-hush"]`, `args: [-c, "server --token hush-hush"]`, `args: [-e, API_KEY=hush-hush]`,
	} {
		require.Equal(t, "bad "+Hidden, hide(entry, "bad hush-hush"), entry)
	}
	const key = "sk-0123456789abcdefghijklmn"
	require.Equal(t, Hidden, hide(`env: {X: `+key+`}`, key))
	require.Equal(t, Hidden, hide(`args: [`+key+`]`, key))

	for entry, ordinary := range map[string]string{
		`env: {DATA: /srv/notes-2024-with-a-long-name}`:   "/srv/notes-2024-with-a-long-name",
		`env: {KEY_DIR: /srv/missing}`:                    "/srv/missing",
		`env: {GOOGLE_APPLICATION_CREDENTIALS: "$DIR"}`:   dir,
		`env: {GIT_AUTHOR_NAME: Ada Lovelace}`:            "Ada Lovelace",
		`env: {MODE: production, API: "https://a.test/"}`: "production at https://a.test/",
		`args: [--token=hush-hush, /srv/notes]`:           "/srv/notes",
		`args: [--key-file, keys/a.pem]`:                  "keys/a.pem",
	} {
		require.Equal(t, ordinary, hide(entry, ordinary), entry)
	}
}

func TestSystemVariablesAreTheDocumentedOnes(t *testing.T) {
	_, table, _ := strings.Cut(readSample(t, "../../docs/bridge.md"), "| Kind | Variables |")
	table, _, _ = strings.Cut(table, "\n\n")
	pieces := strings.Split(table, "`")
	require.Greater(t, len(pieces), 60)
	for i := 1; i < len(pieces); i += 2 {
		require.Regexp(t, systemVariable, strings.ReplaceAll(pieces[i], "*", "ANY"))
	}
}
