package acceptance

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestAggregateQuestionsAndCancellationsCrossInstances(t *testing.T) {
	f := newAggregateFleet(t, "")
	client, answered := f.openSession(), make(chan struct{})
	f.upstream.On(mcptest.Answer, func(x *mcptest.Exchange) {
		close(answered)
		x.Succeed()
	})
	f.upstream.On("ask", func(x *mcptest.Exchange) {
		x.Event("", mcptest.Progress)
		x.Event("", question)
		x.Await(answered)
		x.Succeed()
	})
	call := client.StartCall("docs__ask")
	require.Equal(t, mcptest.Progress, call.Next().Data)
	require.Equal(t, http.StatusAccepted, client.Post(`{"jsonrpc":"2.0","id":`+call.Next().Get("id").Raw+`,"result":{}}`).Status)
	call.Finish().Result()
	require.Equal(t, gjson.Get(question, "id").Raw, f.upstream.Requests(mcptest.Answer)[0].Get("id").Raw)

	for name, server := range map[string]*mcptest.Server{"docs": f.upstream, "wiki": f.wiki} {
		server.On("slow", hang)
		slow := testkit.Go(func() *mcptest.Reply {
			return client.Post(`{"jsonrpc":"2.0","id":"` + name + `","method":"tools/call","params":{"name":"` + name + `__slow"}}`)
		})
		testkit.Until(t, "the call has arrived", func() bool { return server.Count("slow") == 1 })
		client.Post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"` + name + `"}}`)
		f.advance(propagationTime)
		testkit.Receive(t, slow).Unanswered()
	}
	require.Equal(t, `"docs"`, f.upstream.Requests("notifications/cancelled")[0].Get("params.requestId").Raw)
	require.Equal(t, 1, f.upstream.Count("notifications/cancelled"))
}

func TestCancellationWorksFromAnInstanceWhoseClockIsBehind(t *testing.T) {
	f := newAggregateFleet(t, "")
	f.upstream.On("slow", hang)
	client := f.openSession()
	slow := testkit.Go(func() *mcptest.Reply {
		return client.At(f.a.base + "/mcp").Post(`{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"docs__slow"}}`)
	})
	f.awaitRequests("slow", 1)
	f.advance(-2 * time.Second)
	client.At(f.b.base + "/mcp").Post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":9}}`)
	f.advance(2*time.Second + propagationTime)
	testkit.Receive(t, slow).Unanswered()
}

func TestAggregateCallIsResumed(t *testing.T) {
	f := newAggregateFleet(t, "")
	f.upstream.On("polled", func(x *mcptest.Exchange) { x.Event(x.Get("id").Raw, "") })
	f.upstream.On(mcptest.Get, func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","id":`+x.Header.Get("Last-Event-Id")+`,"result":{}}`)
	})
	client := f.openSession()
	client.With("Last-Event-Id", client.Call("docs__polled").Events[0].ID).Do(http.MethodGet, "").Result()
	f.client.Call("docs__polled").Result() // for a modern client, the gateway resumes the call
}

func TestChangeOfTheCatalogueReachesClientsOnEveryInstance(t *testing.T) {
	f := newAggregateFleet(t, "")
	f.upstream.On(mcptest.Get, hang)
	var streams []*mcptest.Stream
	for _, url := range []string{f.a.base + "/mcp", f.b.base + "/mcp", f.b.url} {
		listen := f.client.At(url).Start("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
		require.Equal(t, `{"toolsListChanged":true}`, listen.Next().Get("params.notifications").Raw)
		streams = append(streams, listen, f.client.At(url).Open(mcptest.Legacy).Listen())
	}
	// The upstream's list_changed makes the gateway list it again. The clients are notified only after that.
	f.upstream.On("tools/list", mcptest.Result(`{"tools":[{"name":"new"}]}`))
	f.upstream.On("write", func(x *mcptest.Exchange) {
		x.Event("", listChanged)
		x.Succeed()
	})
	require.NotContains(t, f.client.Call("docs__write").Body, "list_changed")
	f.tick(time.Second)
	for i, stream := range streams {
		changed := stream.Next()
		require.Equal(t, "notifications/tools/list_changed", changed.Get("method").Str)
		require.Equal(t, i%2 == 0, strings.Contains(changed.Data, "subscriptionId"))
		defer stream.Close()
	}
	require.Contains(t, toolNames(f.client), "docs__new")
	f.adminAction("disable")
	require.Contains(t, streams[1].Next().Data, "tools/list_changed")
}

func TestSubscriptionsWorkForEachPairOfEras(t *testing.T) {
	f := prepareAggregateFleet(t, "")
	offerAll(f.upstream, "docs")
	offerAll(f.wiki, "wiki")
	updated := func(uri string) string {
		return `{"jsonrpc":"2.0","method":"notifications/resources/updated","params":{"uri":"` + uri + `"}}`
	}
	f.upstream.On(mcptest.Get, func(x *mcptest.Exchange) {
		x.Stream(": open\n")
		testkit.Until(t, "the session has a subscription", func() bool {
			return slices.ContainsFunc(f.upstream.Requests("resources/subscribe"), func(r mcptest.Received) bool { return r.Session == x.Session })
		})
		x.Event("7", updated("test://docs/one"))
		x.Hang()
	})
	f.wiki.On("subscriptions/listen", func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{}}`)
		for _, uri := range x.Get("params.notifications.resourceSubscriptions").Array() {
			x.Event("", updated(uri.Str))
		}
		x.Hang()
	})
	f = f.start()
	for path, uris := range map[string][]string{"/mcp": {"test://docs/one", "test://wiki/one"}, "/mcp/wiki": {"test://wiki/one"}} {
		client := f.clientAt(path).Open(mcptest.Legacy)
		stream := client.Listen()
		defer stream.Close()
		for _, uri := range uris {
			client.Request("resources/subscribe", `{"uri":"`+uri+`"}`).Result()
			event := stream.Next()
			require.Equal(t, mcptest.Event{Data: updated(uri)}, event)
		}
	}
	sessions := f.upstream.Sessions()
	listen := f.client.Start("subscriptions/listen", `{"notifications":{"resourceSubscriptions":["test://docs/one","none://x","test://wiki/one"]}}`)
	require.Equal(t, `["test://docs/one","test://wiki/one"]`, listen.Next().Get("params.notifications.resourceSubscriptions").Raw)
	require.ElementsMatch(t, []string{"test://docs/one", "test://wiki/one"}, []string{listen.Next().Get("params.uri").Str, listen.Next().Get("params.uri").Str})
	listen.Close()
	testkit.Until(t, "the subscription's upstream session is ended", func() bool { return f.upstream.Sessions() == sessions })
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
