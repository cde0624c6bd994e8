package acceptance

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/browsertest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestClientFindsTheGatewayAsIssuerSignsInAndRefreshes(t *testing.T) {
	f := newPeopleFleet(t)
	require.Contains(t, f.client.Call("read").Header.Get("WWW-Authenticate"), `resource_metadata="`+f.public+`/.well-known/oauth-protected-resource/mcp/docs"`)
	get := func(path string) *mcptest.Reply { return f.client.At(f.public+path).Do(http.MethodGet, "") }
	require.Equal(t, f.public, get("/.well-known/oauth-protected-resource/mcp/docs").Get("authorization_servers.0").Str)
	require.Equal(t, `["`+f.public+`",true,["none"],["S256"]]`, get("/.well-known/oauth-authorization-server").
		Get("[issuer,client_id_metadata_document_supported,token_endpoint_auth_methods_supported,code_challenge_methods_supported]").Raw)

	eli := f.signIn("eli")
	session := eli.mcp().Open(mcptest.Legacy)
	require.Equal(t, "eli@example.com", f.operator().OK("GET /admin/sessions").Get("sessions.0.email").Str)
	f.advance(15 * time.Minute)
	session.Call("read").Refused(http.StatusUnauthorized, "expired")
	session.With("Authorization", "Bearer "+eli.refresh().access).Call("read").Result()
	require.Contains(t, f.log.String(), "actor="+f.nameOf("eli")+" email=eli@example.com address=127.0.0.1 action=client.sign_in")
	for _, received := range f.upstream.All() {
		require.Empty(t, received.Header.Get("Authorization"), "the gateway's token is not passed on")
	}
}

func TestWithoutSSOThereIsNoAuthorizationServer(t *testing.T) {
	f := newFleet(t)
	for _, path := range []string{"/.well-known/oauth-authorization-server", "/oauth/authorize", "/oauth/sso/start", "/account"} {
		require.Equal(t, http.StatusNotFound, f.client.At(f.a.base+path).Do(http.MethodGet, "").Status, path)
	}
}

func TestCodeWorksOnceAndOnlyForItsOwnRequest(t *testing.T) {
	f := newPeopleFleet(t)
	app := f.register("Editor")
	code := app.code("eli")
	app.redeem(code, "code_verifier", strings.Repeat("x", 43)).Refused(http.StatusBadRequest, "code_verifier does not match")
	app.redeem(code, "code_verifier", "").Refused(http.StatusBadRequest, "invalid_grant")
	app.redeem(code, "redirect_uri", "http://127.0.0.1:10/callback").Refused(http.StatusBadRequest, "invalid_grant")
	app.redeem(code, "client_id", f.register("Editor").id).Refused(http.StatusBadRequest, "another client")
	app.redeem(code, "resource", "https://other.example/mcp").Refused(http.StatusBadRequest, "invalid_target")
	app.redeem(code, "grant_type", "password").Refused(http.StatusBadRequest, "unsupported_grant_type")

	tokens := app.redeem(code)
	require.Equal(t, "no-store", tokens.Header.Get("Cache-Control"))
	eli := app.with(tokens)
	eli.mcp().Call("read").Result()
	app.redeem(code).Refused(http.StatusBadRequest, "used before")
	eli.requireRevoked()

	late := app.code("eli")
	f.advance(5 * time.Minute)
	app.redeem(late).Refused(http.StatusBadRequest, "expired")
}

