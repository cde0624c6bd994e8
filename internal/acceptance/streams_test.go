package acceptance

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestGetStreamIsReopenedWithoutTheClientNoticing(t *testing.T) {
	f := newFleet(t)
	var opened atomic.Int64
	f.upstream.On(mcptest.Get, func(x *mcptest.Exchange) {
		x.Event("e1", listChanged)
		if opened.Add(1) == 1 {
			x.Drop()
		}
		x.Hang()
	})
	stream := f.openSession().Listen()
	require.Equal(t, listChanged, stream.Next().Data)
	require.Equal(t, listChanged, stream.Next().Data)
	require.Equal(t, "e1", f.upstream.Requests(mcptest.Get)[1].Header.Get("Last-Event-Id"))
}

func TestGetStreamSurvivesARestart(t *testing.T) {
	f := newFleet(t)
	f.upstream.On(mcptest.Get, func(x *mcptest.Exchange) {
		x.Event("e1", listChanged)
		x.Hang()
	})
	client := f.openSession()
	stream := client.Listen()
	stale := stream.Next().ID

	f.upstream.Stop()
	f.upstream.ForgetSessions(http.StatusNotFound)
	f.upstream.Start()
	fresh := stream.Next().ID
	require.NotEqual(t, stale, fresh)
	require.Equal(t, 2, f.upstream.Count("initialize"))

	f.advance(propagationTime)
	client.With("Last-Event-Id", stale).Listen().Next()
	client.With("Last-Event-Id", fresh).Listen().Next()
	var asked []string
	for _, got := range f.upstream.Requests(mcptest.Get) {
		asked = append(asked, got.Header.Get("Last-Event-Id"))
	}
	require.Equal(t, []string{"", "", "", "e1"}, asked, "only an id of the new session reaches the upstream")
}

func TestGetStreamFollowsAHealOnAnotherInstance(t *testing.T) {
	f := newFleet(t)
	f.upstream.On(mcptest.Get, func(x *mcptest.Exchange) {
		x.Event("", listChanged)
		x.Hang()
	})
	client := f.openSession()
	stream := client.At(f.a.url).Listen()
	stream.Next()

	f.upstream.ForgetSessions(http.StatusNotFound)
	client.At(f.b.url).Call("write").Result()
	stream.Next()
	require.Equal(t, f.upstream.Requests("write")[0].Session, f.upstream.Requests(mcptest.Get)[1].Session)

	require.Equal(t, http.StatusNoContent, client.At(f.b.url).Do(http.MethodDelete, "").Status)
	require.NoError(t, stream.Finish().Err, "the stream ends with its session")
}

func TestMissingGetStreamIsNeitherAFailureNorALostSession(t *testing.T) {
	f := newFleet(t, "failure_threshold: 1")
	client := f.openSession()
	for _, status := range []int{http.StatusMethodNotAllowed, http.StatusNotFound} {
		f.upstream.On(mcptest.Get, mcptest.Status(status))
		client.Do(http.MethodGet, "").Refused(http.StatusMethodNotAllowed, "no GET stream")
	}
	require.Equal(t, 1, f.upstream.Count("initialize"))
	client.Call("write").Result()
}

func TestInterruptedCallIsResumedOnAnotherInstance(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	answer := make(chan string, 1)
	f.upstream.On("slow", func(x *mcptest.Exchange) {
		answer <- x.ResultMessage(`{"late":true}`)
		x.Event("s.1", mcptest.Progress)
		x.Drop()
	})
	f.upstream.On(mcptest.Get, func(x *mcptest.Exchange) { x.Event("s.2", <-answer) })

	cut := client.At(f.a.url).Call("slow")
	require.Len(t, cut.Events, 1, "no error, since the client can resume")
	require.True(t, client.At(f.b.url).With("Last-Event-Id", cut.Events[0].ID).Do(http.MethodGet, "").Result().Get("late").Bool())
	require.Equal(t, "s.1", f.upstream.Requests(mcptest.Get)[0].Header.Get("Last-Event-Id"))
	require.Equal(t, 1, f.upstream.Count("slow"))
}

func TestCallThatCannotBeResumedEndsInAnError(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	f.upstream.On("slow", func(x *mcptest.Exchange) { x.Event("s.1", "") })
	cut := client.Call("slow")
	f.upstream.ForgetSessions(http.StatusNotFound)
	client.Call("write").Result()

	for range 3 { // whether or not the instance has heard of the new session
		reply := client.With("Last-Event-Id", cut.Events[0].ID).Do(http.MethodGet, "")
		reply.Failed("upstream_error", "unknown")
		require.Contains(t, reply.Body, "lost the session before it had answered")
		require.Equal(t, f.upstream.Requests("slow")[0].Get("id").Raw, reply.Get("id").Raw)
	}
	require.Zero(t, f.upstream.Count(mcptest.Get))
}

