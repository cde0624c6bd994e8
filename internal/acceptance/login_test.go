package acceptance

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/oauthtest"
)

func TestLoginStartsOnOneInstanceAndFinishesOnAnother(t *testing.T) {
	f := newProtectedFleet(t)
	f.tick(0)
	f.requireStatus(needsLoginStatus)
	require.Contains(t, f.client.Call("write").Get("error.message").Str, "`breakwater login docs`")

	begun := f.adminAction("login")
	poll := "GET /admin/logins/" + begun.Get("flow_id").Str
	require.Equal(t, "pending", f.operator().OK(poll).Get("status").Str)
	callback := f.issuer.Approve(begun.Get("url").Str)
	f.followCallback(callback).Refused(http.StatusOK, "Connected (2 tools)")
	require.Equal(t, "done", f.operator().OK(poll).Get("status").Str)
	require.True(t, f.requireStatus(healthyStatus).Get("token_expires_at").Exists())
	f.client.Call("write").Result()
	f.openSession().Call("write").Result()

	f.followCallback(callback).Refused(http.StatusBadRequest, "has been used")
	require.Equal(t, 1, f.issuer.Count("/token"))
	f.operator().Do("GET /admin/logins/nonsense").Refused(http.StatusNotFound, "no such login")
	f.readOperatorViews()
}

func TestCallbackThatIsNotTheLoginsOwnIsRefused(t *testing.T) {
	f := newProtectedFleet(t)
	begin := func() (id, callback string) {
		begun := f.adminAction("login")
		return begun.Get("flow_id").Str, f.issuer.Approve(begun.Get("url").Str)
	}
	status := func(id string) string { return f.operator().OK("GET /admin/logins/" + id).Get("status").Str }

	id, callback := begin()
	f.followCallback("/oauth/callback?code=x&state="+id).Refused(http.StatusBadRequest, "unknown")
	f.advance(30 * time.Minute)
	f.followCallback(callback).Refused(http.StatusBadRequest, "30 minutes old")
	require.Equal(t, "expired", status(id))

	id, callback = begin()
	reply := f.followCallback(strings.Replace(callback, "iss=", "error=planted&iss=x", 1))
	reply.Refused(http.StatusBadGateway, "does not come from the issuer")
	require.NotContains(t, reply.Body, "planted")
	require.Equal(t, "failed", status(id))

	_, callback = begin()
	reply = f.followCallback(callback + "&error=access_denied&error_description=" + url.QueryEscape("<b>no</b>"))
	reply.Refused(http.StatusBadGateway, "access_denied")
	require.Equal(t, "text/plain; charset=utf-8", reply.Header.Get("Content-Type"))

	_, callback = begin()
	f.writeConfig("mcpServers: {docs: {url: '" + mcptest.NewServer(t).URL + "'}}")
	f.reload()
	f.followCallback(callback).Refused(http.StatusConflict, "have changed")
	require.Zero(t, f.issuer.Count("/token"))
	require.Equal(t, 1, f.issuer.Count("/register"), "a registration is kept")
}

func TestTokenFromOutsideReconnectsWithinOneScan(t *testing.T) {
	f := newProtectedFleet(t)
	f.tick(0)
	put := func(body string) *mcptest.Reply { return f.operator().Do("PUT /admin/upstreams/docs/token", body) }
	for body, field := range map[string]string{
		`{}`: "access_token", `{"access_token":"hush-a\r\nb"}`: "access_token", `{"access_token":"a","expires_in":-1}`: "expires_in",
		`{"access_token":"a","token_type":"mac"}`: "token_type", `{"access_token":"a","refresh_token":1}`: "refresh_token",
	} {
		put(body).Refused(http.StatusBadRequest, field)
	}
	put(`{"access_token":"hush-wrong"}`)
	require.Equal(t, 1, f.tick(0))
	require.Contains(t, f.requireStatus(needsLoginStatus).Get("health.detail").Str, "rejects the gateway's token")

	for range 3 {
		put(f.issuer.Response(f.upstream.URL, false))
	}
	f.requireCheckDueIn(10 * time.Second) // new tokens cause at most one reconnect in 10 s
	f.requireStatus("active ready closed: degraded login")
	f.advance(15 * time.Minute)
	require.Equal(t, "Token expiring in 45m", f.healthEntry("docs").Get("health.summary").Str)
	f.client.Call("write").Result()

	// Once its OAuth client is configured, such a token can be refreshed too.
	f.reconfigure("oauth: {client_id: " + oauthtest.ClientID + ", client_secret: " + oauthtest.ClientSecret + "}")
	put(f.issuer.Response(f.upstream.URL, true))
	require.Equal(t, 1, f.tick(0))
	f.requireStatus(healthyStatus)
	f.issuer.Revoke("access")
	f.client.Call("write").Result()
	f.readOperatorViews()
}

