package config

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMistakesAboutTrustAreNamedWithoutTheirSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"callers: {a: {}}":                                               "needs key or key_sha256",
		"callers: {a: {kee: hush}}":                                      `did you mean "key"`,
		"callers: {a: {key: hush}, b: {key: [x, hush]}}":                 `caller "a" has the same key`,
		"callers: {a: {key: Bearer hush}}":                               "without spaces",
		"callers: {a: {key_sha256: hush}}":                               "64 hexadecimal digits",
		"callers: {anonymous: {key: hush}}":                              "cannot have one",
		"callers: {a: {key: hush, allow: [docs]}}":                       "UPSTREAM/TOOL",
		"callers: {a: {key: hush, deny: 'a/b, a/c'}}":                    "one pattern for each item",
		"callers: {a: {key: hush, deny: 'a/b a/c'}}":                     "one pattern for each item",
		"callers: {a: {key: hush, deny: }}":                              "must be a single value",
		"callers: {a: {key: hush, rate_limit: 100}}":                     "not a rate",
		"jwt: {issuer: 'https://a', audience: b}":                        "needs issuer, audience and groups",
		"jwt: {issuer: 'http://a'}":                                      "https://",
		"jwt: {groups: {a: {key: hush}}}":                                `unknown key "key"`,
		"defaults: {oauth: {client_secret: hush}}":                       "client_id is missing",
		"defaults: {oauth: {grant: client_credentials}}":                 "needs oauth.client_id",
		"defaults: {oauth: {scopes: ['a\"b']}}":                          "not a scope",
		"defaults: {oauth: {scopes: a}, headers: {authorization: hush}}": "cannot be combined",
	} {
		err := allMistakes(Source("mcpServers: {docs: {url: 'https://docs'}}\n" + text).Load())
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "hush", text)
	}
}

func TestUnsetVariableOpensNothing(t *testing.T) {
	cfg, err := Source(`
mcpServers:
callers: {a: {key: "${UNSET}"}, b: {key: b, deny: ["${UNSET}"]}}
jwt: {issuer: "https://a", audience: [a, "${UNSET}"], groups: {"*": }}`).Load()
	require.NoError(t, err)
	require.Contains(t, cfg.Problem, "UNSET")
	require.True(t, cfg.Access.Configured)
	require.Empty(t, cfg.Access.Callers[0].Keys)
	require.Empty(t, cfg.Access.Callers[1].Allow)
	require.Zero(t, cfg.Access.JWT)
}