func TestTimeoutWaitsWhileTheClientIsAskedOrTheUpstreamWorks(t *testing.T) {
	f := newFleet(t, "call_timeout: "+callTimeoutToOutlast.String())
	client := f.openSession()
	answered, over := make(chan struct{}), make(chan struct{})
	f.upstream.On("ask", func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","id":1,"method":"elicitation/create","params":{}}`)
		x.Await(answered)
		x.Succeed()
	})
	f.upstream.On("work", func(x *mcptest.Exchange) {
		for {
			select {
			case <-over:
				x.Succeed()
				return
			case <-time.After(callTimeoutToOutlast / 40):
				x.Event("", mcptest.Progress)
			}
		}
	})
	f.upstream.On("subscriptions/listen", func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged"}`)
		x.Await(over)
		x.Succeed()
	})
	f.upstream.On("silent", hang)

	asking, working, listening := client.At(f.a.url).StartCall("ask"), f.client.StartCall("work"), f.client.Start("subscriptions/listen", `{}`)
	id := asking.Next().Get("id").Raw
	f.client.Call("silent").Failed("timeout", "unknown") // each of these takes as long as call_timeout
	f.client.Call("silent").Failed("timeout", "unknown")

	require.Equal(t, http.StatusAccepted, client.At(f.b.url).Post(`{"jsonrpc":"2.0","id":`+id+`,"result":{}}`).Status)
	close(answered)
	close(over)
	asking.Finish().Result()
	working.Finish().Result()
	listening.Finish().Result()
}

func TestLegacyCancellationFindsItsCallFromAnotherInstance(t *testing.T) {
	f := newFleet(t, "failure_threshold: 1")
	client := f.openSession()
	cancelled := make(chan struct{})
	f.upstream.On("notifications/cancelled", func(x *mcptest.Exchange) {
		close(cancelled)
		x.Succeed()
	})
	f.upstream.On("resources/read", func(x *mcptest.Exchange) {
		x.Stream("")
		x.Await(cancelled) // and then ends the stream with no answer, as it should
	})
	call := testkit.Go(func() *mcptest.Reply {
		return client.At(f.a.url).Post(`{"jsonrpc":"2.0","id":"r","method":"resources/read","params":{"uri":"a:b"}}`)
	})
	f.awaitRequests("resources/read", 1)

	notice := `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"r"}}`
	require.Equal(t, http.StatusAccepted, client.At(f.b.url).Post(notice).Status)
	testkit.Receive(t, call).Unanswered()
	require.Equal(t, notice, f.upstream.Requests("notifications/cancelled")[0].Body)
	require.Equal(t, 1, f.upstream.Count("resources/read"))
	f.advance(propagationTime)
	client.Call("write").Result()
}

func TestHangingUpReachesTheUpstreamAndIsNoFailure(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		noticed := make(chan struct{})
		f.upstream.On("slow", func(x *mcptest.Exchange) {
			defer close(noticed)
			x.Hang()
		})
		ctx, hangUp := context.WithCancel(t.Context())
		go client.At(f.a.url).StartContext(ctx, "tools/call", `{"name":"slow"}`)
		f.awaitRequests("slow", 1)
		hangUp()
		testkit.Receive(t, noticed)

		f.a.stop() // so that the call has been reported
		f.advance(propagationTime)
		client.At(f.b.url).Call("write").Result()
	}, "failure_threshold: 1")
}

func TestUpstreamWithdrawsItsQuestion(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("ask", func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","id":4,"method":"elicitation/create","params":{}}`)
		x.Event("", `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":4}}`)
		x.Succeed()
	})
	events := f.openSession().Call("ask").Events
	require.Equal(t, events[0].Get("id").Raw, events[1].Get("params.requestId").Raw)
}

func TestBrokenSubscriptionEndsWithAnError(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("subscriptions/listen", func(x *mcptest.Exchange) {
		x.Event("", listChanged)
		x.Drop()
	})
	reply := f.client.Request("subscriptions/listen", `{}`)
	require.Equal(t, listChanged, reply.Events[0].Data)
	reply.Failed("upstream_error", "unknown")
}

func TestOtherTrafficOnTheSessionKeepsNoHungCallAlive(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	f.upstream.On("slow", hang)
	f.upstream.On("ask", func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","id":1,"method":"elicitation/create","params":{}}`)
		x.Event("", `{"jsonrpc":"2.0","id":2,"method":"ping"}`)
		x.Hang()
	})
	asking := client.StartCall("ask")
	asking.Next()
	pong := `{"jsonrpc":"2.0","id":` + asking.Next().Get("id").Raw + `,"result":{}}`

	f.reconfigure("call_timeout: 500ms")
	call := testkit.Go(func() *mcptest.Reply { return client.Call("slow") })
	testkit.Until(t, "the hung call ends", func() bool { return client.Post(pong).Status == http.StatusAccepted && len(call) > 0 })
	(<-call).Failed("timeout", "unknown")
}
