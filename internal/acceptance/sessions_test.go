package acceptance

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestSessionOutlivesEveryInstance(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	f.a.stop()
	f.b.stop()
	f.start()

	client = client.At(f.a.url, f.b.url)
	client.Call("write").Result()
	client.Call("write").Result()
	require.Equal(t, 1, f.upstream.Count("initialize"))
	require.NotEqual(t, client.Session, f.upstream.Requests("write")[0].Session, "the client's session and the upstream session have different ids")
}

func TestDeleteEndsTheSessionEverywhere(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	require.Equal(t, http.StatusNoContent, client.Do(http.MethodDelete, "").Status)
	require.Zero(t, f.upstream.Sessions())

	f.advance(propagationTime)
	for range 2 {
		reply := client.Call("write")
		reply.Refused(http.StatusNotFound, "unknown session")
		require.Equal(t, "text/plain; charset=utf-8", reply.Header.Get("Content-Type"))
	}
	client.Do(http.MethodDelete, "").Refused(http.StatusNotFound, "unknown session")
	require.Empty(t, f.redis.Keys(t, "*:session:*"))
	require.Empty(t, f.redis.Keys(t, "*:caller:*"))
}

func TestDeleteWorksWhileTheUpstreamIsDown(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	f.upstream.Stop()
	require.Equal(t, http.StatusNoContent, client.Do(http.MethodDelete, "").Status)
	require.Empty(t, f.redis.Keys(t, "*:session:*"))
}

func TestUseKeepsASessionAlive(t *testing.T) {
	f := newFleet(t, "session_ttl: 1h")
	client := f.openSession()
	key := f.redis.Keys(t, "*:session:*")[0]
	require.NoError(t, f.redis.Client.Expire(t.Context(), key, time.Minute).Err())

	f.advance(propagationTime)
	client.Call("write").Result()
	require.Greater(t, f.redis.Client.TTL(t.Context(), key).Val(), 59*time.Minute)
}

func TestUnusedSessionExpires(t *testing.T) {
	f := newFleet(t, "session_ttl: 100ms")
	id := f.client.Post(mcptest.InitializeRequest(mcptest.Legacy)).Header.Get("Mcp-Session-Id")
	require.NotEmpty(t, id)
	testkit.Until(t, "the session expires", func() bool { return len(f.redis.Keys(t, "*:session:*")) == 0 })

	f.advance(propagationTime)
	for range 2 {
		f.client.With("Mcp-Session-Id", id).Post(`{"jsonrpc":"2.0","id":1,"method":"ping"}`).Refused(http.StatusNotFound, "unknown session")
	}
}

func TestSessionBelongsToItsUpstream(t *testing.T) {
	f := newFleet(t)
	f.writeConfig("defaults: {url: " + f.upstream.URL + "}\nmcpServers: {docs: {}, other: {}}")
	f.reload()
	client := f.openSession()

	elsewhere := client.At(f.a.base+"/mcp/other", f.b.base+"/mcp/other")
	elsewhere.Call("write").Refused(http.StatusNotFound, "unknown session")
	elsewhere.Do(http.MethodDelete, "").Refused(http.StatusNotFound, "unknown session")
	client.Call("write").Result()
}

func TestUpstreamWithoutSessionsStillGivesTheClientOne(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("initialize", func(x *mcptest.Exchange) { x.Result(`{"protocolVersion":"2025-06-18"}`) })
	client := f.openSession()
	client.Call("write").Result()

	got := f.upstream.Requests("write")[0]
	require.Empty(t, got.Session)
	require.Equal(t, "2025-06-18", got.Header.Get("Mcp-Protocol-Version"))
}

func TestRefusedHandshakeOpensNoSession(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("initialize", rpcError(http.StatusOK, -32602, "too old"))
	reply := f.client.Post(mcptest.InitializeRequest("2020-01-01"))
	require.Equal(t, "too old", reply.Get("error.message").Str)
	require.Empty(t, reply.Header.Get("Mcp-Session-Id"))
	require.Empty(t, f.redis.Keys(t, "*:session:*"))
}

func TestNotificationBeforeTheHandshakesAnswerKeepsTheSessionHeader(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("initialize", func(x *mcptest.Exchange) {
		x.Event("", mcptest.Progress)
		x.Result(`{"protocolVersion":"2025-11-25"}`)
	})
	reply := f.client.Post(mcptest.InitializeRequest(mcptest.Legacy))
	reply.Result()
	require.Equal(t, mcptest.Progress, reply.Events[0].Data)
	require.NotEmpty(t, reply.Header.Get("Mcp-Session-Id"))
}

func TestSubscriptionsAreBounded(t *testing.T) {
	f := newFleet(t)
	client := f.openSession().At(f.a.url)
	subscribe := func(letter string) *mcptest.Reply {
		return client.Request("resources/subscribe", `{"uri":"`+strings.Repeat(letter, 200<<10)+`"}`)
	}
	subscribe("a").Result()
	subscribe("a").Result()
	subscribe("b").Failed("too_large", "no")
}

func TestSessionsAreListedAndEnded(t *testing.T) {
	f := newFleet(t)
	f.addWiki(`,"startup_mode":"active"`)
	var want []string
	for range 5 {
		want = slices.Insert(want, 0, f.openSession().Session)
		f.advance(time.Second)
	}
	other := f.wikiClient().Open("2025-06-18")
	require.Equal(t, want, f.allPages("GET /admin/sessions?upstream=docs&limit=2", "sessions.#.id"))
	newest := f.operator().OK("GET /admin/sessions?caller=anonymous").Get("sessions.0")
	require.JSONEq(t, `["wiki","raw","2025-06-18"]`, newest.Get("[upstream,client_name,protocol]").Raw)
	require.WithinDuration(t, f.clock.Now(), newest.Get("created").Time(), time.Second)

	f.operator().OK("DELETE /admin/sessions/" + other.Session)
	f.advance(propagationTime)
	other.Call("write").Refused(http.StatusNotFound, "unknown session")
	require.Equal(t, 5+1, f.upstream.Sessions(), "one session belongs to the checks")
	require.Equal(t, want, f.allPages("GET /admin/sessions?limit=100", "sessions.#.id"))
	f.operator().Do("DELETE /admin/sessions/"+other.Session).Refused(http.StatusNotFound, "no such session")
}
