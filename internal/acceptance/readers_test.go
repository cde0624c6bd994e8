package acceptance

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/testing/testkit"
)

// An upstream's secrets must not reach anyone who could not read its requests when they were stored, such as a
// proxy that is set later. config.Connection.Readers says who those readers are.

// proxiedFleet has the added upstream "docs", which needs a sign-in, and a proxy that the upstream does not use yet.
type proxiedFleet struct {
	oauthFleet
	// setProxy is the JSON member that makes an upstream use the proxy.
	setProxy string
	// proxied holds each request that the proxy has read.
	proxied *testkit.Output
}

func prepareProxiedFleet(t *testing.T) proxiedFleet {
	t.Helper()
	f := proxiedFleet{oauthFleet: prepareOAuthFleet(t), proxied: new(testkit.Output)}
	f.issuer.Protect(f.upstream)
	proxy := httptest.NewServer(nettest.Buffering(&httputil.ReverseProxy{
		Transport: &http.Transport{DisableKeepAlives: true},
		Rewrite: func(r *httputil.ProxyRequest) {
			request, _ := httputil.DumpRequest(r.Out, true)
			_, _ = f.proxied.Write(request)
		},
	}))
	t.Cleanup(proxy.Close)
	f.setProxy = fmt.Sprintf(`"proxy":%q`, proxy.URL)
	return f
}

func newProxiedFleet(t *testing.T) proxiedFleet {
	t.Helper()
	f := prepareProxiedFleet(t)
	f.writeConfig("mcpServers: {}")
	f.start()
	f.addDocs()
	return f
}

func (f proxiedFleet) addDocs(members ...string) {
	members = append(members, fmt.Sprintf(`"name":"docs","url":%q,"startup_mode":"active","pin_tools":false`, f.upstream.URL))
	f.operator().OK("POST /admin/upstreams", "{"+strings.Join(members, ",")+"}")
}

func (f proxiedFleet) changeDocs(members ...string) {
	f.operator().OK("PUT /admin/upstreams/docs", "{"+strings.Join(members, ",")+"}")
}

func (f proxiedFleet) export() string { return f.runCommand(0, "export") }

func (f proxiedFleet) signedIn() bool { return gjson.Get(f.export(), "upstreams.0.token.held").Bool() }

// restore overwrites the store with a backup, and returns what was skipped.
func (f proxiedFleet) restore(backup string) string {
	return f.operator().OK("POST /admin/backup?overwrite=true", backup).Get("skipped").Raw
}

// requireProxyReadsNoSecret calls the upstream on both instances.
func (f proxiedFleet) requireProxyReadsNoSecret() {
	f.t.Helper()
	f.advance(propagationTime)
	f.client.Call("write")
	f.client.Call("write")
	require.Contains(f.t, f.proxied.String(), "/mcp")
	for _, secret := range f.issuer.Secrets() {
		require.NotContains(f.t, f.proxied.String(), secret)
	}
}

func TestNewProxyIsNotSentTheStoredHeader(t *testing.T) {
	f := newProxiedFleet(t)
	f.changeDocs(`"headers":{"X-Key":"` + secretPrefix + `old"}`)
	f.operator().Do("PUT /admin/upstreams/docs", "{"+f.setProxy+"}").Refused(http.StatusBadRequest, "give headers again")
	f.changeDocs(f.setProxy, `"headers":{"X-Key":"`+secretPrefix+`new"}`)
	f.client.At(f.b.url).Call("write")
	require.Contains(t, f.proxied.String(), secretPrefix+"new")
	require.NotContains(t, f.proxied.String(), secretPrefix+"old")
}

func TestChangeOfWhoCanReadRequestsDropsTheSignIn(t *testing.T) {
	f := newProxiedFleet(t)
	for _, change := range [][2]string{
		{f.setProxy, `"proxy":null`},
		{fmt.Sprintf(`"ca":%q`, nettest.NewCertificate(t).Cert), `"ca":null`},
		{`"headers":{"host":"other.test"}`, `"headers":null`},
		{fmt.Sprintf(`"oauth":{"token_url":%q}`, f.issuer.URL+"/token"), `"oauth":null`},
	} {
		for _, member := range change {
			f.operator().OK("PUT /admin/upstreams/docs/token", f.issuer.Response(f.upstream.URL, false))
			f.changeDocs(`"call_timeout":"1m"`)
			f.changeDocs(`"call_timeout":null`)
			require.True(t, f.signedIn(), "before %s", member)
			f.changeDocs(member)
			require.False(t, f.signedIn(), "after %s", member)
		}
	}
}

