//go:build conformance

package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/testkit"
)

// company is the surroundings of a gateway with sso: npm's oidc-provider, and people who use Chromium.
// Ada is an admin, Vera a viewer, Sam is in no group that has rules, and anyone else is an engineer.
type company struct {
	t *testing.T
	// address is reserved for the gateway, and base is its public URL.
	address, base     string
	provider, browser string
	secretKey         string
}

const opsKey = "key-of-the-night-shift"

func newCompany(t *testing.T) *company {
	t.Helper()
	c := &company{t: t, address: nettest.Reserve(t), secretKey: secret.NewKey()}
	c.base = "http://" + c.address
	provider, browser := node(t, "provider.js", c.base+"/oauth/sso/callback"), node(t, "browser.js", testkit.Browser(t)...)
	c.provider, c.browser = provider.Await(listeningLine), browser.Await(listeningLine)
	return c
}

// config returns the gateway's config, with the given members of mcpServers.
func (c *company) config(upstreams string) string {
	return fmt.Sprintf(`
mcpServers: {%s}
admins: {night-shift: {key: %s}}
sso:
  issuer: %s
  client_id: breakwater
  client_secret: secret-at-the-provider
  groups: {platform: {role: admin}, support: {role: viewer}, engineers: {}}
`, upstreams, opsKey, c.provider)
}

func (c *company) env() []string {
	return []string{"BREAKWATER_PUBLIC_URL=" + c.base, "BREAKWATER_SECRET_KEY=" + c.secretKey}
}

// newFleet starts two instances that take turns.
func (c *company) newFleet(upstreams string) *fleet {
	return newFleetAt(c.t, c.address, c.config(upstreams), c.env()...)
}

func (c *company) http(address string) *mcptest.Client { return mcptest.NewClient(c.t, address) }

// visit has a person open an address and press buttons. It returns the address and the text of the last page.
func (c *company) visit(person, address string, press ...string) (*url.URL, string) {
	c.t.Helper()
	end := c.http(c.browser + "/visit?" + url.Values{"person": {person}, "url": {address}, "press": press}.Encode()).Post("")
	require.NoError(c.t, end.Err)
	require.Empty(c.t, end.Get("error").Str)
	at, err := url.Parse(end.Get("url").Str)
	require.NoError(c.t, err)
	return at, end.Get("text").Str
}

const (
	allow       = "Allow and sign in"
	workAccount = "Sign in with your work account"
)

// register returns a new client, whose redirect URI may have any port.
func (c *company) register() *oauth2.Config {
	id := c.http(c.base + "/oauth/register").Post(`{"redirect_uris":["http://127.0.0.1/callback"]}`).Get("client_id").Str
	return &oauth2.Config{ClientID: id, RedirectURL: c.browser + "/callback", Endpoint: oauth2.Endpoint{AuthURL: c.base + "/oauth/authorize", TokenURL: c.base + "/oauth/token"}}
}

// code has a person allow a client, and returns the code and its verifier.
func (c *company) code(person string, client *oauth2.Config, options ...oauth2.AuthCodeOption) (string, oauth2.AuthCodeOption) {
	c.t.Helper()
	verifier := oauth2.GenerateVerifier()
	end, text := c.visit(person, client.AuthCodeURL("state", append(options, oauth2.S256ChallengeOption(verifier))...), allow)
	require.NotEmpty(c.t, end.Query().Get("code"), text)
	return end.Query().Get("code"), oauth2.VerifierOption(verifier)
}

func (c *company) signIn(person string, client *oauth2.Config, options ...oauth2.AuthCodeOption) *oauth2.Token {
	c.t.Helper()
	code, verifier := c.code(person, client, options...)
	token, err := client.Exchange(c.t.Context(), code, verifier)
	require.NoError(c.t, err)
	return token
}

func (c *company) refresh(client *oauth2.Config, token *oauth2.Token) (*oauth2.Token, error) {
	return client.TokenSource(c.t.Context(), &oauth2.Token{RefreshToken: token.RefreshToken}).Token()
}

// mcp returns a modern client of the upstream "docs".
func (c *company) mcp(token string) *mcptest.Client {
	return c.http(c.base+"/mcp/docs").With("Authorization", "Bearer "+token)
}

// providersSecrets returns the client's secret, and then every token that the provider has issued.
func (c *company) providersSecrets() (secrets []string) {
	for _, secret := range c.http(c.provider+"/secrets").Do(http.MethodGet, "").Get("@this").Array() {
		secrets = append(secrets, secret.Str)
	}
	return secrets
}
