//go:build conformance

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/lambdatest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestConformanceOfSignInWithOnlyTheGatewaysURL(t *testing.T) {
	onLambda := func(frontEnd lambdatest.FrontEnd) func(*company, string) {
		return func(c *company, upstreams string) {
			d := deploy(c.t, frontEnd.OnCustomDomain(), c.config(upstreams), append(c.env(), "BREAKWATER_ALLOW_ANONYMOUS=false")...)
			d.frontEnd.OpenAt(c.t, c.address, bootstrap.asFunction(c.t, d.env...), bootstrap.asFunction(c.t, d.env...))
			refusal := c.http(c.base + "/mcp").Call("read")
			require.Equal(c.t, []bool{false, true}, []bool{refusal.Header.Get("WWW-Authenticate") != "", refusal.Header.Get(lambdatest.RenamedChallenge) != ""})
		}
	}
	for name, start := range map[string]func(*company, string){
		"fleet":        func(c *company, upstreams string) { c.newFleet(upstreams) },
		"REST API":     onLambda(lambdatest.REST),
		"function URL": onLambda(lambdatest.BufferedURL),
	} {
		t.Run(name, func(t *testing.T) {
			c, upstream := newCompany(t), mcptest.NewServer(t)
			start(c, fmt.Sprintf("docs: {url: %q}", upstream.URL))
			node(t, "sso.js", c.base+"/mcp", "docs__write", c.browser).Await("all worked")
			c.callAndRefreshWithTheGoSDK()
			require.Equal(t, 6, upstream.Count("write"))
			c.requireAuthorizationScenarios()
		})
	}
}

func (c *company) callAndRefreshWithTheGoSDK() {
	visits := 0
	signIn, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{RedirectURIs: []string{c.browser + "/callback"}}},
		AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			visits++
			end, _ := c.visit("bob", args.URL, allow)
			return &auth.AuthorizationResult{Code: end.Query().Get("code"), State: end.Query().Get("state"), Iss: end.Query().Get("iss")}, nil
		},
	})
	require.NoError(c.t, err)
	ctx := c.t.Context()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: c.base + "/mcp/docs", OAuthHandler: signIn}, nil)
	require.NoError(c.t, err)
	defer session.Close()
	call := func() *oauth2.Token {
		_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "write"})
		require.NoError(c.t, err)
		source, err := signIn.TokenSource(ctx)
		require.NoError(c.t, err)
		token, err := source.Token()
		require.NoError(c.t, err)
		return token
	}
	first := call()
	first.Expiry = time.Now() // this is the SDK's own copy
	require.NotEqual(c.t, first.RefreshToken, call().RefreshToken)
	require.Equal(c.t, 1, visits)
}

func (c *company) requireAuthorizationScenarios() {
	_, port, _ := strings.Cut(nettest.Reserve(c.t), ":")
	suite := node(c.t, "node_modules/.bin/conformance", "authorization", "--url", c.base, "--client-id", c.register().ClientID, "--resource", c.base+"/mcp", "--port", port)
	c.visit("eli", suite.Await(`(http://\S+/oauth/authorize\?\S+)`), allow)
	require.Zero(c.t, suite.Wait())
	require.Regexp(c.t, `(?s)✓ authorization-server-metadata-endpoint.*✓ authorization-code-grant`, suite.Output.String())
}

func TestConformanceOfThePagesInABrowser(t *testing.T) {
	c := newCompany(t)
	docs, metrics := node(t, "issuer.js", c.base+"/oauth/callback", "with-metadata").Await(listeningLine), mcptest.NewServer(t)
	c.newFleet(fmt.Sprintf("docs: {url: %q, credentials: per_caller}, 'off': {url: %q}, "+
		"metrics: {url: %[2]q, credentials: per_caller, caller_headers: {X-Api-Key: '{secret}'}}", docs, metrics.URL))
	apitest.NewOperator(t, c.base).With("Authorization", "Bearer "+opsKey).OK("POST /admin/upstreams/off/disable")
	pages := node(t, "pages.js", append([]string{c.base}, testkit.Browser(t)...)...)
	require.Zero(t, pages.Wait())
	require.Contains(t, pages.Output.String(), "all worked")

	c.mcp(c.signIn("eli", c.register()).AccessToken).At(c.base + "/mcp/metrics").Call("write").Result()
	require.Equal(t, "key-of-eli", metrics.Requests("write")[0].Header.Get("X-Api-Key"))
}