func TestMissingScopeFailsOnlyItsCall(t *testing.T) {
	f := newProtectedFleet(t)
	require.Equal(t, "basic", f.login().Get("scope"))
	f.advance(propagationTime)
	require.Equal(t, "login", f.client.Call("scope:admin").Failed("denied", "no").Get("action").Str)
	f.client.Call("write").Result()
	f.tick(time.Second)
	f.requireStatus(healthyStatus)

	require.Equal(t, "basic admin", f.login().Get("scope"))
	f.advance(propagationTime)
	f.client.Call("scope:admin").Result()

	f.client.Call("scope:bogus").Failed("denied", "no")
	f.followCallback(f.issuer.Approve(f.adminAction("login").Get("url").Str)+"&error=invalid_scope").Refused(http.StatusBadGateway, "invalid_scope")
	require.NotContains(t, f.login().Get("scope"), "bogus")
}

func TestLogoutAndReregister(t *testing.T) {
	f := newProtectedFleet(t)
	first := f.login().Get("client_id")
	require.Equal(t, "needs_reauth", f.adminAction("logout").Get("connection").Str)
	require.Equal(t, 1, f.issuer.Count("revoked"))
	f.advance(propagationTime)
	f.client.Call("write").Failed("needs_reauth", "no")
	require.Equal(t, first, f.login().Get("client_id"))

	again := f.adminAction("reregister").Get("url").Str
	require.NotContains(t, again, first)
	f.issuer.Revoke("access")
	f.advance(propagationTime)
	f.client.Call("write").Result() // the old client's tokens are refreshed until the login is done

	// If the issuer has forgotten the client, the gateway registers again.
	f.followCallback(f.issuer.Approve(again)).Refused(http.StatusOK, "Connected")
	f.issuer.Revoke("access", "client")
	f.advance(propagationTime)
	f.client.Call("write").Failed("needs_reauth", "no")
	f.login()
	require.Equal(t, 3, f.issuer.Count("/register"))
}

func TestConfiguredClientIsBoundToItsIssuer(t *testing.T) {
	f := newProtectedFleet(t, "oauth: {client_id: "+oauthtest.ClientID+", client_secret: "+oauthtest.ClientSecret+", scopes: [a, b]}")
	require.Equal(t, "a b", f.login().Get("scope"))
	other := oauthtest.Start(t, f.clock.Now)
	other.Protect(f.upstream)
	f.adminAction("login").Refused(http.StatusBadGateway, "breakwater reregister docs")
	require.Contains(t, f.adminAction("reregister").Get("url").Str, other.URL)
	require.Zero(t, other.Count("/token")+f.issuer.Count("/register"))
}

func TestConfiguredEndpointsNeedNoDiscovery(t *testing.T) {
	f := newProtectedFleet(t)
	f.issuer.On("/.well-known/openid-configuration", http.NotFound)
	f.operator().OK("POST /admin/upstreams", fmt.Sprintf(`{"name":"wiki","url":%q,"oauth":{"client_id":%q,"client_secret":%q,"auth_url":%q,"token_url":%q}}`,
		f.upstream.URL, oauthtest.ClientID, oauthtest.ClientSecret, f.issuer.URL+"/authorize", f.issuer.URL+"/token"))
	shown := f.operator().OK("GET /admin/upstreams/wiki").Get("config").Raw
	f.operator().OK("PUT /admin/upstreams/wiki", shown)
	f.operator().Do("PUT /admin/upstreams/wiki", strings.Replace(shown, "/token", "/elsewhere", 1)).Refused(http.StatusBadRequest, "real value")

	f.followCallback(f.issuer.Approve(f.operator().OK("POST /admin/upstreams/wiki/login").Get("url").Str)).Refused(http.StatusOK, "Quarantined")
	require.Contains(t, f.redis.Dump(t), "wiki:")
	f.operator().OK("DELETE /admin/upstreams/wiki")
	require.NotContains(t, f.redis.Dump(t), ":shared:")
}

