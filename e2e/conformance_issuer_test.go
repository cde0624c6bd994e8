//go:build conformance

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
)

func TestConformanceOfSignInAtTheTypeScriptSDKsIssuer(t *testing.T) {
	for _, metadata := range []string{"with-metadata", "without-metadata"} {
		for client, settings := range map[string]string{"registering": "{}", "configured": "{client_id: known, client_secret: hush}"} {
			t.Run(metadata+"/"+client, func(t *testing.T) {
				address := nettest.Reserve(t)
				issuer := node(t, "issuer.js", "http://"+address+"/oauth/callback", metadata)
				config := fmt.Sprintf("mcpServers: {docs: {url: %q, oauth: %s}}", issuer.Await(listeningLine), settings)
				base := serve(t, redistest.Start(t), config, "BREAKWATER_ADDR="+address, "BREAKWATER_SECRET_KEY="+secret.NewKey()).base
				env := []string{"BREAKWATER_URL=" + base}

				login := breakwater.start(t, env, "login", "docs", "--no-browser")
				browse, err := http.NewRequestWithContext(t.Context(), http.MethodGet, login.Await(`(http://\S+)\n`), nil)
				require.NoError(t, err)
				page, err := http.DefaultClient.Do(browse)
				require.NoError(t, err)
				require.NoError(t, page.Body.Close())
				require.Zero(t, login.Wait(), login.Output.String())

				session := mcptest.NewClient(t, base+"/mcp/docs").Open(mcptest.Legacy)
				session.Call("expire").Result()
				session.Call("expire").Result()
				issuer.Await(`refreshed`)
				require.Zero(t, breakwater.start(t, env, "logout", "docs").Wait())
				if metadata == "with-metadata" { // revocation has no default endpoint
					issuer.Await(`revoked`)
				}
			})
		}
	}
}