func TestConformanceOfSignInAtTheCommandLine(t *testing.T) {
	c, home := newCompany(t), t.TempDir()
	c.newFleet(fmt.Sprintf("docs: {url: %q}", mcptest.NewServer(t).URL))
	env := []string{"BREAKWATER_URL=" + c.base, "HOME=" + home, "XDG_CONFIG_HOME=" + home}
	run := func(exitCode int, args ...string) string {
		output, code := command(t, env, args...)
		require.Equal(t, exitCode, code, output)
		return output
	}
	signIn := func(person string) string {
		command := breakwater.start(t, env, "signin", "--no-browser")
		_, text := c.visit(person, command.Await(`(http://\S+)\n`), allow)
		require.Contains(t, text, "go back to the terminal")
		require.Zero(t, command.Wait(), command.Output.String())
		return command.Output.String()
	}
	require.Contains(t, run(1, "disable", "docs"), "breakwater signin")
	require.Contains(t, signIn("vera"), "vera@example.com, with the role viewer")
	run(0, "logs")
	require.Contains(t, run(1, "disable", "docs"), "is a viewer")

	signIn("ada")
	run(0, "call", "docs", "read")
	require.Regexp(t, `ada@example.com +1 .*\n.*vera@example.com +0 `, run(0, "callers"))
	run(0, "callers", "--remove", "vera@example.com")
	saved, err := filepath.Glob(filepath.Join(home, "breakwater", "tokens", "*"))
	require.NoError(t, err)
	info, err := os.Stat(saved[0])
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())

	require.Contains(t, run(0, "signout"), "Signed out")
	require.NoFileExists(t, saved[0])
	run(1, "callers")
}

func TestConformanceOfWhatMustNotSignIn(t *testing.T) {
	c := newCompany(t)
	f := c.newFleet(fmt.Sprintf("docs: {url: %q}, wiki: {url: %[1]q}", mcptest.NewServer(t).URL))
	client := c.register()
	requireRevoked := func(token *oauth2.Token) {
		testkit.Until(t, "both instances refuse the token", func() bool {
			return c.mcp(token.AccessToken).Call("read").Status+c.mcp(token.AccessToken).Call("read").Status == 2*http.StatusUnauthorized
		})
	}

	code, verifier := c.code("eli", client)
	_, err := client.Exchange(t.Context(), code, oauth2.VerifierOption(oauth2.GenerateVerifier()))
	require.ErrorContains(t, err, "code_verifier")
	token, err := client.Exchange(t.Context(), code, verifier)
	require.NoError(t, err)
	_, err = client.Exchange(t.Context(), code, verifier)
	require.ErrorContains(t, err, "used before")
	requireRevoked(token)

	_, text := c.visit("eli", client.AuthCodeURL("state", oauth2.SetAuthURLParam("redirect_uri", c.browser+"/other")))
	require.Contains(t, text, "has not registered")
	_, text = c.visit("sam", client.AuthCodeURL("state", oauth2.S256ChallengeOption("verifier")), allow)
	require.Contains(t, text, "none of your groups")
	c.mcp(c.signIn("eli", client, oauth2.SetAuthURLParam("resource", c.base+"/mcp/wiki")).AccessToken).Call("read").Refused(http.StatusUnauthorized, "another route")
	for _, own := range c.providersSecrets() {
		require.Equal(t, http.StatusUnauthorized, c.mcp(own).Call("read").Status)
	}

	first := c.signIn("eli", client)
	both := testkit.Concurrently(2, func() *oauth2.Token {
		token, err := c.refresh(client, first)
		assert.NoError(t, err)
		return token
	})
	for _, token := range both {
		c.mcp(token.AccessToken).Call("read").Result()
	}
	aMinuteLater := *client
	aMinuteLater.Endpoint.TokenURL = skewed.serve(t, f.redis, f.config, append(c.env(), noScheduler, "CLOCK_OFFSET=1m")...).base + "/oauth/token"
	aMinuteLater.Endpoint.AuthStyle = oauth2.AuthStyleInParams // or else the library would hide the first refusal behind a second try
	_, err = c.refresh(&aMinuteLater, first)
	require.ErrorContains(t, err, "used again")
	requireRevoked(both[0])

	token = c.signIn("bob", client)
	c.http(c.provider + "/leave/bob").Post("")
	_, err = c.refresh(client, token)
	require.ErrorContains(t, err, "invalid_grant")
	requireRevoked(token)
}

