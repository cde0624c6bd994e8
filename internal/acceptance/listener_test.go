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

// askAside scripts a legacy tool that asks on the GET stream, fails if there is none, and returns the answer.
func askAside(server *mcptest.Server) {
	var streams sync.Map
	asks, answers := make(chan struct{}), make(chan string, 1)
	server.On(mcptest.Get, func(x *mcptest.Exchange) {
		streams.Store(x.Session, true)
		for x.Stream(": open\n"); ; x.Event("", question) {
			x.Await(asks)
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

func TestQuestionOnTheGetStreamOfANewLinkIsHeard(t *testing.T) {
	onBothRoutes(t, "docs", "", func(t *testing.T, f hub, prefix string) {
		askAside(f.upstream)
		client := f.session()
		stream := client.Listen()
		defer stream.Close()
		for range 2 {
			f.pass(everywhere)
			call := testkit.Go(func() *mcptest.Reply { return client.Call(prefix + "ask") })
			client.Post(`{"jsonrpc":"2.0","id":` + stream.Next().Get("id").Raw + `,"result":{"n":1}}`)
			require.Equal(t, int64(1), testkit.Receive(t, call).Result().Get("result.n").Int())
			f.upstream.Stop()
			f.upstream.Forget(http.StatusNotFound)
			f.upstream.Start()
		}
	})
}

func TestQuestionOnTheGetStreamIsDeclinedForAModernClient(t *testing.T) {
	f := newHub(t, "")
	askAside(f.upstream)
	require.Contains(t, f.client.Request("tools/call", askDocs).Result().Get("error.message").Str, "cannot take a request")
}

func TestSideThatMayNotBeHealedIsNotReplacedByItsStream(t *testing.T) {
	f := newHub(t, "defaults: {heal_sessions: false}")
	client := f.session()
	client.Call("docs__write").Result()
	f.upstream.Forget(http.StatusNotFound)
	f.pass(everywhere)
	defer client.Listen().Close()
	testkit.Until(t, "the stream has noticed", func() bool { return strings.Contains(f.log.String(), "cannot be healed") })
	f.pass(everywhere)
	client.Call("wiki__write").Result()
	client.Call("docs__write").Refused(http.StatusNotFound, "unknown session")
}

func TestClientIsToldWhenItsUpstreamIsBack(t *testing.T) {
	f := newHub(t, "")
	f.upstream.On(mcptest.Get, hang)
	stream := f.at("/mcp/docs").Open(mcptest.Legacy).Listen()
	defer stream.Close()
	for _, action := range []string{"disable", "enable"} {
		f.act(action)
		require.Equal(t, "notifications/tools/list_changed", stream.Next().Get("method").Str)
	}
}

func TestGetStreamForModernClientsIsOpenedAgainAfterAFailure(t *testing.T) {
	f := newHub(t, "")
	f.upstream.On(mcptest.Get, mcptest.Status(http.StatusServiceUnavailable))
	testkit.Until(t, "it is tried again", func() bool {
		f.client.At(f.a.base+"/mcp").Request("tools/call", `{"name":"docs__write",`+canBeAsked+`}`).Result()
		return f.upstream.Count(mcptest.Get) > 1
	})
}
