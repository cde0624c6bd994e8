package acceptance

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

// askOnGetStream scripts the legacy tool "ask", which sends its question on the GET stream and
// returns the answer as its result. The tool fails if the session has no GET stream.
func askOnGetStream(server *mcptest.Server) {
	var streams sync.Map
	asks, answers := make(chan struct{}), make(chan string, 1)
	server.On(mcptest.Get, func(x *mcptest.Exchange) {
		streams.Store(x.Session, true)
		x.Stream(": open\n")
		for {
			x.Await(asks)
			x.Event("", question)
		}
	})
	server.On(mcptest.Answer, func(x *mcptest.Exchange) {
		answers <- x.Body
		x.Succeed()
	})
	server.On("ask", func(x *mcptest.Exchange) {
		if _, open := streams.Load(x.Session); !open {
			x.Respond(http.StatusOK, x.ErrorMessage(1, "nobody is listening"))
			return
		}
		asks <- struct{}{}
		x.Result(<-answers)
	})
}

func TestQuestionOnTheGetStreamOfANewUpstreamSessionIsRelayed(t *testing.T) {
	onBothRoutes(t, "docs", "", func(t *testing.T, f aggregateFleet, prefix string) {
		askOnGetStream(f.upstream)
		client := f.openSession()
		stream := client.Listen()
		defer stream.Close()
		for range 2 {
			f.advance(propagationTime)
			call := testkit.Go(func() *mcptest.Reply { return client.Call(prefix + "ask") })
			client.Post(`{"jsonrpc":"2.0","id":` + stream.Next().Get("id").Raw + `,"result":{"n":1}}`)
			require.Equal(t, int64(1), testkit.Receive(t, call).Result().Get("result.n").Int())
			f.upstream.Stop()
			f.upstream.ForgetSessions(http.StatusNotFound)
			f.upstream.Start()
		}
	})
}

func TestQuestionOnTheGetStreamIsDeclinedForAModernClient(t *testing.T) {
	f := newAggregateFleet(t, "")
	askOnGetStream(f.upstream)
	require.Contains(t, f.client.Request("tools/call", askDocsParams).Result().Get("error.message").Str, "cannot take a request")
}

func TestGetStreamDoesNotHideTheLossOfASessionThatMayNotBeHealed(t *testing.T) {
	f := newAggregateFleet(t, "defaults: {heal_sessions: false}")
	client := f.openSession()
	client.Call("docs__write").Result()
	f.upstream.ForgetSessions(http.StatusNotFound)
	f.advance(propagationTime)
	defer client.Listen().Close()
	testkit.Until(t, "the stream has found the session lost", func() bool { return strings.Contains(f.log.String(), "had lost a session") })
	f.advance(propagationTime)
	client.Call("wiki__write").Result()
	client.Call("docs__write").Failed("session_reset", "no")
}

func TestClientIsToldWhenItsUpstreamIsBack(t *testing.T) {
	f := newAggregateFleet(t, "")
	f.upstream.On(mcptest.Get, hang)
	stream := f.clientAt("/mcp/docs").Open(mcptest.Legacy).Listen()
	defer stream.Close()
	for _, action := range []string{"disable", "enable"} {
		f.adminAction(action)
		require.Equal(t, "notifications/tools/list_changed", stream.Next().Get("method").Str)
	}
}

func TestGetStreamForModernClientsIsOpenedAgainAfterAFailure(t *testing.T) {
	f := newAggregateFleet(t, "")
	f.upstream.On(mcptest.Get, mcptest.Status(http.StatusServiceUnavailable))
	testkit.Until(t, "the GET stream is tried again", func() bool {
		f.client.At(f.a.base+"/mcp").Request("tools/call", `{"name":"docs__write",`+elicitationMeta+`}`).Result()
		return f.upstream.Count(mcptest.Get) > 1
	})
}