func TestInvalidAuthorizationRequestIsRefused(t *testing.T) {
	f := newPeopleFleet(t)
	app, b := f.register("Editor"), f.browser("eli")
	for _, redirect := range []string{"https://evil.example/callback", "http://127.0.0.1:9/other", "http://127.0.0.1:9/callback?x=1"} {
		require.Nil(t, b.Open(app.authorizeURL("redirect_uri", redirect)).Shows(http.StatusBadRequest, "has not registered").Onward)
	}
	b.Open(app.authorizeURL("client_id", "made-up")).Shows(http.StatusBadRequest, "client_id")
	b.Open(app.authorizeURL()+"&redirect_uri=https://evil.example").Shows(http.StatusBadRequest, "more than once")
	for want, pairs := range map[string][]string{
		"invalid_request": {"code_challenge_method", "plain"}, "unsupported_response_type": {"response_type", "token"}, "invalid_target": {"resource", f.public + "/admin"},
	} {
		require.Equal(t, want, b.Open(app.authorizeURL(pairs...)).Onward.Query().Get("error"))
	}

	website := f.client.At(f.public + "/oauth/register").Post(`{"redirect_uris":["https://app.example/cb"]}`).Get("client_id").Str
	b.Open(app.authorizeURL("client_id", website, "redirect_uri", "", "code_challenge", "")).Shows(http.StatusBadRequest, "PKCE") // no open redirect
	require.Zero(t, f.provider.Count("/authorize"))
}

func TestConsentComesFirstAndOnlyFromTheGatewaysOwnPage(t *testing.T) {
	f := newPeopleFleet(t)
	app, b := f.register(`<img src=x onerror=alert(1)>`), f.browser("eli")
	consent := b.Open(app.authorizeURL()).Shows(http.StatusOK, "<img src=x onerror=alert(1)>", "A program on this device (127.0.0.1:9)")
	require.NotContains(t, consent.HTML, "<img")
	require.Contains(t, consent.Header.Get("Content-Security-Policy"), "frame-ancestors 'none'")

	form := consent.Form("Allow and sign in")
	require.Equal(t, http.StatusForbidden, b.Submit(form, "Origin", "https://evil.example").Status)
	b.Submit(form, "Origin", "http://127.0.0.1:9", "Sec-Fetch-Site", "same-site").Shows(http.StatusForbidden, "not accepted")
	f.browser("bob").Submit(form).Shows(http.StatusForbidden, "not accepted") // it lacks the cookie
	require.Equal(t, "access_denied", consent.Press("Cancel").Onward.Query().Get("error"))
	require.Zero(t, f.provider.Count("/authorize"))

	f.advance(30 * time.Minute)
	b.Submit(form).Shows(http.StatusBadRequest, "no longer valid")
}

func TestProvidersAnswerCountsOnlyInTheBrowserThatConsented(t *testing.T) {
	f := newPeopleFleet(t)
	attacker := browsertest.New(t, f.public)
	atProvider := attacker.Open(f.register("Thief").authorizeURL()).Press("Allow and sign in").Onward
	require.Nil(t, f.browser("ada").Open(atProvider.String()).Shows(http.StatusBadRequest, "another browser").Onward)
	require.Zero(t, f.provider.Count("/token"))
}

func TestPersonRefusedByTheProviderOrTheGroupsIsNotSignedIn(t *testing.T) {
	f := newPeopleFleet(t)
	for person, words := range map[string]string{"sam": "sam@example.com, but none of your groups", "stranger": "You have not been signed in"} {
		refusal := f.browser(person).Open(f.register("Editor").authorizeURL()).Press("Allow and sign in").Shows(http.StatusForbidden, words)
		require.Contains(t, refusal.Link("Back to the program"), clientRedirect+"?error=access_denied")
	}
	require.Empty(t, f.operator().OK("GET /admin/callers").Get("callers").Array())
}

