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
		"by an upstream that may not be healed": func(f aggregateFleet, client *mcptest.Client) {
			f.wiki.ForgetSessions(http.StatusNotFound)
			client.Call("wiki__write").Refused(http.StatusNotFound, "unknown session")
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
			f := prepareAggregateFleet(t, "defaults: {heal_sessions: false}")
			offerAll(f.upstream, "docs")
			f.upstream.On(mcptest.Get, mcptest.Status(http.StatusNotFound))
			f = f.start()
			f.upstream.On("ping", mcptest.Status(http.StatusNotFound)) // so the session counts as lost
			f.upstream.On("tools/list", mcptest.Status(http.StatusNotFound))
			defer listen(f).Close()
			testkit.Until(t, "the log has the stream's error", func() bool {
				return strings.Contains(f.log.String(), `missing the upstream's notifications; trying again" upstream=docs error="unknown session"`)
			})
		})
	}
}
