//go:build compat

package compat

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
)

// A key that a later build adds may restrict an upstream, so no build may serve the upstream without it.
// The current build is tested too, since it is the older one for the next release.
func TestAddedUpstreamWithUnknownKeyIsRefused(t *testing.T) {
	// A build that stops reading at the unknown key has read the url in one case, and not in another.
	cases := map[string]struct{ key, json string }{
		"sorted first": {"a_later_key", `"a_later_key":true`},
		"sorted last":  {"z_later_key", `"z_later_key":{"nested":1}`},
		"in a block":   {"later_key", `"oauth":{"later_key":"on"}`},
	}
	inBothDirections(t, func(t *testing.T, writerBuild, readerBuild build) {
		for name, unknown := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				redis, upstream := redistest.Real(t), mcptest.NewServer(t)
				config := callers + "mcpServers: {}"
				writer, reader := writerBuild.serve(t, redis, config), readerBuild.serve(t, redis, config)
				known := fmt.Sprintf(`"url":%q,"startup_mode":"active","pin_tools":false`, upstream.URL)
				writer.ok("POST /admin/upstreams", `{"name":"later",`+known+`}`)
				client := reader.mcp("/mcp/later")

				// This shows that storeDefinition writes what the reader can open.
				storeDefinition(t, redis, "later", `{`+known+`,"headers":{"X-Stored":"yes"}}`)
				reader.until("serves a definition whose keys it knows", func() bool {
					client.Call("write").Result()
					calls := upstream.Requests("write")
					return calls[len(calls)-1].Header.Get("X-Stored") == "yes"
				})

				stored := storeDefinition(t, redis, "later", `{`+known+`,`+unknown.json+`}`)
				reader.until("refuses the upstream with the unknown key", func() bool { return client.Call("write").Reason() == "misconfigured" })
				calls := upstream.Count("write")
				reader.tick()
				reader.do("POST /admin/upstreams/later/restart")
				client.Call("write").Failed("misconfigured", "no")
				reader.mcp("/mcp").Call("later__write").Failed("misconfigured", "no")
				require.Equal(t, calls, upstream.Count("write"))
				require.Contains(t, reader.health("later").Get("health.detail").Str, unknown.key)

				reader.do("PUT /admin/upstreams/later", `{"call_timeout":"1m"}`).Refused(http.StatusBadRequest, unknown.key)
				require.Equal(t, stored, redis.Client.HGet(t.Context(), definitionsKey, "later").Val(), "the reader must not rewrite the definition")

				backup := reader.ok("GET /admin/backup").Body
				writer.ok("DELETE /admin/upstreams/later")
				reader.do("POST /admin/backup", backup).Refused(http.StatusBadRequest, unknown.key)
			})
		}
	})
}

// definitionsKey is the hash of added upstreams in store format 1.
const definitionsKey = "bw:{bw}:definitions"

// storeDefinition seals and stores a definition as a later build would in store format 1, and returns the stored text.
func storeDefinition(t *testing.T, redis *redistest.Server, name, definition string) string {
	t.Helper()
	block, err := aes.NewCipher([]byte(secretKey))
	require.NoError(t, err)
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	require.NoError(t, err)
	sealed := "sealed1:" + base64.RawURLEncoding.EncodeToString(gcm.Seal(nil, nil, []byte(definition), []byte("definition:"+name)))
	require.NoError(t, redis.Client.HSet(t.Context(), definitionsKey, name, sealed, ":revision", rand.Text()).Err())
	return sealed
}
