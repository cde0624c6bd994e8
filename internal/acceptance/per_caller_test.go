package acceptance

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/testing/testkit"
)

const (
	perCaller     = "credentials: per_caller"
	callerHeaders = "caller_headers: {X-Api-Key: 'key {secret}'}"
)

// newPerCallerFleet starts a fleet whose upstream takes each caller's own token. The operator has signed in for the checks.
func newPerCallerFleet(t *testing.T) peopleFleet {
	t.Helper()
	f := preparePeopleFleet(t)
	f.issuer.Protect(f.upstream)
	f.writePeopleConfig(perCaller)
	f.start().login()
	return f
}

// connected returns a signed-in client of a person who has connected their account at "docs".
func (f peopleFleet) connected(person string) signedIn {
	f.t.Helper()
	f.connect(person)
	return f.signIn(person)
}

// bot returns a modern client of the caller "bot", which has a key.
func (f peopleFleet) bot() *mcptest.Client { return f.client.With("Authorization", "Bearer "+botKey) }

func TestUpstreamNeverSeesOnePersonsTokenOnAnothersCallOrSession(t *testing.T) {
	t.Parallel()
	for _, version := range []string{mcptest.Legacy, mcptest.Modern} {
		t.Run("upstream of "+version, func(t *testing.T) {
			f := preparePeopleFleet(t)
			f.upstream.SpeakOnly(version)
			f.issuer.Protect(f.upstream)
			f.writePeopleConfig(perCaller)
			f.start().login()
			var running sync.WaitGroup
			for _, person := range []string{"eli", "bob"} {
				one := f.connected(person).mcp()
				all := one.At(f.a.base+"/mcp", f.b.base+"/mcp")
				for client, tool := range map[*mcptest.Client]string{one: "read", one.Open(mcptest.Legacy): "read", all: "docs__read", all.Open(mcptest.Legacy): "docs__read"} {
					running.Go(func() {
						for range 125 {
							reply := client.Request("tools/call", fmt.Sprintf(`{"name":%q,"arguments":{"from":%q}}`, tool, person))
							assert.True(t, reply.Get("result").Exists(), reply.Body)
						}
					})
				}
			}
			running.Wait()

			calls, owners := f.upstream.Requests("read"), map[string]string{}
			require.Len(t, calls, 1000)
			for _, call := range calls {
				require.Equal(t, call.Get("params.arguments.from").Str, f.issuer.SubjectOf(call.Header))
			}
			for _, received := range f.upstream.All() {
				if subject := f.issuer.SubjectOf(received.Header); received.Session != "" {
					owners[received.Session] = cmp.Or(owners[received.Session], subject)
					require.Equal(t, owners[received.Session], subject, received.Name)
				}
			}
		})
	}
}

func TestCallerWhoHasNotConnectedGetsALinkThatOnlyTheyCanUse(t *testing.T) {
	f := newPerCallerFleet(t)
	eli := f.signIn("eli").mcp()
	session, before := eli.Open(mcptest.Legacy), len(f.upstream.All())
	require.Len(t, session.Request("tools/list", "{}").Result().Get("tools").Array(), 2, "the catalogue is the operator's")
	refusal := session.Call("write")
	link := refusal.Failed("needs_sign_in", "no").Get("url").Str
	require.Contains(t, refusal.Get("error.message").Str, link)
	require.Equal(t, link, eli.At(f.public+"/mcp").Call("docs__write").Failed("needs_sign_in", "no").Get("url").Str)
	require.Len(t, f.upstream.All(), before, "nothing was sent")

	bob, own := f.browser("bob"), f.browser("eli")
	require.NotContains(t, f.accountPage(bob, link).Shows(http.StatusForbidden, "made for someone else").HTML, "/account/connect")
	page := f.accountPage(own, link).Shows(http.StatusOK, "Your AI assistant needs this")

	// Eli begins, and has someone else approve at the issuer.
	approved := f.issuer.ApproveAs("bob", page.Press("Connect").Onward.String())
	f.browser("").Open(approved).Shows(http.StatusForbidden, "You are not signed in")
	bob.Open(approved).Shows(http.StatusForbidden, "Someone else has begun this")
	own.Open(approved).Shows(http.StatusBadRequest, "no longer valid")
	session.Call("write").Failed("needs_sign_in", "no")

	page = own.Open(f.issuer.ApproveAs("eli", page.Press("Connect").Onward.String())).Shows(http.StatusOK, "docs is connected")
	for range 2 {
		session.Call("write").Result() // at once on both instances, and in the same session
	}
	require.Equal(t, 1, f.issuer.Count("/register"), "the issuer sees one client")

	page.Press("Disconnect").Shows(http.StatusOK, "Not connected")
	f.advance(propagationTime)
	for range 2 {
		session.Call("write").Failed("needs_sign_in", "no")
	}
	require.Positive(t, f.issuer.Count("revoked"))
}

