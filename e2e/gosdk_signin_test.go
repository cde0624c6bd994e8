package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/testing/redistest"
)

// serveBehindIssuer returns the address of a gateway with the upstreams docs and wiki. It takes the tokens
// of the returned issuer, whose audience is the resource that the client has asked for.
func serveBehindIssuer(t *testing.T) (base string, issuer *oauthtest.Issuer) {
	t.Helper()
	issuer, address := oauthtest.Start(t, time.Now), nettest.Reserve(t)
	issuer.Describe(`{"response_types_supported":["code"],"subject_types_supported":["public"],"id_token_signing_alg_values_supported":["ES256"]}`)
	issuer.On("/token", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"token_type":"Bearer","access_token":%q}`, issuer.JWT(fmt.Sprintf(`{"aud":%q}`, r.PostFormValue("resource"))))
	})
	config := fmt.Sprintf("mcpServers: {docs: {url: %[1]q}, wiki: {url: %[1]q}}\njwt: {issuer: %q, audience: 'http://%s', groups: {'*': {}}}",
		mcptest.NewServer(t).URL, issuer.URL, address)
	return serve(t, redistest.Start(t), config, "BREAKWATER_ADDR="+address).base, issuer
}

func TestGoSDKSignsInForAURLWithAQuery(t *testing.T) {
	t.Parallel()
	base, issuer := serveBehindIssuer(t)
	for _, route := range []string{"/mcp", "/mcp?upstreams=docs", "/mcp?upstreams=docs,wiki", "/mcp/?upstreams=docs%2Cwiki&a=b"} {
		signIn, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
			PreregisteredClient: &oauthex.ClientCredentials{ClientID: oauthtest.ClientID}, RedirectURL: base + "/unused",
			AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
				callback, err := url.Parse(issuer.Approve(args.URL))
				if err != nil {
					return nil, err
				}
				query := callback.Query()
				return &auth.AuthorizationResult{Code: query.Get("code"), State: query.Get("state"), Iss: query.Get("iss")}, nil
			},
		})
		require.NoError(t, err)
		client := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, nil)
		session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: base + route, OAuthHandler: signIn}, nil)
		require.NoError(t, err, route)
		_, err = session.ListTools(t.Context(), nil)
		require.NoError(t, err, route)
		require.NoError(t, session.Close())
	}
}
