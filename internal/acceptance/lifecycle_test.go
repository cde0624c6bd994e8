package acceptance

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestDrainFinishesCallsAndEndsStreams(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	f.settings.DrainTimeout = 2 * testkit.WaitLimit
	f.start()
	client := f.openSession().At(f.a.url)
	release := make(chan struct{})
	f.upstream.On("slow", reportProgressAndSucceedAfter(release))
	endless := func(x *mcptest.Exchange) {
		x.Event("", listChanged)
		x.Hang()
	}
	f.upstream.On(mcptest.Get, endless)
	f.upstream.On("subscriptions/listen", endless)
	call, stream, subscription := client.StartCall("slow"), client.Listen(), f.client.At(f.a.url).Start("subscriptions/listen", `{}`)
	stream.Next()
	subscription.Next()

	stopped := testkit.Go(func() bool {
		f.a.stop()
		return true
	})
	require.NoError(t, stream.Finish().Err)
	require.Equal(t, "complete", subscription.Finish().Result().Get("resultType").Str)
	nettest.AwaitClosed(t, strings.TrimPrefix(f.a.base, "http://"))
	require.Empty(t, stopped, "the instance waits for the call")

	close(release)
	call.Finish().Result()
	testkit.Receive(t, stopped)
	client.At(f.b.url).With("Last-Event-Id", stream.Events[1].ID).Listen().Next()
}

func TestCallThatOutlastsTheDrainGetsAnError(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	f.settings.DrainTimeout = 50 * time.Millisecond
	f.writeDocsConfig("failure_threshold: 1")
	f.start()
	f.upstream.On("slow", hang)
	call := testkit.Go(func() *mcptest.Reply { return f.client.At(f.a.url).Call("slow") })
	batcher := f.client.Open("2025-03-26").At(f.a.url).With("Accept", "application/json")
	batch := testkit.Go(func() *mcptest.Reply {
		return batcher.Post(`[{"jsonrpc":"2.0","id":1,"method":"slow"},{"jsonrpc":"2.0","id":2,"method":"slow"}]`)
	})
	f.awaitRequests("slow", 2)

	f.a.stop()
	reply := testkit.Receive(t, call)
	reply.Failed("timeout", "unknown")
	require.Contains(t, reply.Get("error.message").Str, "shut down")
	require.Equal(t, `["unknown","no"]`, testkit.Receive(t, batch).Get("#.error.data.executed").Raw)
	f.advance(propagationTime)
	f.client.At(f.b.url).Call("write").Result()
}

func TestBrokenConfigLeavesTheLastGoodOne(t *testing.T) {
	f := newFleet(t)
	f.writeDocsConfig("call_timeuot: 1s")
	f.reload()
	f.reload()
	f.client.Call("write").Result()
	require.Equal(t, 2, strings.Count(f.log.String(), `did you mean \"call_timeout\"`), "once for each instance")

	f.writeConfig("mcpServers: {renamed: {url: " + f.upstream.URL + "}}")
	f.reload()
	f.client.Call("write").Refused(http.StatusNotFound, "no upstream")
	f.client.At(f.a.base + "/mcp/renamed").Call("write").Result()
}

func TestReloadDoesNotInterruptCalls(t *testing.T) {
	f := newFleet(t, "headers: {X-Token: old}")
	release := make(chan struct{})
	f.upstream.On("slow", reportProgressAndSucceedAfter(release))
	client := f.openSession()
	call := client.StartCall("slow")
	f.reconfigure("headers: {X-Token: new}")

	client.Call("write").Result()
	require.Equal(t, "new", f.upstream.Requests("write")[0].Header.Get("X-Token"))
	close(release)
	call.Finish().Result()
}

func TestPrefixesKeepDeploymentsApart(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	f.openCircuit(client)
	f.settings.KeyPrefix = "staging"
	other := f.newInstance()
	client.At(other.url).Call("write").Refused(http.StatusNotFound, "unknown session")
	f.client.At(other.url).Call("write").Result()
}
