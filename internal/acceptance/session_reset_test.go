package acceptance

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

// afterEachReset makes the upstream lose the session of each kind of client twice, and runs check after each loss.
// The first loss is found by the tool call that check makes, and the second by an earlier prompts/get.
func afterEachReset(t *testing.T, policy string, check func(f *fleet, call func() *mcptest.Reply)) {
	t.Helper()
	f := newCheckedFleet(t, "protocol: '2025-11-25'", "on_session_reset: "+policy)
	// The upstream forgets all sessions at once, so each client connects only when its turn has come.
	for _, connect := range []func() (client *mcptest.Client, prefix string){
		func() (*mcptest.Client, string) { return f.client, "" },
		func() (*mcptest.Client, string) { return f.openSession(), "" },
		func() (*mcptest.Client, string) { return f.clientAt("/mcp").Open(mcptest.Legacy), "docs__" },
	} {
		client, prefix := connect()
		call := func() *mcptest.Reply { return client.Call(prefix + "write") }
		require.Len(t, call().Result().Get("content").Array(), 1)
		for _, foundEarlier := range []bool{false, true} {
			f.upstream.ForgetSessions(http.StatusNotFound)
			if foundEarlier {
				client.Request("prompts/get", `{"name":"`+prefix+`p"}`).Result()
				f.advance(propagationTime)
			}
			check(f, call)
			for range 2 { // once on each instance
				require.Len(t, call().Result().Get("content").Array(), 1)
			}
		}
	}
	require.EqualValues(t, 6, f.healthEntry("docs").Get("counters.session_resets").Int())
}

func TestResetIsSilentByDefault(t *testing.T) {
	afterEachReset(t, "silent", func(_ *fleet, call func() *mcptest.Reply) {
		require.Len(t, call().Result().Get("content").Array(), 1)
	})
}

func TestResetIsNotedInTheNextResult(t *testing.T) {
	afterEachReset(t, "note", func(_ *fleet, call func() *mcptest.Reply) {
		content := call().Result().Get("content").Array()
		require.Len(t, content, 2)
		require.Contains(t, content[1].Get("text").Str, "had lost this session")
	})
}

func TestResetFailsTheNextCall(t *testing.T) {
	afterEachReset(t, "error", func(f *fleet, call func() *mcptest.Reply) {
		ran := f.upstream.Count("write")
		call().Failed("session_reset", "no")
		require.Equal(t, ran, f.upstream.Count("write"))
	})
}

func TestResetFailsEveryCallThatWaitedThroughIt(t *testing.T) {
	f := newCheckedFleet(t, "on_session_reset: error")
	client := f.openSession()
	f.upstream.Stop()
	f.upstream.ForgetSessions(http.StatusNotFound)
	first := f.startWaitingCall(client, "write")
	second := testkit.Go(func() *mcptest.Reply { return client.At(f.b.url).Call("write") })
	f.awaitWaitingCall(f.b)
	f.upstream.Start()
	testkit.Receive(t, first).Failed("session_reset", "no")
	testkit.Receive(t, second).Failed("session_reset", "no")
	client.Call("write").Result()
}