func TestTokenWorksOnlyForItsResource(t *testing.T) {
	f := newPeopleFleet(t)
	app := f.register("Editor")
	app.resource = f.public + "/mcp/docs/"
	ada := app.signIn("ada")
	ada.mcp().Call("read").Result()
	for _, route := range []string{"/mcp", "/mcp/other"} {
		ada.mcp().At(f.public+route).Call("read").Refused(http.StatusUnauthorized, "another route")
	}
	ada.tryRefresh("resource", f.public+"/mcp").Refused(http.StatusBadRequest, "invalid_target")
	f.signIn("ada").operator().Do("GET /admin/upstreams").Refused(http.StatusForbidden, "has no role") // an MCP client never gets its person's role

	for _, foreign := range []string{f.provider.JWT(fmt.Sprintf(`{"aud":%q,"groups":["platform"]}`, oauthtest.ClientID)), f.provider.Secrets()[1], ada.refreshToken, "bwa_" + ada.refreshToken[4:]} {
		require.Equal(t, http.StatusUnauthorized, f.client.With("Authorization", "Bearer "+foreign).Call("read").Status)
	}
	f.settings.PublicURL, _ = url.Parse("http://localhost:1")
	ada.mcp().At(f.newInstance().url).Call("read").Refused(http.StatusUnauthorized, "not one that this gateway has issued")
}

func TestRefreshTokenThatIsReusedAfterItsGraceEndsTheGrant(t *testing.T) {
	f := newPeopleFleet(t)
	first := f.signIn("eli")
	second := first.refresh()
	third := second.refresh()
	f.advance(29 * time.Second)
	first.refresh().mcp().Call("read").Result()
	require.Equal(t, 3, f.provider.Count("/token"), "a repeated refresh does not ask the provider")

	f.advance(2 * time.Second)
	second.tryRefresh().Refused(http.StatusBadRequest, "used again")
	third.requireRevoked()
}

func TestRefreshesAtTheSameMomentAllSucceed(t *testing.T) {
	f := newPeopleFleet(t)
	eli := f.signIn("eli")
	replies := testkit.Concurrently(8, func() *mcptest.Reply { return eli.tryRefresh() })
	require.Equal(t, 2, f.provider.Count("/token"), "the provider's single-use token is spent once")
	for _, reply := range replies {
		eli.with(reply).mcp().Call("read").Result()
	}
	f.advance(10 * time.Minute)
	eli.with(replies[5]).refresh().mcp().Call("read").Result()
}

func TestRefreshAsksTheProviderAgain(t *testing.T) {
	f := newPeopleFleet(t)
	ada, eli, bob := f.cli().signIn("ada"), f.signIn("eli"), f.signIn("bob")
	f.provider.Hire("ada", "support")
	f.provider.Set("eli", "")
	f.provider.Hire("bob", "sales")

	ada.refresh().operator().Do("POST /admin/upstreams/docs/disable").Refused(http.StatusForbidden, "ada@example.com is a viewer")
	for _, gone := range []signedIn{eli, bob} {
		gone.tryRefresh().Refused(http.StatusBadRequest, "invalid_grant")
		gone.requireRevoked()
	}
}

func TestSignInOutlastsAnOutageForAnHour(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]func(peopleFleet) (end func()){
		"of Redis": func(f peopleFleet) func() {
			f.redisProxy.Cut()
			return f.redisProxy.Restore
		},
		"of the provider": func(f peopleFleet) func() {
			f.provider.On("/token", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
			return func() { f.provider.On("/token", f.provider.Token) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newPeopleFleet(t)
			eli := f.signIn("eli")
			end := outage(f)
			for range 5 {
				f.advance(11 * time.Minute)
				eli = eli.refresh()
				eli.mcp().Call("read").Result()
			}
			f.advance(5 * time.Minute)
			eli.mcp().Call("read").Refused(http.StatusUnauthorized, "expired")
			eli.tryRefresh().Refused(http.StatusServiceUnavailable, "temporarily_unavailable")

			end()
			testkit.Until(t, "the same refresh token works again", func() bool { return eli.tryRefresh().Status == http.StatusOK })
		})
	}
}

func TestRedisThatGoesAwayDuringARefreshLosesNoSignIn(t *testing.T) {
	f := newPeopleFleet(t)
	eli := f.signIn("eli")
	f.provider.On("/token", func(w http.ResponseWriter, r *http.Request) {
		f.redisProxy.Cut()
		f.provider.Token(w, r)
	})
	eli = eli.refresh()
	f.provider.On("/token", f.provider.Token)
	f.redisProxy.Restore()
	f.advance(2 * time.Hour)
	testkit.Until(t, "the provider's new token is used", func() bool { return eli.tryRefresh().Status == http.StatusOK })
}

