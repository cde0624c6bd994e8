package acceptance

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestFailingToolBacksOffForItsCallerAlone(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	f.writeConfig(*f.configText.Load() + "\ncallers: {noisy: {key: hush-noisy}, bystander: {key: hush-bystander}}")
	f.start().tick(0)
	noisy, bystander := f.client.With("Authorization", "Bearer hush-noisy").Open(mcptest.Legacy), f.client.With("Authorization", "Bearer hush-bystander")
	f.upstream.On("report", mcptest.Status(http.StatusInternalServerError))
	testkit.Until(t, "the tool is refused", func() bool { return noisy.Call("report").Reason() == "circuit_open" })
	f.advance(propagationTime)

	sent := f.upstream.Count("report")
	for range 2 { // once on each instance
		data := noisy.Call("report").Failed("circuit_open", "no")
		require.Equal(t, "report", data.Get("tool").Str)
		require.Positive(t, data.Get("retry_after_ms").Int())
		noisy.Call("write").Result()
	}
	require.Equal(t, sent, f.upstream.Count("report"))
	entry := f.requireStatus("active ready closed: degraded view_logs")
	require.Equal(t, `"report" is failing`, entry.Get("health.summary").Str)
	require.Equal(t, `["noisy"]`, entry.Get("failing_tools.#.caller").Raw)

	f.upstream.On("report", nil)
	bystander.Call("report").Result()
	f.advance(2 * time.Second)
	noisy.Call("report").Result()
	f.advance(propagationTime)
	require.False(t, f.healthEntry("docs").Get("failing_tools").Exists())
}

func TestRestartEndsAToolsBackoff(t *testing.T) {
	f := newFleet(t, "failure_threshold: 1")
	f.upstream.On("write", failOnce(mcptest.Status(http.StatusInternalServerError)))
	f.client.At(f.a.url).Call("write").Failed("upstream_error", "unknown")
	f.client.At(f.a.url).Call("write").Failed("circuit_open", "no")
	f.adminAction("restart")
	f.advance(propagationTime)
	f.client.At(f.a.url).Call("write").Result()
}

func TestMaxConcurrencyAppliesAcrossInstances(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		finish := make(chan struct{})
		f.upstream.On("slow", succeedAfter(finish))
		slow := testkit.Go(func() *mcptest.Reply { return client.At(f.a.url).Call("slow") })
		f.awaitRequests("slow", 1)
		queued := testkit.Go(func() *mcptest.Reply { return client.At(f.b.url).Call("write") })
		testkit.Until(t, "a call is queued", func() bool { return strings.Contains(f.metricsOf(f.b), `breakwater_queued_calls{upstream="docs"} 1`) })
		require.Contains(t, f.metricsOf(f.a), `breakwater_concurrency_used{upstream="docs"} 1`)
		f.openSession().Request("tools/list", `{}`).Result()

		f.reconfigure("max_concurrency: 1", "queue_timeout: 0")
		require.Equal(t, "max_concurrency", client.At(f.a.url).Call("write").Failed("overloaded", "no").Get("limit").Str)
		require.Contains(t, f.metricsOf(f.a), `breakwater_overloaded_total{limit="max_concurrency",upstream="docs"} 1`)
		require.Zero(t, f.upstream.Count("write"))

		close(finish)
		testkit.Receive(t, slow).Result()
		testkit.Receive(t, queued).Result()
	}, "max_concurrency: 1")
}

