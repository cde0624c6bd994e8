package acceptance

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/testing/testkit"
)

const callersConfig = `
callers:
  all: {key: [hush-all, hush-next]}
  reader: {key_sha256: %x, allow: docs/re*}
  careful: {key: hush-careful, deny: ["*/wri?e"]}
  outsider: {key: hush-outsider, allow: [wiki/*]}
  slow: {key: hush-slow, rate_limit: 10/m}
jwt:
  issuer: %s
  audience: %s
  scopes: [mcp]
  groups:
    staff: {}
    interns: {allow: [], deny: [docs/write]}
`

// newFleetWithCallers starts a fleet that requires a key or a JWT of its callers, and a token for the admin API.
func newFleetWithCallers(t *testing.T) oauthFleet {
	t.Helper()
	f := prepareOAuthFleet(t)
	f.settings.AdminToken, f.settings.ViewerToken = "hush-admin", "hush-viewer"
	f.writeConfig(*f.configText.Load() + fmt.Sprintf(callersConfig, sha256.Sum256([]byte("hush-reader")), f.issuer.URL, oauthtest.Audience))
	return f.start()
}

func (f oauthFleet) clientWith(credential string) *mcptest.Client {
	return f.client.With("Authorization", "Bearer "+credential)
}

func TestOnlyAValidCredentialGetsIn(t *testing.T) {
	f := newFleetWithCallers(t)
	staff := f.issuer.JWT(`{"groups":["staff"]}`)
	parts := strings.Split(staff, ".")
	header := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	for credential, why := range map[string]string{
		"":           "needs a key",
		"hush-wrong": "not valid", "hush-admin": "not valid", "hush-al": "not valid", fmt.Sprintf("%x", sha256.Sum256([]byte("hush-reader"))): "not valid",
		f.issuer.JWT(fmt.Sprintf(`{"exp":%d}`, f.clock.Now().Unix()-1)): "expired",
		f.issuer.JWT(`{"exp":0}`): "expired",
		f.issuer.JWT(fmt.Sprintf(`{"nbf":%d}`, f.clock.Now().Unix()+3000)):    "not valid yet",
		f.issuer.JWT(`{"aud":"https://gateway.example.net"}`):                 "another audience",
		f.issuer.JWT(`{"iss":"https://other.example"}`):                       "another issuer",
		f.issuer.JWT(`{"sub":""}`):                                            "no subject",
		oauthtest.Start(t, f.clock.Now).JWT(`{"iss":"` + f.issuer.URL + `"}`): "signature",
		header(`{"alg":"none"}`) + "." + parts[1] + ".":                       "not signed",
		header(`{"alg":"HS256"}`) + "." + parts[1] + "." + parts[2]:           "not signed",
		parts[0] + "." + header(`{"sub":"x"}`) + "." + parts[2]:               "signature",
	} {
		for _, reply := range []*mcptest.Reply{f.clientWith(credential).Call("write"), f.clientWith(credential).Post(mcptest.InitializeRequest(mcptest.Legacy))} {
			reply.Refused(http.StatusUnauthorized, why)
			require.Contains(t, reply.Header.Get("WWW-Authenticate"), `/.well-known/oauth-protected-resource/mcp/docs", scope="mcp"`)
		}
	}
	f.clientWith(f.issuer.JWT(`{"groups":["guests"]}`)).Call("write").Refused(http.StatusForbidden, "none of its groups")
	require.Empty(t, f.upstream.All())
	require.Equal(t, 2, f.issuer.Count("/keys"), "once for each instance")

	for _, credential := range []string{"hush-all", "hush-next", staff, f.issuer.JWT(`{"groups":"a staff","aud":["x","https://gateway.example/mcp/docs"]}`)} {
		f.clientWith(credential).Call("write").Result()
	}
	require.NotContains(t, fmt.Sprint(f.upstream.All()), "Bearer")
	f.advance(oauthtest.Lifetime)
	f.clientWith(staff).Call("write").Refused(http.StatusUnauthorized, "expired")

	described := f.client.At(f.a.base+"/.well-known/oauth-protected-resource/mcp/docs").Do(http.MethodGet, "")
	require.Equal(t, fmt.Sprintf("[%q,[%q]]", f.a.url, f.issuer.URL), described.Get("[resource,authorization_servers]").Raw)
}

