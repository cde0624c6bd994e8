package config

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func loadOAuth(block string) (Connection, error) {
	file, err := Source("mcpServers:\n  docs:\n    url: https://a.test/mcp\n    oauth:\n      " + block + "\n").Load()
	if err != nil {
		return Connection{}, err
	}
	if len(file.Mistakes) > 0 {
		return Connection{}, errors.New(file.Mistakes[0])
	}
	return file.Upstreams[0].Connection, nil
}

func TestOAuthKeysAreRead(t *testing.T) {
	for block, want := range map[string]OAuth{
		"issuer: https://b.test/{tenantid}/v2":     {Issuer: "https://b.test/{tenantid}/v2"},
		"resource: api://docs":                     {Resource: "api://docs"},
		"resource: false":                          {Resource: NoResource},
		"resource: true":                           {},
		"auth_url: https://b.test/authorize":       {AuthURL: "https://b.test/authorize"},
		"auth_params: {max_age: 0, prompt: ''}":    {AuthParams: map[string]string{"max_age": "0", "prompt": ""}},
		"token_params: {audience: docs, scope: a}": {TokenParams: map[string]string{"audience": "docs", "scope": "a"}},
	} {
		conn, err := loadOAuth(block)
		require.NoError(t, err, block)
		require.Equal(t, want, conn.OAuth, block)
	}
}

func TestReservedParametersAreRefusedWithTheirLine(t *testing.T) {
	for key, names := range map[string][]string{
		"auth_params":  {"state", "STATE", "code_challenge", "code_challenge_method", "redirect_uri", "response_type", "request_uri", "client_id", "scope", "' state'", "''"},
		"token_params": {"grant_type", "code", "code_verifier", "refresh_token", "redirect_uri", "client_secret", "resource"},
	} {
		for _, name := range names {
			_, err := loadOAuth(fmt.Sprintf("%s:\n        audience: docs\n        %s: hush-value", key, name))
			require.ErrorContains(t, err, ":7: oauth."+key, name)
			require.NotContains(t, err.Error(), "hush")
		}
	}
	_, err := loadOAuth("auth_params: {scope: a}")
	require.ErrorContains(t, err, "set oauth.scopes")
}

func TestStoredTextsChangeOnlyWithTheLaterOAuthKeys(t *testing.T) {
	plain := Connection{URL: "https://a.test/mcp", Headers: map[string]string{"X-Team": "a"}, OAuth: OAuth{
		ClientID: "id", ClientSecret: "hush", Scopes: []string{"a", "b"}, Grant: ClientCredentials, TokenURL: "https://b.test/token",
	}}
	// Earlier builds have stored these.
	require.Equal(t, "5be86c", Connection{}.Fingerprint())
	require.Equal(t, "bf1890", plain.Fingerprint())
	require.Equal(t, `["https://a.test" "" "" "" "https://b.test/token"]`, plain.Readers())

	for key, set := range map[string]func(*OAuth){
		"issuer":       func(o *OAuth) { o.Issuer = "https://b.test" },
		"resource":     func(o *OAuth) { o.Resource = NoResource },
		"auth_params":  func(o *OAuth) { o.AuthParams = map[string]string{"a": "b"} },
		"token_params": func(o *OAuth) { o.TokenParams = map[string]string{"a": "b"} },
	} {
		changed := plain
		set(&changed.OAuth)
		require.NotEqual(t, plain.Fingerprint(), changed.Fingerprint(), key)
		require.Equal(t, key == "issuer", plain.Readers() != changed.Readers(), key)
	}
}

func TestTokenParamsAreSecrets(t *testing.T) {
	stored := definitionOf(t, `"url":"https://a.test/mcp","oauth":{"auth_params":{"prompt":"login"},"token_params":{"assertion":"hush-assertion"}}`)
	require.Equal(t, "oauth", stored.Secret())
	shown := stored.Redacted()
	require.JSONEq(t, `{"auth_params":{"prompt":"login"},"token_params":{"assertion":"[redacted]"}}`, string(shown["oauth"]))

	kept, err := Config{}.Change("a", stored, shown)
	require.NoError(t, err)
	require.JSONEq(t, stored.String(), kept.String())
	for _, change := range []string{`{"issuer":"https://b.test","token_params":{"assertion":"[redacted]"}}`, `{"token_params":{"other":"[redacted]"}}`} {
		_, err = Config{}.Change("a", stored, definitionOf(t, `"oauth":`+change))
		require.ErrorContains(t, err, "real value", change)
	}

	u, err := Config{}.Define("a", stored)
	require.NoError(t, err)
	require.Equal(t, "got "+Hidden, u.HideCredentials("got hush-assertion"))
	require.Contains(t, u.Secrets(), "hush-assertion")
}