// This test lasts for memory.RequestWait.
func TestLargeRequestIsRefusedAtMaxBufferedWhileSmallCallsGoOn(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	f.settings.MaxBuffered = memory.MinLimit
	f.start()
	client, finish := f.client.At(f.a.url), make(chan struct{})
	large := func(tool string) *mcptest.Reply {
		return client.Request("tools/call", fmt.Sprintf(`{"name":%q,"arguments":{"text":%q}}`, tool, strings.Repeat("x", memory.MinLimit)))
	}
	f.upstream.On("slow", succeedAfter(finish))
	slow := testkit.Go(func() *mcptest.Reply { return large("slow") })
	f.awaitRequests("slow", 1)
	waiting := testkit.Go(func() *mcptest.Reply { return large("write") })
	testkit.Until(t, "a request waits", func() bool { return strings.Contains(f.metricsOf(f.a), "breakwater_buffered_waiting 1") })
	continued := testkit.Go(func() *mcptest.Reply {
		return client.Request("tools/call", fmt.Sprintf(`{"name":"write","arguments":{"text":%q},"requestState":"begun"}`, strings.Repeat("x", memory.MinLimit)))
	})
	client.Call("read").Result()
	f.upstream.On("ask", func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","id":1,"method":"elicitation/create","params":{}}`)
		x.Hang()
	})
	legacy := client.Open(mcptest.Legacy)
	asking := legacy.StartCall("ask")
	defer asking.Close()
	answer := legacy.Post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"text":%q}}`, asking.Next().Get("id").Raw, strings.Repeat("x", memory.MinLimit)))
	require.Equal(t, http.StatusAccepted, answer.Status, "a client's answer does not wait for requests")

	(<-continued).Failed("overloaded", "unknown")
	require.Equal(t, "max_buffered", (<-waiting).Failed("overloaded", "no").Get("limit").Str)
	require.Zero(t, f.upstream.Count("write"))
	require.Regexp(t, `breakwater_overloaded_total\{limit="max_buffered",upstream="docs"\} 2`, f.metricsOf(f.a))
	close(finish)
	testkit.Receive(t, slow).Result()
	large("write").Result()
	testkit.Until(t, "no request is buffered", func() bool { return strings.Contains(f.metricsOf(f.a), "breakwater_buffered_bytes 0") })
}

func TestLargeAnswerKeepsItsContentLength(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		f.upstream.On("read", func(x *mcptest.Exchange) {
			answer := x.ResultMessage(`{"content":[{"type":"text","text":"` + strings.Repeat("x", 3<<20) + `"}]}`)
			x.W.Header().Set("Content-Length", strconv.Itoa(len(answer)))
			x.Respond(http.StatusOK, answer)
		})
		reply := client.Call("read")
		require.Len(t, reply.Result().Get("content.0.text").Str, 3<<20)
		require.Equal(t, strconv.Itoa(len(reply.Body)), reply.Header.Get("Content-Length"))
	})
}

func TestListingThatNeverEndsIsGivenUp(t *testing.T) {
	f := newFleet(t)
	const mostRead = 64 << 20 // the limit, and what sockets hold
	written := make(chan int, 10)
	f.upstream.On("tools/list", func(x *mcptest.Exchange) {
		x.W.Header().Set("Content-Type", "application/json")
		total, err := x.W.Write([]byte(`{"jsonrpc":"2.0","result":{"tools":[{"name":"`))
		for piece := []byte(strings.Repeat("x", 1<<20)); err == nil && total <= mostRead; total += len(piece) {
			_, err = x.W.Write(piece)
		}
		written <- total
	})
	f.tick(0)
	require.Less(t, testkit.Receive(t, written), mostRead)
	require.Contains(t, f.healthEntry("docs").Get("health.detail").Str, "9 MiB")
}

func TestSteadyListChangesDoNotPutOffTheListing(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	f.upstream.On("write", func(x *mcptest.Exchange) {
		x.Event("", listChanged)
		x.Succeed()
	})
	client, listed := f.openSession(), f.upstream.Count("tools/list")
	for range 10 {
		f.advance(time.Second)
		client.Call("write").Result()
		f.tick(0)
	}
	require.Greater(t, f.upstream.Count("tools/list"), listed)
}

func TestBodyOfUnknownLengthReservesOnlyTheMemoryThatItNeeds(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	f.settings.MaxBuffered = 4 << 20
	f.start()
	finish := make(chan struct{})
	f.upstream.On("slow", succeedAfter(finish))
	chunked := f.client.At(f.observedURL(f.a, func(r *http.Request) { r.ContentLength = -1 }))
	send := func(tool string, size int) *mcptest.Reply {
		return chunked.Request("tools/call", fmt.Sprintf(`{"name":%q,"arguments":{"text":%q}}`, tool, strings.Repeat("x", size)))
	}
	slow := testkit.Go(func() *mcptest.Reply { return send("slow", 15<<20) })
	f.awaitRequests("slow", 1)
	send("write", 200_000).Result()
	require.Len(t, f.upstream.Requests("write")[0].Get("params.arguments.text").Str, 200_000)
	close(finish)
	testkit.Receive(t, slow).Result()
	send("write", 16<<20).Refused(http.StatusRequestEntityTooLarge, "16 MiB")
}
