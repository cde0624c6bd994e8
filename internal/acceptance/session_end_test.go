package acceptance

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestAggregateSessionEndsWithItsUpstreamSessions(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(aggregateFleet, *mcptest.Client){
		"by its client": func(_ aggregateFleet, client *mcptest.Client) { client.Do(http.MethodDelete, "") },
		"by an operator": func(f aggregateFleet, client *mcptest.Client) {
			f.operator().OK("DELETE /admin/sessions/" + client.Session)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := prepareAggregateFleet(t, "defaults: {heal_sessions: false}")
			f.wiki.SpeakOnly(mcptest.Legacy)
			f = f.start()
			checkSessions, client := f.upstream.Sessions(), f.openSession()
			client.Call("docs__write").Result()
			client.Call("wiki__write").Result()
			require.Equal(t, checkSessions+1, f.upstream.Sessions())

			end(f, client)
			require.Equal(t, checkSessions, f.upstream.Sessions())
			require.Empty(t, f.redis.Keys(t, "*:session:*"))
		})
	}
}

func TestUpstreamSessionsEndWhenTheirSessionsExpire(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"/mcp/docs", "/mcp"} {
		t.Run(path, func(t *testing.T) {
			f := prepareFleet(t, realRedis)
			f.upstream.SpeakOnly(mcptest.Legacy)
			f.writeConfig("defaults: {session_ttl: 2s}\nmcpServers: {docs: {url: " + f.upstream.URL + "}}")
			f.start().tick(0)
			checkSessions, tool := f.upstream.Sessions(), map[string]string{"/mcp/docs": "write", "/mcp": "docs__write"}[path]
			f.clientAt(path).Open(mcptest.Legacy).Call(tool).Result()
			require.Equal(t, checkSessions+1, f.upstream.Sessions())
			testkit.Until(t, "the upstream session has ended", func() bool {
				f.tick(0)
				return f.upstream.Sessions() == checkSessions
			})
		})
	}
}

func TestSessionsOutlastACallThatIsLongerThanTheirLifetime(t *testing.T) {
	f := prepareFleet(t, realRedis)
	f.upstream.SpeakOnly(mcptest.Legacy)
	f.writeConfig("defaults: {session_ttl: 2s}\nmcpServers: {docs: {url: " + f.upstream.URL + "}}")
	f.start().tick(0)
	finish, legacy := make(chan struct{}), f.clientAt("/mcp").Open(mcptest.Legacy)
	f.upstream.On("slow", succeedAfter(finish))
	var replies []<-chan *mcptest.Reply
	for _, client := range []*mcptest.Client{legacy, f.clientAt("/mcp")} {
		replies = append(replies, testkit.Go(func() *mcptest.Reply { return client.Call("docs__slow") }))
	}
	f.awaitRequests("slow", 2)
	sessions := f.upstream.Sessions()
	for range 15 { // Redis expires keys in real time
		time.Sleep(200 * time.Millisecond)
		f.tick(200 * time.Millisecond)
	}
	require.Equal(t, sessions, f.upstream.Sessions())
	close(finish)
	for _, reply := range replies {
		testkit.Receive(t, reply).Result()
	}
	legacy.Call("docs__write").Result()
}