func TestRevocationEndsCallsAndStreamsEverywhere(t *testing.T) {
	f := newPeopleFleet(t)
	editor, chat := f.signIn("eli"), f.register("Chat").signIn("eli")
	stream := editor.mcp().At(f.a.base + "/mcp").Open(mcptest.Legacy).Listen()
	ended := testkit.Go(stream.Finish)

	page := f.accountPage(f.browser("eli"), f.public+"/account").Shows(http.StatusOK, "Editor", "Chat")
	form := page.Form("Revoke") // of the latest client
	bob := f.browser("bob")
	form.Values.Set("form_token", f.accountPage(bob, f.public+"/account").Form("Sign out").Values.Get("form_token"))
	bob.Submit(form)
	f.advance(propagationTime)
	chat.mcp().Call("read").Result()
	require.NotContains(t, page.Press("Revoke").Shows(http.StatusOK, "Editor").Text(), "Chat")
	chat.requireRevoked()

	require.Equal(t, http.StatusOK, editor.post("/oauth/revoke", url.Values{"token": {"unknown"}}).Status)
	require.Equal(t, http.StatusOK, editor.post("/oauth/revoke", url.Values{"token": {editor.refreshToken}}).Status)
	f.advance(propagationTime)
	testkit.Receive(t, ended)
	editor.requireRevoked()
}

func TestRoleDecidesWhatTheAdminAPIAllows(t *testing.T) {
	f := newPeopleFleet(t)
	f.operator().With("Authorization", "").Do("GET /admin/upstreams").Refused(http.StatusUnauthorized, "needs a token")
	f.operator().With("Authorization", "Bearer "+botKey).Do("GET /admin/upstreams").Refused(http.StatusUnauthorized, "not valid")
	f.client.With("Authorization", "Bearer "+opsKey).Call("read").Refused(http.StatusUnauthorized, "not valid")
	require.Equal(t, `["night-shift","admin"]`, f.operator().OK("GET /admin/me").Get("[name,role]").Raw)

	vera := f.cli().signIn("vera").operator()
	vera.OK("GET /admin/events")
	for _, request := range []string{"POST /admin/upstreams/docs/disable", "GET /admin/backup", "DELETE /admin/callers/bot"} {
		vera.Do(request).Refused(http.StatusForbidden, "vera@example.com is a viewer")
	}
	f.cli().signIn("eli").operator().Do("GET /admin/events").Refused(http.StatusForbidden, "eli@example.com has no role")
	f.cli().signIn("ada").operator().OK("POST /admin/upstreams/docs/disable")
}

func TestGroupUnderJWTHasARoleToo(t *testing.T) {
	f := prepareOAuthFleet(t)
	f.writeConfig(*f.configText.Load() + fmt.Sprintf("jwt: {issuer: %s, audience: %s, groups: {ops: {role: viewer}, '*': {}}}", f.issuer.URL, oauthtest.Audience))
	f.start()
	as := func(claims string) apitest.Operator {
		return f.operator().With("Authorization", "Bearer "+f.issuer.JWT(claims))
	}
	as(`{"groups":["ops"]}`).OK("GET /admin/events")
	as(`{"groups":["ops"]}`).Do("POST /admin/reseal").Refused(http.StatusForbidden, "viewer")
	as(`{}`).Do("GET /admin/events").Refused(http.StatusForbidden, "no role")
	as(`{"groups":["ops"],"aud":"other"}`).Do("GET /admin/events").Refused(http.StatusUnauthorized, "audience")
}

