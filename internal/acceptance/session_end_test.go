package acceptance

import (
	"net/http"
	"strings"
	"testing"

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

func TestUpstreamStreamThatCannotGoOnIsLogged(t *testing.T) {
	t.Parallel()
	for name, listen := range map[string]func(aggregateFleet) *mcptest.Stream{
		"GET stream": func(f aggregateFleet) *mcptest.Stream {
			client := f.openSession()
			client.Call("docs__write").Result()
			return client.Listen()
		},
		"subscription": func(f aggregateFleet) *mcptest.Stream {
			return f.client.Start("subscriptions/listen", `{"notifications":{"resourceSubscriptions":["docs://listed"]}}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := prepareAggregateFleet(t, "")
			offerAll(f.upstream, "docs")
			f = f.start()
			defer listen(f).Close()
			f.awaitRequests(mcptest.Get, 1)
			f.writeConfig("mcpServers: {wiki: {url: " + f.wiki.URL + "}}")
			f.reload()
			testkit.Until(t, "the log has the stream's error", func() bool {
				return strings.Contains(f.log.String(), `missing the upstream's notifications; trying again" upstream=docs error="there is no upstream`)
			})
		})
	}
}