func TestConformanceOfPerCallerCredentials(t *testing.T) {
	c, upstream, issuer := newCompany(t), mcptest.NewServer(t), oauthtest.Start(t, time.Now)
	issuer.Protect(upstream)
	issuer.On("/authorize", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, issuer.ApproveAs(r.Header.Get("X-Person"), issuer.URL+r.URL.RequestURI()), http.StatusFound)
	})
	f := c.newFleet(fmt.Sprintf("docs: {url: %q, credentials: per_caller}", upstream.URL))
	operator, client := apitest.NewOperator(t, c.base).With("Authorization", "Bearer "+opsKey), c.register()
	c.visit("operator", operator.OK("POST /admin/upstreams/docs/login").Get("url").Str)

	tokens, sessions := map[string]*oauth2.Token{}, map[string]*mcptest.Client{}
	for _, person := range []string{"eli", "bob", "kim"} {
		tokens[person] = c.signIn(person, client)
		sessions[person] = c.mcp(tokens[person].AccessToken).Open(mcptest.Legacy)
		link := sessions[person].Call("write").Failed("needs_sign_in", "no").Get("url").Str
		_, text := c.visit("stranger-to-"+person, link, workAccount)
		require.Contains(t, text, "made for someone else")
		_, text = c.visit(person, link, workAccount, "Connect")
		require.Contains(t, text, "docs is connected")
	}
	require.Zero(t, upstream.Count("write"))
	requireOwnTokens(t, upstream, issuer, map[string]*mcptest.Client{"eli": sessions["eli"], "bob": sessions["bob"]})

	issuer.RevokeAllOf("kim")
	upstream.On("busy", mcptest.Status(http.StatusTooManyRequests, "Retry-After", "60"))
	for range 20 {
		sessions["kim"].Call("write").Failed("needs_sign_in", "no")
		sessions["bob"].Call("busy").Failed("rate_limited", "no")
		sessions["eli"].Call("write").Result()
	}
	require.Equal(t, `["closed","healthy"]`, operator.OK("GET /health/docs").Get("[circuit,health.level]").Raw)

	refreshes := issuer.Count("refresh_token")
	issuer.RevokeAccessOf("eli")
	for _, reply := range testkit.Concurrently(100, func() *mcptest.Reply { return sessions["eli"].Call("write") }) {
		reply.Result()
	}
	require.Equal(t, refreshes+1, issuer.Count("refresh_token"))

	seen := f.redis.Dump(t) + operator.OK("GET /admin/backup").Body + operator.OK("GET /admin/callers").Body
	f.redis.Process.Kill()
	fresh, err := c.refresh(client, tokens["eli"])
	require.NoError(t, err)
	for range 4 {
		sessions["eli"].With("Authorization", "Bearer "+fresh.AccessToken).Call("write").Result()
	}
	seen += f.instances.Load()[0].Output.String() + f.instances.Load()[1].Output.String()
	for _, secret := range slices.Concat(issuer.Secrets(), c.providersSecrets(), []string{opsKey, c.secretKey, "bwa_", "bwr_"}) {
		require.NotContains(t, seen, secret)
	}
}

// requireOwnTokens interleaves 1,000 calls, and checks that each call and each upstream session carries one person's token.
func requireOwnTokens(t *testing.T, upstream *mcptest.Server, issuer *oauthtest.Issuer, clients map[string]*mcptest.Client) {
	t.Helper()
	var running sync.WaitGroup
	for person, client := range clients {
		running.Go(func() {
			for range 1000 / len(clients) {
				client.Request("tools/call", fmt.Sprintf(`{"name":"read","arguments":{"from":%q}}`, person))
			}
		})
	}
	running.Wait()
	owners := map[string]string{}
	require.Equal(t, 1000, upstream.Count("read"))
	for _, call := range upstream.Requests("read") {
		person := call.Get("params.arguments.from").Str
		owners[call.Session] = cmp.Or(owners[call.Session], person)
		require.Equal(t, []string{person, person}, []string{issuer.SubjectOf(call.Header), owners[call.Session]})
	}
}

func TestConformanceOfTheDocumentedWayToVerifyACaller(t *testing.T) {
	upstream, address := mcptest.NewServer(t), nettest.Reserve(t)
	base := serve(t, redistest.Start(t), fmt.Sprintf("mcpServers: {docs: {url: %q, identity: jwt}}\ncallers: {bot: {key: k}}", upstream.URL),
		"BREAKWATER_ADDR="+address, "BREAKWATER_PUBLIC_URL=http://"+address, "BREAKWATER_SECRET_KEY="+secret.NewKey()).base
	mcptest.NewClient(t, base+"/mcp/docs").With("Authorization", "Bearer k").Call("write").Result()

	manual, err := os.ReadFile("../docs/accounts.md")
	require.NoError(t, err)
	_, example, _ := strings.Cut(string(manual), "```js\n")
	example, _, _ = strings.Cut(example, "```")
	example = strings.NewReplacer("https://mcp.example.com", base, "https://orders.internal/mcp", upstream.URL).Replace(example)
	verify := exec.CommandContext(t.Context(), "node", "--input-type=module", "--eval", example+
		`console.log((await callerOf({ headers: { "breakwater-identity": process.argv[1] } })).sub)`, upstream.Requests("write")[0].Header.Get("Breakwater-Identity"))
	verify.Dir = "testdata/node"
	out, err := verify.CombinedOutput()
	require.NoError(t, err, string(out))
	require.Equal(t, "bot\n", string(out))
}