func TestBrowsersSessionOpensTheAdminAPIOnlyToTheDashboard(t *testing.T) {
	f := newPeopleFleet(t)
	b, disable := f.browser("ada"), f.public+"/admin/upstreams/docs/disable"
	require.Equal(t, "/ui", b.Open(f.public+"/oauth/sso/start?next=/ui").URL.Path)
	require.Equal(t, http.StatusUnauthorized, b.Send(http.MethodPost, disable, "").Status, "as a form on another site would send it")
	require.Equal(t, http.StatusOK, b.Send(http.MethodPost, disable, "", "Breakwater-Page", "dashboard").Status)

	thief := f.browser("")
	thief.SetCookies(f.public, b.Cookies(f.public)...)
	require.Equal(t, http.StatusOK, thief.Open(f.public+"/admin/events", "Breakwater-Page", "dashboard").Status)
	b.Open(f.public+"/account").Press("Sign out").Shows(http.StatusOK, "Sign in with your work account")
	f.advance(propagationTime)
	require.Equal(t, http.StatusUnauthorized, thief.Open(f.public+"/admin/events", "Breakwater-Page", "dashboard").Status)

	for _, elsewhere := range []string{"//evil.example", "@evil.example", "https://evil.example/account"} {
		require.Equal(t, f.public+"/account", b.Open(f.public+"/oauth/sso/start?next="+url.QueryEscape(elsewhere)).URL.String())
	}
	f.advance(time.Hour)
	b.Open(f.public+"/account").Shows(http.StatusOK, "Sign in with your work account")
}

func TestDashboardCallsAToolWithItsVisitorsOwnRights(t *testing.T) {
	f := newPeopleFleet(t)
	f.writeConfig(strings.Replace(*f.configText.Load(), "{role: admin}", "{role: admin, allow: other/*}", 1))
	f.reload()
	browser := f.browser("ada")
	browser.Open(f.public + "/oauth/sso/start?next=/ui")
	initialize := func(upstream string, header ...string) *browsertest.Page {
		return browser.Send(http.MethodPost, f.public+"/mcp/"+upstream, mcptest.InitializeRequest(mcptest.Legacy), append(header, "Content-Type", "application/json", "Accept", "application/json")...)
	}
	require.Equal(t, http.StatusUnauthorized, initialize("other").Status, "as another site would send it")
	require.Equal(t, http.StatusOK, initialize("other", "Breakwater-Page", "dashboard").Status)
	initialize("docs", "Breakwater-Page", "dashboard")
	require.Equal(t, `[["ada@example.com","docs","denied"]]`, f.calls("", "email,upstream,outcome"))
}

func TestIdleInstanceHasHeardOfARevocationBeforeRedisGoesAway(t *testing.T) {
	for name, hear := range map[string]func(peopleFleet){
		"by reloading": func(f peopleFleet) { f.reload() },
		"by someone else's call": func(f peopleFleet) {
			f.bot().At(f.a.url).Call("read").Result()
			f.bot().At(f.b.url).Call("read").Result()
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newPeopleFleet(t)
			eli := f.signIn("eli")
			f.operator().OK("DELETE /admin/callers/" + url.PathEscape(f.nameOf("eli")))
			f.advance(propagationTime)
			hear(f)
			f.redisProxy.Cut()
			for range 2 {
				eli.mcp().Call("read").Refused(http.StatusUnauthorized, "revoked")
				require.NotEqual(t, http.StatusOK, eli.tryRefresh().Status)
			}
		})
	}
}

func TestUnusableSSOIsNoReasonToSignInAgain(t *testing.T) {
	f := newPeopleFleet(t)
	eli, working := f.signIn("eli"), *f.configText.Load()
	f.writeConfig(strings.Replace(working, "client_secret: ", "client_secret: ${NOT_SET_ANYWHERE}", 1))
	f.reload()
	eli.mcp().Call("read").Refused(http.StatusServiceUnavailable, "sso in this gateway's config")
	eli.tryRefresh().Refused(http.StatusServiceUnavailable, "sso in this gateway's config")
	f.writeConfig(working)
	f.reload()
	eli.refresh().mcp().Call("read").Result()
}