func TestIssuersKeysAreCachedAndRotated(t *testing.T) {
	f := newFleetWithCallers(t)
	f.client = f.client.At(f.a.url)
	down := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }
	old := f.clientWith(f.issuer.JWT(`{"groups":["staff"]}`))
	f.issuer.On("/keys", down)
	old.Call("write").Refused(http.StatusServiceUnavailable, "keys")
	f.issuer.On("/keys", nil)
	f.advance(10 * time.Second)
	old.Call("write").Result()

	f.issuer.On("/keys", down)
	f.advance(11 * time.Minute)
	old.Call("write").Result()

	f.issuer.On("/keys", nil)
	f.issuer.RotateKey()
	f.advance(time.Minute)
	old.Call("write").Refused(http.StatusUnauthorized, "signature")
	f.clientWith(f.issuer.JWT(`{"groups":["staff"]}`)).Call("write").Result()
}

func TestSessionBelongsToItsCaller(t *testing.T) {
	f := newFleetWithCallers(t)
	ada := f.clientWith(f.issuer.JWT(`{"groups":["staff"]}`)).Open(mcptest.Legacy)
	for _, other := range []string{"hush-all", f.issuer.JWT(`{"groups":["staff"],"sub":"bob"}`)} {
		otherCaller := ada.With("Authorization", "Bearer "+other)
		for _, reply := range []*mcptest.Reply{otherCaller.Call("write"), otherCaller.Do(http.MethodGet, ""), otherCaller.Do(http.MethodDelete, "")} {
			reply.Refused(http.StatusNotFound, "unknown session")
		}
	}
	ada.With("Authorization", "Bearer "+f.issuer.JWT(`{"groups":["staff"],"jti":"next"}`)).Call("write").Result()
	f.clientWith("hush-all").Open(mcptest.Legacy).With("Authorization", "Bearer hush-next").Call("write").Result()
}

func TestDeniedToolIsNeitherListedNorCallable(t *testing.T) {
	f := newFleetWithCallers(t)
	for _, credential := range []string{"hush-reader", "hush-careful", f.issuer.JWT(`{"groups":["staff","interns"]}`)} {
		modern, legacy := f.clientWith(credential), f.clientWith(credential).Open("2025-03-26")
		for _, client := range []*mcptest.Client{modern, legacy} {
			require.Equal(t, `["read"]`, client.Request("tools/list", `{}`).Result().Get("tools.#.name").Raw)
			client.Call("read").Result()
			client.Call("write").Failed("denied", "no")
			client.Call("WRITE").Failed("denied", "no")
		}
		const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":`
		batch := legacy.With("Accept", "application/json").Post(`[` + call + `{"name":"write"}},{"jsonrpc":"2.0","id":2,"method":"tools/list"}]`)
		require.Equal(t, `["denied",["read"]]`, batch.Get("[0.error.data.reason,1.result.tools.#.name]").Raw)
		legacy.Post(call+`{"name":"read","name":"write"}}`).Refused(http.StatusBadRequest, "repeated")
		legacy.Post(call+`{"name":"read","Name":"write"}}`).Refused(http.StatusBadRequest, "repeated")
		legacy.Post(call+`{"name":"wr\u0069te"}}`).Failed("denied", "no")
		legacy.Post(call+`{"name":["write"]}}`).Failed("denied", "no")
		legacy.Request("Tools/Call", `{"name":"write"}`).Failed("denied", "no")
		legacy.Post(`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"write"}}`).Refused(http.StatusForbidden, "may not")

		withHeaders := modern.With("Mcp-Protocol-Version", mcptest.Modern, "Mcp-Method", "tools/call")
		withHeaders.With("Mcp-Name", "read").Post(call+`{"name":"write"}}`).Failed("denied", "no")
		withHeaders.With("Mcp-Name", "write").Post(call+`{"name":"read"}}`).Refused(http.StatusBadRequest, "-32020")
	}
	require.NotContains(t, strings.ToLower(fmt.Sprint(f.upstream.All())), "write")
}