func TestClientThatCanOpenALinkIsAskedInItsRevisionsWay(t *testing.T) {
	f := newPerCallerFleet(t)
	eli := f.signIn("eli").mcp()
	opened := eli.Post(strings.Replace(mcptest.InitializeRequest(mcptest.Legacy), `"elicitation":{}`, `"elicitation":{"url":{}}`, 1))
	legacy := eli.With("Mcp-Session-Id", opened.Header.Get("Mcp-Session-Id")).Post(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"write"}}`)
	require.Equal(t, `[-32042,"url","needs_sign_in"]`, legacy.Get("error.[code,data.elicitations.0.mode,data.reason]").Raw)

	const params = `{"name":"write","_meta":{"io.modelcontextprotocol/clientCapabilities":{"elicitation":{"url":{}}}}%s}`
	asked := eli.Request("tools/call", fmt.Sprintf(params, "")).Result()
	require.Equal(t, "input_required", asked.Get("resultType").Str)
	key := asked.Get("inputRequests.@keys.0").Str
	require.Equal(t, legacy.Get("error.data.elicitations.0.url").Str, asked.Get("inputRequests.*.params.url").Str)
	answer := func(action string) *mcptest.Reply {
		return eli.Request("tools/call", fmt.Sprintf(params, fmt.Sprintf(`,"inputResponses":{%q:{"action":%q}}`, key, action)))
	}
	answer("decline").Failed("needs_sign_in", "no")
	waiting := testkit.Go(func() *mcptest.Reply { return answer("accept") })
	f.connect("eli")
	testkit.Receive(t, waiting).Result()
	require.NotContains(t, f.upstream.Requests("write")[0].Body, "inputResponses")
}

func TestRevokedOrThrottledAccountAffectsOnlyItsCaller(t *testing.T) {
	f := newPerCallerFleet(t)
	eli, bob, ada := f.connected("eli").mcp(), f.connected("bob").mcp(), f.connected("ada").mcp()
	f.issuer.RevokeAllOf("eli")
	f.upstream.On("write", func(x *mcptest.Exchange) {
		if f.issuer.SubjectOf(x.Header) == "bob" {
			mcptest.Status(http.StatusTooManyRequests, "Retry-After", "60")(x)
		} else {
			x.Succeed()
		}
	})
	f.upstream.On("forbidden", mcptest.Status(http.StatusForbidden))
	for range 20 {
		eli.Call("write").Failed("needs_sign_in", "no")
		bob.Call("write").Failed("rate_limited", "no")
		bob.Call("forbidden").Failed("denied", "no")
		ada.Call("write").Result()
	}
	f.tick(time.Minute)
	require.Zero(t, f.requireStatus(healthyStatus).Get("counters.failed_calls").Int())
	require.Equal(t, 1, f.issuer.Count("refresh_token"), "a dead token is tried once")
	f.accountPage(f.browser("eli"), f.public+"/account").Shows(http.StatusOK, "No longer works")
}

func TestConcurrentCallsSpendAPersonsRefreshTokenOnce(t *testing.T) {
	f := newPerCallerFleet(t)
	eli := f.connected("eli")
	f.connect("bob")
	for round, expire := range []func(){func() { f.advance(oauthtest.Lifetime) }, func() { f.issuer.Revoke("access") }} {
		expire()
		client := eli.refresh().mcp()
		eli = eli.refresh()
		for _, reply := range testkit.Concurrently(100, func() *mcptest.Reply { return client.Call("write") }) {
			reply.Result()
		}
		require.Equal(t, round+1, f.issuer.Count("refresh_token"), "and nobody else's is refreshed")
	}
}

func TestOperatorsDeadSignInStopsOnlyTheChecks(t *testing.T) {
	f := newPerCallerFleet(t)
	eli := f.connected("eli").mcp()
	f.issuer.RevokeAllOf("operator")
	f.tick(5 * time.Minute)
	require.Equal(t, "Checks need a sign-in", f.requireStatus("active needs_reauth closed: degraded login").Get("health.summary").Str)
	eli.Call("write").Result()
	all := eli.At(f.public + "/mcp").Open(mcptest.Legacy)
	require.Contains(t, all.Request("tools/list", "{}").Result().Raw, "docs__write")
	all.Call("docs__write").Result()
}

func TestConnectedCallersGoOnWithoutRedis(t *testing.T) {
	f := newPerCallerFleet(t)
	eli, bob := f.connected("eli").mcp(), f.signIn("bob").mcp()
	for range 2 {
		eli.Call("write").Result()
	}
	f.redisProxy.Cut()
	f.advance(10 * time.Minute)
	for range 4 {
		eli.Call("write").Result()
		require.False(t, bob.Call("write").Get("result").Exists())
	}
	require.Equal(t, 6, f.upstream.Count("write"))
	f.accountPage(f.browser("eli"), f.public+"/account").Shows(http.StatusServiceUnavailable, "try again in a minute")
}

func TestOwnCredentialsCostNoFurtherRoundTrip(t *testing.T) {
	f := newPerCallerFleet(t)
	eli := f.connected("eli").mcp().At(f.a.url)
	eli.Call("write").Result()
	f.flush()
	f.advance(propagationTime)
	before := f.redisProxy.RoundTrips()
	for range 10 {
		eli.Call("write").Result()
	}
	require.Equal(t, 1, f.redisProxy.RoundTrips()-before)
}

func TestCallerWithAKeyEntersASecret(t *testing.T) {
	f := newPeopleFleet(t, perCaller, callerHeaders, "headers: {X-Api-Key: for-checks, Authorization: for-checks}")
	f.tick(0)
	link := f.bot().Call("write").Failed("needs_sign_in", "no").Get("url").Str
	signIn := f.browser("").Open(link)
	for _, wrong := range []string{"wrong", opsKey, f.signIn("eli").access} {
		signIn.Press("Sign in with the key", "key", wrong).Shows(http.StatusForbidden, "the key is not valid")
	}
	page := signIn.Press("Sign in with the key", "key", botKey+"\n").Shows(http.StatusOK, "Signed in as bot")
	page.Press("Save", "secret", secretPrefix+"a\r\nX-Admin: 1").Shows(http.StatusBadRequest, "does not look like a key")
	page.Press("Save", "secret", " "+secretPrefix+"of-the-bot\n").Shows(http.StatusOK, "docs is connected")

	f.bot().Call("write").Result()
	sent := f.upstream.Requests("write")[0].Header
	require.Equal(t, []string{"key " + secretPrefix + "of-the-bot", ""}, []string{sent.Get("X-Api-Key"), sent.Get("Authorization")})

	f.upstream.On("echo", func(x *mcptest.Exchange) { x.Respond(http.StatusInternalServerError, "bad "+x.Header.Get("X-Api-Key")) })
	require.NotContains(t, f.bot().Call("echo").Body, secretPrefix)
	f.upstream.On("write", mcptest.Status(http.StatusUnauthorized))
	f.bot().Call("write").Failed("needs_sign_in", "no")
	f.requireStatus(healthyStatus)
}

func TestAnonymousCallerIsRefused(t *testing.T) {
	f := preparePeopleFleet(t)
	f.settings.AllowAnonymous = true
	f.writePeopleConfig(perCaller, callerHeaders)
	f.start().tick(0)
	f.client.Call("write").Failed("denied", "no")
	require.NotContains(t, f.client.At(f.public+"/mcp").Request("tools/list", "{}").Result().Raw, "docs__")
	require.Zero(t, f.upstream.Count("write"))
}

func TestAdminActsForABot(t *testing.T) {
	f := newPerCallerFleet(t)
	const route = "PUT /admin/upstreams/docs/token?caller="
	token := f.issuer.Response(f.upstream.URL, false)
	for _, name := range []string{"", "bott", "anonymous", "https://elsewhere.example%23eli", url.QueryEscape(f.nameOf("eli@example.com"))} {
		f.operator().Do(route+name, token).Refused(http.StatusNotFound, "no caller named")
	}
	f.operator().Do(route+"bot", `{"secret":"x"}`).Refused(http.StatusBadRequest, "no caller_headers")
	f.operator().Do("PUT /admin/upstreams/other/token?caller=bot", token).Refused(http.StatusConflict, "per_caller")
	f.operator().Do("POST /admin/upstreams/docs/disable?caller=bot").Refused(http.StatusBadRequest, "only logout")
	f.operator().OK(route+"bot", token)
	for range 2 {
		f.bot().Call("write").Result()
	}
	require.Equal(t, gjson.Get(token, "access_token").Str, strings.TrimPrefix(f.upstream.Requests("write")[0].Header.Get("Authorization"), "Bearer "))

	f.operator().OK("POST /admin/upstreams/docs/logout?caller=bot")
	f.advance(propagationTime)
	for range 2 {
		f.bot().Call("write").Failed("needs_sign_in", "no")
	}
	f.requireStatus(healthyStatus)
}

func TestRemovingACallerEndsTheirTokensSessionsAndAccounts(t *testing.T) {
	f := newPerCallerFleet(t)
	eli, bob, browser := f.connected("eli"), f.connected("bob"), f.browser("eli")
	f.accountPage(browser, f.public+"/account")
	sessions := f.upstream.Sessions()
	eli.mcp().Open(mcptest.Legacy)
	listed := f.operator().OK("GET /admin/callers?search=ELI@")
	require.Equal(t, fmt.Sprintf(`[{"name":%q,"email":"eli@example.com","clients":1,"accounts":["docs"]}]`, f.nameOf("eli")), listed.Get("callers").Raw)
	first := f.operator().OK("GET /admin/callers?limit=1")
	require.Equal(t, listed.Body, f.operator().OK("GET /admin/callers?cursor="+url.QueryEscape(first.Get("next").Str)).Body)

	f.operator().Do("DELETE /admin/callers/eli@example.com").Refused(http.StatusNotFound, "ISSUER#SUBJECT")
	f.operator().OK("DELETE /admin/callers/" + url.PathEscape(f.nameOf("eli")))
	eli.requireRevoked()
	browser.Open(f.public+"/account").Shows(http.StatusOK, "Sign in with your work account")
	require.Equal(t, sessions, f.upstream.Sessions())
	require.Positive(t, f.issuer.Count("revoked"))
	require.Equal(t, fmt.Sprintf("[%q]", f.nameOf("bob")), f.operator().OK("GET /admin/callers").Get("callers.#.name").Raw)
	bob.mcp().Call("write").Result()

	again := f.signIn("eli").mcp() // the provider still vouches for Eli
	for range 2 {
		again.Call("write").Failed("needs_sign_in", "no")
	}
}

func TestAccountsAreBackedUpRestoredAndResealed(t *testing.T) {
	f := newPerCallerFleet(t)
	f.connect("bob")
	eli := f.connected("eli")
	backup := f.operator().OK("GET /admin/backup").Body
	swapped := strings.NewReplacer("#eli", "#bob", "#bob", "#eli").Replace(backup)
	f.operator().Do("POST /admin/backup?overwrite=true", swapped).Refused(http.StatusBadRequest, "the account of")
	require.Contains(t, f.operator().OK("POST /admin/backup", backup).Get("kept").Raw, "docs: accounts of 2 callers")

	newKey := secret.NewKey()
	restart := func(keys ...string) {
		f.useKeys(keys...)
		f.a, f.b = f.newInstance(), f.newInstance()
		f.client = f.client.At(f.a.url, f.b.url)
	}
	restart(newKey, f.key)
	require.Equal(t, int64(4), f.operator().OK("POST /admin/reseal").Get("resealed").Int(), "the operator's sign-in, two accounts and a grant")
	eli, backup = eli.refresh(), f.operator().OK("GET /admin/backup").Body
	restart(newKey)
	eli.refresh().mcp().Call("write").Result()

	f.settings.KeyPrefix = "new"
	restart(newKey)
	require.Contains(t, f.operator().OK("POST /admin/backup", backup).Get("restored").Raw, "docs: accounts of 2 callers")
	f.signIn("bob").mcp().Call("write").Result()
	require.Equal(t, "bob", f.issuer.SubjectOf(f.upstream.Requests("write")[1].Header))
}

func TestAddedUpstreamLosesCallersAccountsWhenItsHostChangesOrItIsRemoved(t *testing.T) {
	f := newPeopleFleet(t)
	definition := fmt.Sprintf(`{"name":"wiki","url":%q,"startup_mode":"active","pin_tools":false,"credentials":"per_caller","caller_headers":{"X-Key":"{secret}"}}`, f.upstream.URL)
	bot := f.bot().At(f.b.base + "/mcp/wiki")
	connect := func() {
		f.operator().OK("PUT /admin/upstreams/wiki/token?caller=bot", `{"secret":"`+secretPrefix+`k"}`)
		bot.Call("write").Result()
	}
	f.operator().OK("POST /admin/upstreams", definition)
	connect()
	f.operator().OK("PUT /admin/upstreams/wiki", `{"headers":{"Host":"other.example"},"caller_headers":{"X-Key":"{secret}"}}`)
	bot.Call("write").Failed("needs_sign_in", "no")

	f.operator().OK("PUT /admin/upstreams/wiki", `{"headers":null,"caller_headers":{"X-Key":"{secret}"}}`)
	connect()
	f.operator().OK("DELETE /admin/upstreams/wiki")
	require.False(t, f.operator().OK("GET /admin/backup").Get("callers").Exists())
	f.operator().OK("POST /admin/upstreams", definition)
	bot.Call("write").Failed("needs_sign_in", "no")
}

func TestUpstreamThatCouldNotWorkIsNotAdded(t *testing.T) {
	f := newFleet(t)
	for key, cure := range map[string]string{`"credentials":"per_caller"`: "add sso, jwt or callers", `"identity":"jwt"`: "breakwater keygen"} {
		f.operator().Do("POST /admin/upstreams", fmt.Sprintf(`{"name":"wiki","url":%q,%s}`, f.upstream.URL, key)).Refused(http.StatusBadRequest, cure)
	}
}

func TestUpstreamIsToldWhoCalls(t *testing.T) {
	f := newPeopleFleet(t, "identity: jwt")
	verify := func(received mcptest.Received) (claims json.RawMessage) {
		keys := oidc.NewRemoteKeySet(oidc.ClientContext(t.Context(), &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}), f.public+"/.well-known/jwks.json")
		verifier := oidc.NewVerifier(f.public, keys, &oidc.Config{ClientID: f.upstream.URL, SupportedSigningAlgs: []string{oidc.ES256}, Now: f.clock.Now})
		token, err := verifier.Verify(t.Context(), received.Header.Get("Breakwater-Identity"))
		require.NoError(t, err)
		require.NoError(t, token.Claims(&claims))
		return claims
	}
	f.adminAction("restart")
	require.Equal(t, "breakwater:checks", gjson.GetBytes(verify(f.upstream.All()[0]), "sub").Str)
	f.signIn("eli").mcp().With("Breakwater-Identity", "forged").Call("write").Result()
	f.bot().Call("write").Result()

	f.useKeys(secret.NewKey(), f.key) // a rotation
	f.a, f.b = f.newInstance(), f.newInstance()
	f.bot().At(f.a.url).Call("write").Result()
	for i, want := range []string{fmt.Sprintf(`[%q,"eli@example.com",["engineers"]]`, f.nameOf("eli")), `["bot",[]]`, `["bot",[]]`} {
		require.Equal(t, want, gjson.GetBytes(verify(f.upstream.Requests("write")[i]), "[sub,email,groups]").Raw)
	}
}

func TestUpstreamSessionEndsWithTheCredentialThatOpenedIt(t *testing.T) {
	f := newPeopleFleet(t)
	bot := f.bot().Open(mcptest.Legacy)
	sessions := map[string]bool{}
	requireNewSession := func(want int) {
		f.advance(propagationTime)
		for range 4 {
			bot.Call("write").Result()
		}
		for _, sent := range f.upstream.Requests("write") {
			sessions[sent.Header.Get("Mcp-Session-Id")] = true
		}
		require.Len(t, sessions, want)
	}
	requireNewSession(1)
	f.writePeopleConfig(perCaller, callerHeaders)
	f.reload()
	for i, secret := range []string{"first", "second"} {
		f.operator().OK("PUT /admin/upstreams/docs/token?caller=bot", `{"secret":"`+secretPrefix+secret+`"}`)
		requireNewSession(2 + i)
	}
	f.writePeopleConfig()
	f.reload()
	requireNewSession(4)
	require.NotContains(t, f.log.String(), "lost a session")
}

func TestAccountUnderEarlierSettingsIsNotUsedAndEndsWithADisconnection(t *testing.T) {
	f := newPerCallerFleet(t)
	eli, original := f.connected("eli").mcp(), *f.configText.Load()
	f.writePeopleConfig(perCaller, callerHeaders)
	withSecrets, moved := *f.configText.Load(), strings.Replace(original, f.upstream.URL, f.upstream.URL+"?v=2", 1)
	for _, changed := range []string{withSecrets, moved} {
		f.writeConfig(changed)
		f.reload()
		eli.Call("write").Failed("needs_sign_in", "no")
		f.operator().OK("POST /admin/upstreams/docs/logout?caller=" + url.QueryEscape(f.nameOf("eli")))
		f.writeConfig(original)
		f.reload()
		eli.Call("write").Failed("needs_sign_in", "no")
		f.connect("eli")
	}
	require.Zero(t, f.upstream.Count("write"))
}
