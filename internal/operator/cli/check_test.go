package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckFailsOnMistakesAndStrictlyOnWarnings(t *testing.T) {
	const docs = "mcpServers: {docs: {url: 'http://docs'}}\n"
	for document, want := range map[string]struct {
		code, strictCode int
		prints           string
	}{
		"mcpServers: {files: {command: npx, args: [--token, hush], excludeTools: [rm]}}": {0, 0, `(?s)✓ files +active +stdio: npx --token '\[redacted\]'.*without rm`},

		docs + "callers: {ci: {key: hush, allow: ['do*/*'], deny: ['DOCS/x', '*/y']}}": {0, 0, `✓ docs`},
		docs + "callers: {ci: {key: hush, deny: [dcos/x]}}":                            {0, 1, `! caller "ci": deny "dcos/x" names no upstream`},
		docs + "jwt: {issuer: 'https://i', audience: a, groups: {g: {allow: Docs/*}}}": {0, 1, `! group "g": allow "Docs/\*" names no upstream`},
		docs + "colour: red":                                                         {0, 1, `! unknown keys are ignored: "colour" \(line 2\)`},
		"mcpServers: {a: {url: '${NO_SUCH_VARIABLE}'}}":                              {0, 1, `! a +active .*NO_SUCH_VARIABLE`},
		"mcpServers:\n a: {url: 'http://a'}\n b: {url: 'http://b', call_timeout: 5}": {1, 1, `(?s)✓ a .*! b .*BREAKWATER_CONFIG:3: call_timeout`},
	} {
		var output strings.Builder
		require.Equal(t, want.code, Run(t.Context(), []string{"check", document}, nil, &output, &output), document)
		require.Regexp(t, want.prints, output.String())
		require.NotContains(t, output.String(), "hush")
		require.Equal(t, want.strictCode, Run(t.Context(), []string{"check", "--strict", document}, nil, &output, &output), document)
	}
}

func TestCheckForLambdaSuggestsOnlyWhatTheStackOffers(t *testing.T) {
	file := filepath.Join(t.TempDir(), "mcp.yaml")
	require.NoError(t, os.WriteFile(file, []byte("mcpServers: {}"), 0o600))
	var output strings.Builder
	require.Equal(t, 1, Run(t.Context(), []string{"check", "--lambda", file}, nil, &output, &output))
	require.Contains(t, output.String(), "add sso, callers or jwt to its config")
	require.NotContains(t, output.String(), "BREAKWATER_ALLOW_ANONYMOUS")
}
