package acceptance

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/browsertest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/oauthtest"
)

// peopleFleet is an oauthFleet with sso. Its public URL sends requests to the two instances in turn.
// Ada is an admin, Vera a viewer, Eli and Bob are engineers, and Sam is in no group that has rules.
type peopleFleet struct {
	oauthFleet
	provider *oauthtest.Provider
	public   string
	// issued holds, as keys, the gateway's own codes and tokens.
	issued *sync.Map
}

const (
	opsKey = secretPrefix + "key-of-the-night-shift-0123456789"
	botKey = secretPrefix + "key-of-the-bot-0123456789abcdefgh"

	clientRedirect = "http://127.0.0.1:9/callback"
)

func preparePeopleFleet(t *testing.T) peopleFleet {
	t.Helper()
	f := peopleFleet{oauthFleet: prepareOAuthFleet(t), issued: new(sync.Map)}
	f.provider = oauthtest.StartProvider(t, f.clock.Now)
	for person, group := range map[string]string{"ada": "platform", "vera": "support", "eli": "engineers", "bob": "engineers", "sam": "sales"} {
		f.provider.Hire(person, group)
	}
	var turn atomic.Int64
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		[]*instance{f.a, f.b}[turn.Add(1)%2].ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	f.public = front.URL
	f.settings.PublicURL, _ = url.Parse(front.URL)
	return f
}

// writePeopleConfig is writeDocsConfig with sso, an admin's key and a bot.
func (f peopleFleet) writePeopleConfig(keys ...string) {
	f.writeDocsConfig(keys...)
	f.writeConfig(*f.configText.Load() + fmt.Sprintf(`
  other: {url: %s, headers: {Authorization: fixed}, startup_mode: lazy_loading}
sso:
  issuer: %s
  client_id: %s
  client_secret: %s
  groups: {platform: {role: admin}, support: {role: viewer}, engineers: {}}
admins: {night-shift: {key: %s}}
callers: {bot: {key: %s}}
`, f.upstream.URL, f.provider.URL, oauthtest.ClientID, oauthtest.ClientSecret, opsKey, botKey))
}

// start starts the instances. It adds the provider's secrets and the gateway's own tokens to the search for leaks.
func (f peopleFleet) start() peopleFleet {
	f.oauthFleet.start()
	f.operatorToken = opsKey
	f.t.Cleanup(func() {
		f.redisProxy.Restore()
		secrets := f.provider.Secrets()
		for secret := range f.issued.Range {
			secrets = append(secrets, secret.(string))
		}
		for place, text := range map[string]string{"the log": f.log.String(), "a page or a reply": f.operatorOutput.String(), "Redis": f.redis.Dump(f.t)} {
			for _, secret := range secrets {
				require.NotContains(f.t, text, secret, "a secret is in %s", place)
			}
		}
	})
	return f
}

// newPeopleFleet starts a fleet. keys are lines of YAML for the upstream "docs".
func newPeopleFleet(t *testing.T, keys ...string) peopleFleet {
	t.Helper()
	f := preparePeopleFleet(t)
	f.writePeopleConfig(keys...)
	return f.start()
}

// browser returns the browser of someone who is signed in at the provider.
func (f peopleFleet) browser(person string) *browsertest.Browser {
	b := browsertest.New(f.t, f.public, f.provider.URL)
	b.SetCookies(f.provider.URL, &http.Cookie{Name: "person", Value: person})
	b.Transcript = &f.operatorOutput
	return b
}

// nameOf returns a person's name as a caller.
func (f peopleFleet) nameOf(person string) string { return f.provider.URL + "#" + person }

// oauthApp is an MCP client's side of signing in to the gateway.
type oauthApp struct {
	f                      peopleFleet
	id, resource, verifier string
}

func (f peopleFleet) register(name string) oauthApp {
	reply := f.client.At(f.public + "/oauth/register").Post(fmt.Sprintf(`{"client_name":%q,"redirect_uris":[%q]}`, name, clientRedirect))
	require.Equal(f.t, http.StatusCreated, reply.Status, reply.Body)
	return oauthApp{f, reply.Get("client_id").Str, f.public + "/mcp", oauth2.GenerateVerifier()}
}

// cli is the client of `breakwater signin`.
func (f peopleFleet) cli() oauthApp {
	return oauthApp{f, "breakwater-cli", f.public + "/admin", oauth2.GenerateVerifier()}
}

func withPairs(values url.Values, pairs []string) url.Values {
	for i := 0; i < len(pairs); i += 2 {
		values.Set(pairs[i], pairs[i+1])
	}
	return values
}