func TestListingIsFilteredHoweverItArrives(t *testing.T) {
	f := newFleetWithCallers(t)
	client := f.clientWith("hush-reader").Open(mcptest.Legacy)
	large := `{"tools":[{"name":"read","description":"` + strings.Repeat("x", 2<<20) + `"},{"name":"write"}],"cacheScope":"public"}`
	f.upstream.On("tools/list", mcptest.Result(large))
	require.Equal(t, `["read"]`, client.Request("tools/list", `{}`).Result().Get("tools.#.name").Raw)
	require.Equal(t, "private", f.clientWith("hush-all").Request("tools/list", `{}`).Result().Get("cacheScope").Str)

	f.upstream.On("read", mcptest.Result(`{"tools":`+mcptest.Tools+`}`)) // as if its id were that of a listing in flight
	require.Equal(t, `["read"]`, client.Call("read").Result().Get("tools.#.name").Raw)

	f.upstream.On("tools/list", func(x *mcptest.Exchange) { x.Event(x.Get("id").Raw, "") })
	f.upstream.On(mcptest.Get, func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","id":`+x.Header.Get("Last-Event-Id")+`,"result":{"tools":`+mcptest.Tools+`}}`)
		x.Hang()
	})
	at := client.Request("tools/list", `{}`).Events[0].ID
	require.Equal(t, `["read"]`, client.With("Last-Event-Id", at).Do(http.MethodGet, "").Result().Get("tools.#.name").Raw)
	stream := client.With("Last-Event-Id", regexp.MustCompile(`^(\w+)\.\w+`).ReplaceAllString(at, "$1.")).Listen()
	defer stream.Close()
	require.Equal(t, `["read"]`, stream.Next().Get("result.tools.#.name").Raw)
}

