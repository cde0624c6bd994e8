package acceptance

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestCookiesStayWithTheirUpstreamSession(t *testing.T) {
	f := prepareFleet(t, realRedis)
	f.useKeys(secret.NewKey())
	f.writeDocsConfig("headers: {Cookie: configured=1}")
	f.start()
	var replicas, firstReplicas sync.Map // by session
	f.upstream.On(mcptest.Everything, func(x *mcptest.Exchange) {
		replica := "replica-" + rand.Text()
		want, known := replicas.Load(x.Session)
		if first, _ := firstReplicas.LoadOrStore(x.Session, want); x.Name == mcptest.Get && x.Header.Get("Cookie") == fmt.Sprint("configured=1; route=", first) {
			want = first // the gateway opens the stream in the background, and "move" may overtake that
		}
		switch {
		case known && x.Header.Get("Cookie") != "configured=1; route="+want.(string):
			t.Errorf("%s came with the cookies %q", x.Name, x.Header.Get("Cookie"))
		case x.Name == "initialize":
			x.W.Header().Add("Set-Cookie", "route="+replica+"; Path=/; HttpOnly")
			x.W.Header().Add("Set-Cookie", "gone=1; Max-Age=0")
			x.OpenSession()
			replicas.Store(x.W.Header().Get("Mcp-Session-Id"), replica)
			x.Result(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}`)
			return
		case x.Name == "move":
			x.W.Header().Set("Set-Cookie", "route="+replica)
			replicas.Store(x.Session, replica)
		}
		x.Succeed()
	})
	f.tick(0)
	f.advance(propagationTime)
	for client, prefix := range f.clientsOfEveryKind() {
		for _, tool := range []string{"write", "write", "move", "write", "write"} {
			require.Empty(t, client.Call(prefix+tool).Header.Get("Set-Cookie"))
			f.advance(propagationTime)
		}
	}
	require.Equal(t, 12, f.upstream.Count("write"))
	require.Equal(t, 1, f.tick(time.Hour))
	f.requireStatus(healthyStatus)
	require.NotContains(t, f.redis.Dump(t), "replica-")
}

// answerOnStream has the upstream accept each request with 202, and answer on the session's one GET stream, if that is open.
func (f *fleet) answerOnStream() {
	var streams sync.Map // by session
	f.upstream.On(mcptest.Everything, func(x *mcptest.Exchange) {
		if x.Name == mcptest.Get {
			answers := make(chan string, 10)
			if _, taken := streams.LoadOrStore(x.Session, answers); taken {
				mcptest.Status(http.StatusConflict)(x)
				return
			}
			defer streams.Delete(x.Session)
			for x.Stream(""); ; {
				select {
				case answer := <-answers:
					x.Event("", answer)
				case <-x.R.Context().Done():
					return
				}
			}
		}
		if x.Session == "" || !x.Get("id").Exists() {
			x.Succeed()
			return
		}
		if answers, open := streams.Load(x.Session); open {
			answers.(chan string) <- x.ResultMessage(`{"tools":` + mcptest.Tools + `,"content":[]}`)
		}
		x.W.WriteHeader(http.StatusAccepted)
	})
}

func TestAnswersOnTheGETStreamReachTheirCalls(t *testing.T) {
	f := newFleet(t)
	f.answerOnStream()
	f.tick(0)
	f.requireCheckDueIn(checkInterval)
	require.Equal(t, "Connected (2 tools)", f.requireStatus(healthyStatus).Get("health.summary").Str)
	f.advance(propagationTime)

	clients, listening := f.clientsOfEveryKind(), f.openSession()
	defer listening.Listen().Close()
	clients[listening] = ""
	for client, prefix := range clients {
		for range 2 { // once on each instance
			client.Call(prefix + "write").Result()
			f.advance(propagationTime)
		}
	}
	require.Equal(t, 2*len(clients), f.upstream.Count("write"))
}

func TestPingsAreAnsweredWhileAModernClientUsesTheSession(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	f.advance(propagationTime)
	callEnded := make(chan struct{})
	f.upstream.On(mcptest.Get, func(x *mcptest.Exchange) {
		x.Stream("")
		x.Await(callEnded)
		x.Event("", `{"jsonrpc":"2.0","id":5,"method":"ping"}`)
		x.Hang()
	})
	f.client.Call("write").Result()
	close(callEnded)
	f.awaitRequests(mcptest.Answer, 1)
	require.Equal(t, `[5,{}]`, f.upstream.Requests(mcptest.Answer)[0].Get("[id,result]").Raw)
}

func TestResumingAFinishedCallEndsAtOnce(t *testing.T) {
	f := newFleet(t, "failure_threshold: 2")
	f.upstream.On(mcptest.Get, hang)
	client := f.openSession()
	for name, finish := range map[string]script{
		"an error with an id":    func(x *mcptest.Exchange) { x.Event("2", x.ErrorMessage(-32602, "no")) },
		"an error without an id": func(x *mcptest.Exchange) { x.Event("", x.ErrorMessage(-32602, "no")) },
		"the gateway's error":    func(x *mcptest.Exchange) { x.Event("", `{"result":{},"id":"another",`+strings.Repeat(" ", 17<<20)) },
	} {
		f.upstream.On("write", func(x *mcptest.Exchange) {
			x.Event("1", "")
			finish(x)
		})
		reply, lastID := client.Call("write"), ""
		require.True(t, reply.Get("error").Exists(), name)
		for _, event := range reply.Events {
			if event.ID != "" {
				lastID = event.ID
			}
		}
		require.Equal(t, http.StatusNoContent, client.With("Last-Event-ID", lastID).Listen().Finish().Status, name)
	}
	require.Zero(t, f.upstream.Count(mcptest.Get))
}

func TestLateAnswerToACancelledQuestionIsAccepted(t *testing.T) {
	f := newAggregateFleet(t, "")
	f.upstream.On("ask", func(x *mcptest.Exchange) {
		x.Event("", question)
		x.Hang()
	})
	f.upstream.On(mcptest.Answer, mcptest.Status(http.StatusBadRequest))
	f.wiki.On("ask", mcptest.Result(`{"resultType":"input_required","inputRequests":{"a":{"method":"elicitation/create","params":{}}}}`))
	client := f.openSession()
	for _, tool := range []string{"docs__ask", "wiki__ask"} {
		call := client.Send(t.Context(), http.MethodPost, `{"jsonrpc":"2.0","id":"`+tool+`","method":"tools/call","params":{"name":"`+tool+`"}}`)
		id := call.Next().Get("id").Raw
		client.Post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"` + tool + `"}}`)
		f.advance(propagationTime)
		call.Finish()
		require.Equal(t, http.StatusAccepted, client.Post(`{"jsonrpc":"2.0","id":`+id+`,"result":{"action":"cancel"}}`).Status, tool)
	}
}

func TestRootsAreKnownBeforeTheFirstCall(t *testing.T) {
	f := newAggregateFleet(t, "")
	var asking sync.Once
	f.upstream.On("tools/list", func(x *mcptest.Exchange) {
		asking.Do(func() { x.Event("", `{"jsonrpc":"2.0","id":0,"method":"roots/list"}`) })
		x.Succeed()
	})
	opened := f.client.Post(strings.Replace(mcptest.InitializeRequest(mcptest.Legacy), "elicitation", "roots", 1))
	client := f.client.With("Mcp-Session-Id", opened.Header.Get("Mcp-Session-Id"))
	client.Session = opened.Header.Get("Mcp-Session-Id")

	first := client.StartCall("docs__write")
	id := first.Next().Get("id").Raw
	second := testkit.Go(func() *mcptest.Reply { return client.Call("docs__write") })
	testkit.Until(t, "the second call has found no question of its own", func() bool { return f.upstream.Count("tools/list") == 3 })
	client.Post(`{"jsonrpc":"2.0","id":` + id + `,"result":{"roots":[]}}`)
	first.Finish().Result()
	testkit.Receive(t, second).Result()

	var order []string
	for _, r := range f.upstream.All() {
		if r.Name == mcptest.Answer || r.Name == "write" {
			order = append(order, r.Name)
		}
	}
	require.Equal(t, []string{mcptest.Answer, "write", "write"}, order)
	client.Call("docs__write").Result()
	require.Equal(t, 3, f.upstream.Count("tools/list"), "later calls do not wait")
}
