package config

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/nettest"
)

func definitionOf(t *testing.T, members string) Definition {
	t.Helper()
	d := Definition{}
	require.NoError(t, json.Unmarshal([]byte("{"+members+"}"), &d))
	return d
}

func TestOtherReadersNeedEverySecretAgain(t *testing.T) {
	cert := nettest.NewCertificate(t)
	ca, otherCA := fmt.Sprintf(`"ca":%q`, cert.Cert), fmt.Sprintf(`"ca":%q`, nettest.NewCertificate(t).Cert)
	const url, proxy = `"url":"https://a.test/mcp",`, `"proxy":"http://p.test"`
	secrets := map[string]string{
		"headers":     `"headers":{"X-Key":"hush"}`,
		"oauth":       `"oauth":{"client_id":"a","client_secret":"hush"}`,
		"client_cert": fmt.Sprintf(`"client_cert":%q,"client_key":%q`, cert.Cert, cert.Key),
		"url":         `"url":"https://a.test/mcp?key=hush"`,
	}
	const unrelated = `"call_timeout":"1s"`
	for _, c := range []struct{ before, change string }{
		{unrelated, proxy}, {proxy, `"proxy":"http://q.test"`}, {proxy, `"proxy":null`},
		{unrelated, ca}, {ca, otherCA}, {ca, `"ca":null`},
	} {
		for key, secret := range secrets {
			stored := definitionOf(t, url+c.before+","+secret)
			sentBack := stored.Redacted()
			if key == "client_cert" {
				key = "client_key" // the certificate is shown, and so is sent back
			}
			for _, changes := range []string{c.change, fmt.Sprintf("%s,%q:%s", c.change, key, sentBack[key])} {
				_, err := Config{}.Change("a", stored, definitionOf(t, changes))
				require.ErrorContains(t, err, "again with its real value", "%s with %s", changes, key)
			}
			_, err := Config{}.Change("a", stored, definitionOf(t, c.change+","+secret))
			require.NoError(t, err)
			kept, err := Config{}.Change("a", stored, sentBack)
			require.NoError(t, err)
			require.JSONEq(t, stored.String(), kept.String())
		}
	}
}

func TestWhichChangesNeedASecretAgain(t *testing.T) {
	const key, login = `"headers":{"X-Key":"hush"}`, `"proxy":"https://me:hush@p.test"`
	const oauth = `"oauth":{"client_id":"a","client_secret":"hush"}`
	ca := fmt.Sprintf(`"ca":%q`, nettest.NewCertificate(t).Cert)
	file, err := Source("defaults: {proxy: 'http://default.test'}\nmcpServers:").Load()
	require.NoError(t, err)
	for _, c := range []struct{ stored, change, needed string }{
		{key, `"headers":{"X-Key":"[redacted]","hOsT":"b.test"}`, "headers"},
		{oauth, `"headers":{"Host":"b.test"}`, "oauth"},
		{oauth + `,"headers":{"Host":"b.test"}`, `"headers":{"Host":"c.test"}`, "oauth"},
		{oauth + `,"headers":{"Host":"b.test"}`, `"headers":null`, "oauth"},
		{oauth, `"oauth":{"client_id":"a","client_secret":"[redacted]","token_url":"https://b.test"}`, "oauth"},
		{key, `"proxy":""`, "headers"},
		{key + `,"url":" https://a.test"`, `"url":" https://b.test"`, "headers"},
		{login, ca, "proxy"},
		{`"url":"https://a.test/s/sk.live.0123/mcp"`, ca, "url"},
		{`"url":"https://a.test/team42/mcp"`, ca, ""},
		{login, ca + "," + login, ""},
		{login, `"url":"https://b.test"`, ""},
		{key, `"url":"https://A.test:443/other"`, ""},
		{key, `"proxy":"http://default.test"`, ""},
		{`"headers":{"Host":"b.test"}`, `"headers":{"Host":"[redacted]","X-Team":"a"}`, ""},
	} {
		_, err := file.Change("a", definitionOf(t, `"url":"https://a.test/mcp",`+c.stored), definitionOf(t, c.change))
		if c.needed == "" {
			require.NoError(t, err, c.change)
		} else {
			require.ErrorContains(t, err, "give "+c.needed+" again", c.change)
		}
	}
}