// authorizeURL returns the address of an authorization request. pairs replace its parameters.
func (a oauthApp) authorizeURL(pairs ...string) string {
	return a.f.public + "/oauth/authorize?" + withPairs(url.Values{
		"client_id": {a.id}, "redirect_uri": {clientRedirect}, "response_type": {"code"}, "state": {"s " + rand.Text()}, "resource": {a.resource},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(a.verifier)}, "code_challenge_method": {"S256"},
	}, pairs).Encode()
}

// code has a person allow the client, and returns the code that the client gets.
func (a oauthApp) code(person string) string {
	a.f.t.Helper()
	consent := a.f.browser(person).Open(a.authorizeURL())
	back := consent.Press("Allow and sign in").Shows(http.StatusSeeOther).Onward.Query()
	require.Equal(a.f.t, []string{consent.URL.Query().Get("state"), a.f.public}, []string{back.Get("state"), back.Get("iss")})
	a.f.issued.Store(back.Get("code"), true)
	return back.Get("code")
}

func (a oauthApp) post(path string, form url.Values) *mcptest.Reply {
	reply := a.f.client.At(a.f.public+path).With("Content-Type", "application/x-www-form-urlencoded").Post(form.Encode())
	for _, token := range reply.Get("[access_token,refresh_token]").Array() {
		a.f.issued.Store(token.Str, true)
	}
	return reply
}

// redeem asks for a code's tokens. pairs replace the request's parameters.
func (a oauthApp) redeem(code string, pairs ...string) *mcptest.Reply {
	return a.post("/oauth/token", withPairs(url.Values{
		"grant_type": {"authorization_code"}, "client_id": {a.id}, "code": {code}, "code_verifier": {a.verifier}, "redirect_uri": {clientRedirect}, "resource": {a.resource},
	}, pairs))
}

// signedIn is a client with tokens.
type signedIn struct {
	oauthApp
	access, refreshToken string
}

func (a oauthApp) with(tokens *mcptest.Reply) signedIn {
	a.f.t.Helper()
	require.Equal(a.f.t, http.StatusOK, tokens.Status, tokens.Body)
	return signedIn{a, tokens.Get("access_token").Str, tokens.Get("refresh_token").Str}
}

func (a oauthApp) signIn(person string) signedIn {
	a.f.t.Helper()
	return a.with(a.redeem(a.code(person)))
}

func (f peopleFleet) signIn(person string) signedIn {
	f.t.Helper()
	return f.register("Editor").signIn(person)
}

func (s signedIn) tryRefresh(pairs ...string) *mcptest.Reply {
	return s.post("/oauth/token", withPairs(url.Values{"grant_type": {"refresh_token"}, "client_id": {s.id}, "refresh_token": {s.refreshToken}}, pairs))
}

func (s signedIn) refresh() signedIn {
	s.f.t.Helper()
	return s.with(s.tryRefresh())
}

// mcp is a modern client of the upstream "docs", at both instances in turn.
func (s signedIn) mcp() *mcptest.Client { return s.f.client.With("Authorization", "Bearer "+s.access) }

func (s signedIn) operator() apitest.Operator {
	return s.f.operator().With("Authorization", "Bearer "+s.access)
}

// requireRevoked checks that, a moment later, neither instance takes the access token, and that the refresh token is dead.
func (s signedIn) requireRevoked() {
	s.f.t.Helper()
	s.f.advance(propagationTime)
	for range 2 {
		reply := s.mcp().Call("read")
		reply.Refused(http.StatusUnauthorized, "revoked")
		require.Contains(s.f.t, reply.Header.Get("WWW-Authenticate"), `error="invalid_token", resource_metadata=`)
	}
	s.tryRefresh().Refused(http.StatusBadRequest, "invalid_grant")
}

// accountPage signs a browser in at a link to the account page, and returns the page.
func (f peopleFleet) accountPage(b *browsertest.Browser, link string) *browsertest.Page {
	f.t.Helper()
	return b.Open(link).Follow("Sign in with your work account")
}

// connect has a person connect the upstream "docs" with OAuth.
func (f peopleFleet) connect(person string) {
	f.t.Helper()
	b := f.browser(person)
	atIssuer := f.accountPage(b, f.public+"/account").Press("Connect").Shows(http.StatusSeeOther).Onward
	b.Open(f.issuer.ApproveAs(person, atIssuer.String())).Shows(http.StatusOK, "docs is connected.")
}