func TestLoginSaysWhatItLacks(t *testing.T) {
	f := prepareOAuthFleet(t)
	f.issuer.Protect(f.upstream)
	f.settings.SecretKey = secret.Keyring{}
	f.start()
	f.adminAction("login").Refused(http.StatusConflict, "breakwater keygen")
	f.operator().Do("PUT /admin/upstreams/docs/token", `{"access_token":"hush-a"}`).Refused(http.StatusConflict, "breakwater keygen")

	f.upstream.Intercept(nil)
	f.upstream.On(mcptest.Everything, mcptest.Status(http.StatusUnauthorized))
	f.adminAction("login").Refused(http.StatusBadGateway, "publishes no OAuth metadata")

	f.reconfigure("oauth: {client_id: a}")
	require.Contains(t, f.healthEntry("docs").Get("health.detail").Str, "breakwater keygen")
}

func TestSecretKeyIsRotated(t *testing.T) {
	f := newProtectedFleet(t)
	f.login()
	f.operator().OK("POST /admin/upstreams", `{"name":"wiki","url":"`+f.upstream.URL+`","headers":{"X-Key":"hush-header"}}`)
	restart := func(keys ...string) {
		f.useKeys(keys...)
		f.fleet.start()
	}
	next := secret.NewKey()
	restart(next)
	require.Contains(t, f.requireStatus("active ready closed: unhealthy configure").Get("health.detail").Str, "add the key")
	f.client.Call("write").Failed("misconfigured", "no")
	require.Equal(t, `[0,["docs","wiki"]]`, f.operator().OK("POST /admin/reseal").Get("[resealed,unreadable]").Raw)

	restart(next, f.key)
	f.client.Call("write").Result()
	f.writeDocsConfig("ca: ${UNSET}") // a misconfigured upstream has a token too
	f.reload()
	require.Equal(t, `[2,[]]`, f.operator().OK("POST /admin/reseal").Get("[resealed,unreadable]").Raw)
	f.writeDocsConfig()
	restart(next)
	f.client.Call("write").Result()
	require.Equal(t, `[0,[]]`, f.operator().OK("POST /admin/reseal").Get("[resealed,unreadable]").Raw)
}

func TestTokenIsRefreshedOnlyWhereItCameFrom(t *testing.T) {
	f := newProtectedFleet(t)
	other := oauthtest.Start(t, f.clock.Now)
	f.login()
	f.reconfigure(fmt.Sprintf("oauth: {client_id: x, auth_url: '%[1]s/authorize', token_url: '%[1]s/token'}", other.URL))
	f.issuer.Revoke("access")
	f.client.Call("write").Result()

	f.reconfigure()
	const put = "PUT /admin/upstreams/docs/token"
	f.operator().OK(put, f.issuer.Response(f.upstream.URL, true))
	other.Protect(f.upstream)
	f.advance(propagationTime)
	f.client.Call("write").Failed("needs_reauth", "no")
	f.operator().Do(put, f.issuer.Response(f.upstream.URL, true)).Refused(http.StatusBadGateway, "reregister")
	require.Zero(t, other.Count("/token"))
}

func TestKeyInTheURLIsNotSentToTheIssuer(t *testing.T) {
	f := newProtectedFleet(t)
	f.writeConfig(fmt.Sprintf("mcpServers: {docs: {url: '%s/hush-0123456789abcdefghijklmnop', oauth: {client_id: x, auth_url: '%[2]s/a', token_url: '%[2]s/t'}}}",
		f.upstream.URL, f.issuer.URL))
	f.reload()
	address := f.adminAction("login").Get("url").Str
	require.Contains(t, address, "resource=http")
	require.NotContains(t, address, secretPrefix)
}