func TestMethodsBeyondToolsNeedTheWholeUpstream(t *testing.T) {
	f := newFleetWithCallers(t)
	f.upstream.On("initialize", mcptest.Result(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"resources":{},"logging":{}}}`))
	require.Equal(t, `{"tools":{}}`, f.clientWith("hush-reader").Post(mcptest.InitializeRequest(mcptest.Legacy)).Result().Get("capabilities").Raw)
	reader := f.clientWith("hush-reader").Open(mcptest.Legacy)
	reader.Request("ping", `{}`).Result()
	for _, method := range []string{"resources/list", "prompts/get", "vendor/extension"} {
		reader.Request(method, `{"name":"read"}`).Failed("denied", "no")
		f.clientWith("hush-careful").Open(mcptest.Legacy).Request(method, `{"name":"read"}`).Result()
	}
	outsider := f.clientWith("hush-outsider")
	known := outsider.Post(mcptest.InitializeRequest(mcptest.Legacy))
	known.Failed("denied", "no")
	require.Equal(t, known.Body, strings.ReplaceAll(outsider.At(f.a.base+"/mcp/none").Post(mcptest.InitializeRequest(mcptest.Legacy)).Body, "none", "docs"))
}

func TestCallersKeyOpensNoAdminRoute(t *testing.T) {
	f := newFleetWithCallers(t)
	for _, credential := range []string{"hush-all", f.issuer.JWT(`{"groups":["staff"]}`)} {
		for _, request := range []string{
			"GET /health", "GET /admin/upstreams", "GET /admin/events",
			"POST /admin/upstreams/docs/login", "PUT /admin/upstreams/docs/token", "POST /admin/reseal",
		} {
			f.operator().With("Authorization", "Bearer "+credential).Do(request).Refused(http.StatusUnauthorized, "not valid")
		}
	}
	f.operator().With("Authorization", "Bearer hush-viewer").Do("POST /admin/upstreams/docs/logout").Refused(http.StatusForbidden, "viewer")

	f.writeConfig("mcpServers:\ncallers: {all: {key: hush-admin}}")
	f.reload()
	require.Contains(t, f.operator().With("Authorization", "Bearer hush-viewer").OK("GET /health").Get("config.detail").Str, "admin or viewer token")
}

func TestRevokedKeyEndsItsStreams(t *testing.T) {
	f := newFleetWithCallers(t)
	f.upstream.On(mcptest.Get, hang)
	f.upstream.On("subscriptions/listen", func(x *mcptest.Exchange) {
		x.Event("", mcptest.Progress)
		x.Hang()
	})
	client := f.clientWith("hush-all")
	streams := []*mcptest.Stream{client.Open(mcptest.Legacy).Listen(), client.Start("subscriptions/listen", `{}`)}
	f.writeConfig(fmt.Sprintf("mcpServers: {docs: {url: %q}}\ncallers:", f.upstream.URL))
	f.reload()
	for _, stream := range streams {
		require.NoError(t, stream.Finish().Err)
	}
	client.Call("write").Refused(http.StatusUnauthorized, "not valid")
	f.client.Call("write").Refused(http.StatusUnauthorized, "needs a key")
}

func TestRateLimitIsSharedByTheFleet(t *testing.T) {
	f := newFleetWithCallers(t)
	slow := f.clientWith("hush-slow")
	burst := func(n int) (passed int) {
		for _, reply := range testkit.Concurrently(n, func() *mcptest.Reply { return slow.Call("write") }) {
			if reply.Status == http.StatusOK {
				passed++
				continue
			}
			reply.Refused(http.StatusTooManyRequests, "10/m")
			require.Equal(t, "6", reply.Header.Get("Retry-After"))
		}
		return passed
	}
	require.Equal(t, 10, burst(40))
	f.clientWith("hush-all").Call("write").Result()
	f.advance(12 * time.Second)
	require.Equal(t, 2, burst(10))

	f.advance(time.Minute)
	batch := slow.Open("2025-03-26").Post("[" + strings.Repeat(`{"jsonrpc":"2.0","id":1,"method":"ping"},`, 19) + `{"jsonrpc":"2.0","id":1,"method":"ping"}]`)
	require.Len(t, batch.Events, 20)
	require.Equal(t, "rate_limited", batch.Get("error.data.reason").Str)
	require.Equal(t, 9, f.upstream.Count("ping"), "each member counts")

	f.advance(time.Minute)
	f.redisProxy.Cut()
	require.Equal(t, 20, burst(40), "without Redis, each instance has the whole rate")
}

func TestEachCallHasOneLineInTheLog(t *testing.T) {
	f := newFleetWithCallers(t)
	f.upstream.On("fails", mcptest.Result(`{"isError":true}`))
	f.upstream.On("drops", drop)
	for _, tool := range []string{"read", "write", "fails", "drops"} {
		f.clientWith("hush-careful").Request("tools/call", `{"name":"`+tool+`","arguments":{"a":"hush-argument"}}`)
	}
	f.clientWith("hush-careful").Request("resources/read", `{"uri":"file:///hush-path"}`)
	var lines []string
	testkit.Until(t, "all are logged", func() bool {
		lines = nil
		for _, line := range regexp.MustCompile(`level=(\w+) msg=call caller=careful upstream=docs (.*) duration_us=[\d.]+`).FindAllStringSubmatch(f.log.String(), -1) {
			lines = append(lines, line[1]+" "+line[2])
		}
		return len(lines) == 5
	})
	require.ElementsMatch(t, []string{
		"INFO method=tools/call tool=read outcome=ok", "INFO method=tools/call tool=write outcome=denied", "INFO method=tools/call tool=fails outcome=tool_error",
		"WARN method=tools/call tool=drops outcome=upstream_error", `INFO method=resources/read tool="" outcome=ok`,
	}, lines)
	require.Equal(t, 1, strings.Count(f.log.String(), "drops"))
}