func TestNewProxyIsNotSentACachedToken(t *testing.T) {
	f := newProxiedFleet(t)
	f.login()
	f.client.At(f.a.url).Call("write").Result()
	f.changeDocs(f.setProxy)
	// The first instance reads the new definition while its copy of the token is still fresh.
	f.client.At(f.a.base + "/mcp/unknown").Call("write")
	f.client.At(f.a.url).Call("write")
	f.requireProxyReadsNoSecret()

	f.login()
	f.advance(propagationTime)
	f.client.Call("write").Result()
}

func TestInstanceWithTheOldDefinitionStoresNoTokenForANewProxy(t *testing.T) {
	f := newProxiedFleet(t)
	f.changeDocs(fmt.Sprintf(`"oauth":{"grant":"client_credentials","client_id":%q,"client_secret":%q}`, oauthtest.ClientID, oauthtest.ClientSecret))
	asked, changed := make(chan struct{}), make(chan struct{})
	f.issuer.On("/token", func(w http.ResponseWriter, r *http.Request) {
		close(asked)
		<-changed
		f.issuer.Answer(w, r)
	})
	f.advance(propagationTime)
	call := testkit.Go(func() int { return f.client.At(f.a.url).Call("write").Status })
	testkit.Receive(t, asked)
	f.changeDocs(f.setProxy, `"oauth":null`)
	close(changed)
	testkit.Receive(t, call)
	require.False(t, f.signedIn())
	f.requireProxyReadsNoSecret()
}

func TestLoginDoesNotFinishAfterTheProxyHasChanged(t *testing.T) {
	f := newProxiedFleet(t)
	for _, member := range []string{f.setProxy, `"proxy":null`} {
		address := f.operator().OK("POST /admin/upstreams/docs/login").Get("url").Str
		f.changeDocs(member)
		require.Contains(t, f.followCallback(f.issuer.Approve(address)).Body, "have changed since the login began")
	}
	require.Zero(t, f.issuer.Count("authorization_code"))
}

func TestRestoredDefinitionWithAnotherProxyDropsTheSignIn(t *testing.T) {
	f := newProxiedFleet(t)
	f.changeDocs(f.setProxy)
	backup := f.export()
	f.changeDocs(`"proxy":null`)
	f.login()
	f.restore(backup)
	require.False(t, f.signedIn())
	f.requireProxyReadsNoSecret()
}

func TestSignInIsRestoredOnlyWithTheProxyOfItsBackup(t *testing.T) {
	f := newProxiedFleet(t)
	f.login()
	direct := f.export()
	f.changeDocs(f.setProxy)
	const skipped, definition = `["docs: sign-in"]`, "upstreams.0.definition"
	require.JSONEq(t, skipped, f.operator().OK("POST /admin/backup", direct).Get("skipped").Raw)
	for _, other := range []string{"", gjson.Get(f.export(), definition).Str} {
		edited, err := sjson.Set(direct, definition, other)
		require.NoError(t, err)
		require.JSONEq(t, skipped, f.restore(edited))
	}
	f.requireProxyReadsNoSecret()

	f.login()
	proxied := f.export()
	for _, backup := range []string{direct, proxied} {
		require.JSONEq(t, `[]`, f.restore(backup))
		f.advance(propagationTime)
		f.client.Call("write").Result()
	}
}

func TestUpstreamFromTheFileKeepsItsSignInUnderANewProxy(t *testing.T) {
	f := prepareProxiedFleet(t)
	f.start().login()
	f.reconfigure(strings.Replace(f.setProxy, ":", ": ", 1))
	f.client.Call("write").Result()
	require.Contains(t, f.proxied.String(), "Bearer")
}

func TestAddedProxyIsNotSentATokenThatTheFileLeftBehind(t *testing.T) {
	for name, add := range map[string]func(proxiedFleet){
		"added": func(f proxiedFleet) { f.addDocs(f.setProxy) },
		"moved": func(f proxiedFleet) {
			f.operator().OK("POST /admin/upstreams", fmt.Sprintf(`{"name":"docs","url":"%s/other","pin_tools":false,%s}`, f.upstream.URL, f.setProxy))
			f.changeDocs(fmt.Sprintf(`"url":%q`, f.upstream.URL))
			f.operator().OK("POST /admin/upstreams/docs/approve")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := prepareProxiedFleet(t)
			f.start().login()
			f.writeConfig("mcpServers: {}")
			f.reload()
			add(f)
			f.requireProxyReadsNoSecret()
		})
	}
}
