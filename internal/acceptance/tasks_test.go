package acceptance

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

func requireNoSuchTask(t *testing.T, reply *mcptest.Reply) {
	t.Helper()
	require.Equal(t, int64(-32602), reply.Get("error.code").Int(), reply.Body)
}

func TestTaskBelongsToItsCallerOnEveryInstance(t *testing.T) {
	f := newFleetWithCallers(t)
	f.upstream.On("initialize", mcptest.Result(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"tasks":{"list":{}}},"serverInfo":{"name":"s","version":"1"}}`))
	f.upstream.On("research", mcptest.Result(`{"task":{"taskId":"mine","status":"working","ttl":60000}}`))
	f.upstream.On("write", mcptest.Result(`{"task":{"taskId":"theirs","status":"working","ttl":null}}`))
	f.upstream.On("tasks/list", mcptest.Result(`{"tasks":[{"taskId":"mine"},{"taskId":"theirs"},{"taskId":"direct"}]}`))
	f.upstream.On(http.MethodGet, func(x *mcptest.Exchange) {
		for _, id := range []string{"mine", "theirs"} {
			x.Event("", `{"jsonrpc":"2.0","method":"notifications/tasks/status","params":{"taskId":"`+id+`"}}`)
		}
		x.Hang()
	})
	require.True(t, f.clientWith("hush-reader").Post(mcptest.InitializeRequest(mcptest.Legacy)).Result().Get("capabilities.tasks.list").Exists())
	reader, other := f.clientWith("hush-reader").Open(mcptest.Legacy), f.clientWith("hush-all").Open(mcptest.Legacy)
	reader.At(f.a.url).Request("tools/call", `{"name":"research","task":{}}`).Result()
	other.At(f.b.url).Request("tools/call", `{"name":"write","task":{}}`).Result()

	for _, method := range []string{"tasks/get", "tasks/result", "tasks/cancel"} {
		f.upstream.On(method, mcptest.Result(`{}`))
		for _, url := range []string{f.b.url, f.a.url} {
			reader.At(url).Request(method, `{"taskId":"mine"}`).Result()
			requireNoSuchTask(t, other.At(url).Request(method, `{"taskId":"mine"}`))
		}
		require.Equal(t, 2, f.upstream.Count(method))
	}
	for id, client := range map[string]*mcptest.Client{"mine": reader, "theirs": other} {
		require.Equal(t, `["`+id+`"]`, client.Request("tasks/list", `{}`).Result().Get("tasks.#.taskId").Raw)
		stream := client.Listen()
		require.Equal(t, id, stream.Next().Get("params.taskId").Str)
		stream.Close()
	}
	f.clientWith("hush-next").Open(mcptest.Legacy).Request("tasks/get", `{"taskId":"theirs"}`).Result()
	require.NotContains(t, f.redis.Dump(t), "theirs")
}

func TestModernTaskBelongsToItsCaller(t *testing.T) {
	f := newFleetWithCallers(t)
	f.upstream.On("server/discover", mcptest.Result(`{"resultType":"complete","supportedVersions":["2026-07-28"],`+
		`"capabilities":{"tools":{},"extensions":{"io.modelcontextprotocol/tasks":{},"other":{}}}}`))
	f.upstream.On("research", mcptest.Result(`{"resultType":"task","taskId":"mine","status":"working","ttlMs":60000}`))
	f.upstream.On("write", mcptest.Result(`{"resultType":"task","taskId":"theirs","status":"working","ttlMs":60000}`))
	f.upstream.On("subscriptions/listen", func(x *mcptest.Exchange) {
		for _, id := range []string{"theirs", "mine"} {
			x.Event("", `{"jsonrpc":"2.0","method":"notifications/tasks","params":{"taskId":"`+id+`"}}`)
		}
		x.Hang()
	})
	reader, other := f.clientWith("hush-reader"), f.clientWith("hush-all")
	require.JSONEq(t, `{"io.modelcontextprotocol/tasks":{}}`, reader.Request("server/discover", `{}`).Result().Get("capabilities.extensions").Raw)
	reader.Call("research").Result()
	other.Call("write").Result()
	for _, method := range []string{"tasks/get", "tasks/update", "tasks/cancel"} {
		f.upstream.On(method, mcptest.Result(`{"resultType":"complete"}`))
		reader.With("Mcp-Name", "mine").Request(method, `{"taskId":"mine"}`).Result()
		requireNoSuchTask(t, other.With("Mcp-Name", "mine").Request(method, `{"taskId":"mine"}`))
		require.Equal(t, 1, f.upstream.Count(method))
	}

	stream := reader.Start("subscriptions/listen", `{"notifications":{"taskIds":["theirs","mine"]}}`)
	defer stream.Close()
	require.Equal(t, "mine", stream.Next().Get("params.taskId").Str)
	require.Equal(t, `["mine"]`, f.upstream.Requests("subscriptions/listen")[0].Get("params.notifications.taskIds").Raw)
	for _, more := range []string{
		`{"notifications":{"taskIds":["mine"],"resourceSubscriptions":["file:///a"]}}`,
		`{"notifications":{"taskIds":["mine"]},"Notifications":{"resourceSubscriptions":["file:///a"]}}`,
	} {
		reader.Request("subscriptions/listen", more).Failed("denied", "no")
	}
}

func TestTaskThatStartsWithoutRedisStaysItsCallers(t *testing.T) {
	f := newFleetWithCallers(t)
	f.upstream.On("research", mcptest.Result(`{"resultType":"task","taskId":"mine","status":"working","ttlMs":60000}`))
	f.upstream.On("tasks/get", mcptest.Result(`{"resultType":"complete"}`))
	reader, other := f.clientWith("hush-reader").With("Mcp-Name", "mine"), f.clientWith("hush-all").With("Mcp-Name", "mine")
	get := func(client *mcptest.Client, at *instance) *mcptest.Reply {
		return client.At(at.url).Request("tasks/get", `{"taskId":"mine"}`)
	}
	f.redisProxy.Cut()
	f.clientWith("hush-reader").At(f.a.url).Call("research").Result()
	get(reader, f.a).Result()
	requireNoSuchTask(t, get(other, f.a))
	get(other, f.b).Refused(http.StatusServiceUnavailable, "state store")

	f.redisProxy.Restore()
	testkit.Until(t, "the other instance knows the task", func() bool {
		f.advance(time.Second)
		get(reader, f.a).Result()
		return get(reader, f.b).Get("result").Exists()
	})
	requireNoSuchTask(t, get(other, f.b))
}

func TestCallTimeoutDoesNotEndAWaitForATaskResult(t *testing.T) {
	f := newFleet(t, "call_timeout: "+callTimeoutToOutlast.String(), "failure_threshold: 3")
	client, done := f.openSession(), make(chan struct{})
	f.upstream.On("tasks/result", succeedAfter(done))
	f.upstream.On("silent", hang)
	waiting := testkit.Go(func() []*mcptest.Reply {
		return testkit.Concurrently(3, func() *mcptest.Reply { return client.Request("tasks/result", `{"taskId":"slow"}`) })
	})
	testkit.Until(t, "all requests have arrived", func() bool { return f.upstream.Count("tasks/result") == 3 })
	client.Call("silent").Failed("timeout", "unknown") // so call_timeout has passed for the others too

	client.Call("write").Result()
	close(done)
	for _, reply := range <-waiting {
		reply.Result()
	}
}
