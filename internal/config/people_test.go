package config

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/secret"
)

const validSSO = "sso: {issuer: 'https://login', client_id: c, groups: {'*': {}}}\n"

func TestMistakesAboutPeopleAreNamedWithoutTheirSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"sso: {issuer: 'https://a', client_secret: hush}":                         "needs issuer, client_id and groups",
		"sso: {issuer: 'http://a'}":                                               "https://",
		"sso: {clientid: hush}":                                                   `did you mean "client_id"`,
		"sso: {auth_params: {nonce: hush}}":                                       "manages this parameter",
		"sso: {groups: {a: {role: owner}}}":                                       "viewer",
		"admins: {a: {role: viewer}}":                                             "needs key or key_sha256",
		"admins: {a: {key: hush}}\ncallers: {b: {key: hush}}":                     "same key",
		"callers: {b: {key: hush, role: admin}}":                                  `unknown key "role"`,
		"defaults: {caller_headers: {X: '{secret}'}}":                             "needs credentials: per_caller",
		"defaults: {credentials: per_caller, caller_headers: {X: hush}}":          "must contain {secret}",
		"defaults: {identity: jwt, session_mode: shared}":                         "session_mode: shared",
		"defaults: {credentials: per_caller, session_mode: shared}":               "session_mode: shared",
		"defaults: {credentials: per_caller, caller_headers: {Host: '{secret}'}}": "cannot choose this header",
	} {
		err := allMistakes(Source("mcpServers: {docs: {url: 'https://docs'}}\n" + text).Load())
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "hush", text)
	}
}

func TestUnsetVariableGivesNobodyARole(t *testing.T) {
	cfg, err := Source(`
mcpServers:
admins: {a: {key: a, role: "${UNSET}"}}
sso: {issuer: "https://a", client_id: c, client_secret: "${UNSET}", groups: {"*": {role: admin}}}`).Load()
	require.NoError(t, err)
	require.Equal(t, Access{Configured: true, SSOUnusable: true, HasRoles: true}, cfg.Access)
}

func TestConfigThatCannotWorkIsRefusedWithTheCure(t *testing.T) {
	key, err := secret.Parse(secret.NewKey())
	require.NoError(t, err)
	const perCaller = "defaults: {credentials: per_caller}\n"
	for _, c := range []struct {
		text, addr, public string
		key                secret.Keyring
		want               string
	}{
		{validSSO, "127.0.0.1:1", "", key, "sso needs BREAKWATER_PUBLIC_URL"},
		{validSSO, "127.0.0.1:1", "http://gateway", key, "https://"},
		{validSSO, "127.0.0.1:1", "https://gateway", secret.Keyring{}, "breakwater keygen"},
		{perCaller, "127.0.0.1:1", "", key, "add sso, jwt or callers"},
		{perCaller + "callers: {anonymous: {}}", "127.0.0.1:1", "", key, "add sso, jwt or callers"},
		{perCaller + "callers: {a: {key: a}}", "127.0.0.1:1", "", secret.Keyring{}, "breakwater keygen"},
		{perCaller + "callers: {a: {key: a}}", "0.0.0.0:1", "", key, "BREAKWATER_PUBLIC_URL"},
		{"defaults: {identity: jwt}", "127.0.0.1:1", "", secret.Keyring{}, "breakwater keygen"},
	} {
		cfg, err := Source("mcpServers: {docs: {url: 'https://docs'}}\n" + c.text).Load()
		require.NoError(t, err)
		settings := Settings{Addr: c.addr, SecretKey: c.key}
		if c.public != "" {
			settings.PublicURL, _ = url.Parse(c.public)
		}
		require.ErrorContains(t, settings.CheckStart(cfg), c.want, c.text)
	}
}

func TestOperatorsSecretThatCallersWouldCarryIsNamed(t *testing.T) {
	for keys, want := range map[string]string{
		"url: 'https://a.example', headers: {X-Api-Key: k}":                                          "the header X-Api-Key",
		"url: 'https://a.example?api_key=k'":                                                         "the query of its url",
		"url: 'https://a.example?v=2', headers: {Authorization: k, X-Region: eu}":                    "^$",
		"url: 'https://a.example', headers: {X-Api-Key: k}, caller_headers: {x-api-key: '{secret}'}": "^$",
	} {
		cfg, err := Source("mcpServers: {a: {credentials: per_caller, " + keys + "}}").Load()
		require.NoError(t, err)
		require.Regexp(t, want, cfg.Upstreams[0].Warning, keys)
	}
}
