package acceptance

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

// allowOneSession has the upstream refuse a handshake while it has a session.
func (f *fleet) allowOneSession(refuse script) {
	var handshaking sync.Mutex
	f.upstream.SpeakOnly(mcptest.Legacy)
	f.upstream.On("initialize", func(x *mcptest.Exchange) {
		handshaking.Lock()
		defer handshaking.Unlock()
		if f.upstream.Sessions() > 0 {
			refuse(x)
		} else {
			x.Succeed()
		}
	})
}

func TestChecksGiveUpTheirSessionWhenTheServerAllowsOnlyOne(t *testing.T) {
	t.Parallel()
	for name, refuse := range map[string]script{
		"400": rpcError(http.StatusBadRequest, -32000, "already connected"), "an error": rpcError(http.StatusOK, -32000, "busy"),
		"405": mcptest.Status(http.StatusMethodNotAllowed), "409": mcptest.Status(http.StatusConflict), "500": mcptest.Status(http.StatusInternalServerError),
	} {
		for path, prefix := range map[string]string{"/mcp/docs": "", "/mcp": "docs__"} {
			t.Run(name+" on "+path, func(t *testing.T) {
				f := newFleet(t, "auto_disable_after: 0")
				f.allowOneSession(refuse)
				f.tick(0)
				f.advance(propagationTime)
				client := f.clientAt(path).Open(mcptest.Legacy)
				client.Call(prefix + "write").Result()

				f.upstream.On("tools/list", mcptest.Result(`{"tools":[{"name":"new","inputSchema":{"type":"object"}}]}`))
				for range 5 {
					f.tick(10 * time.Minute)
					require.Equal(t, "Connected (1 tool)", f.requireStatus(healthyStatus).Get("health.summary").Str)
				}
				client.Call(prefix + "write").Result()
				require.Equal(t, f.upstream.Requests("write")[0].Session, f.upstream.Requests("write")[1].Session, "the client has kept its session")

				second := f.clientAt("/mcp").Open(mcptest.Legacy).Call("docs__write")
				require.Equal(t, "configure", second.Failed("upstream_error", "no").Get("action").Str)
				require.Contains(t, second.Body, "session_mode: shared")
				require.Contains(t, f.requireStatus("active ready closed: degraded configure").Get("health.detail").Str, "session_mode: shared")

				client.Do(http.MethodDelete, "")
				f.tick(time.Hour)
				f.requireStatus(healthyStatus)
				require.Zero(t, f.upstream.Sessions(), "the checks keep none from now on")
			})
		}
	}
}

// allowOneHandshake has the upstream accept one handshake, and no other even after a DELETE, until restart is called.
func (f *fleet) allowOneHandshake() (restart func()) {
	var initialized atomic.Bool
	f.upstream.SpeakOnly(mcptest.Legacy)
	f.upstream.On("initialize", func(x *mcptest.Exchange) {
		if initialized.Swap(true) {
			x.Respond(http.StatusBadRequest, `{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"already initialized"}}`)
		} else {
			x.Succeed()
		}
	})
	return func() {
		f.upstream.ForgetSessions(http.StatusBadRequest)
		initialized.Store(false)
	}
}

func TestChecksHandOverASessionThatCannotBeOpenedAgain(t *testing.T) {
	t.Parallel()
	for path, prefix := range map[string]string{"/mcp/docs": "", "/mcp": "docs__"} {
		t.Run(path, func(t *testing.T) {
			f := newFleet(t)
			restart := f.allowOneHandshake()
			f.tick(0)
			f.advance(propagationTime)
			client := f.clientAt(path).Open(mcptest.Legacy)
			callAndCheck := func() {
				client.Call(prefix + "write").Result()
				f.tick(time.Hour)
				f.requireStatus(healthyStatus)
				client.Call(prefix + "write").Result()
			}
			callAndCheck()
			restart() // the client comes first
			callAndCheck()
			restart()
			f.tick(time.Hour) // the checks come first
			callAndCheck()

			second := f.clientAt("/mcp").Open(mcptest.Legacy).Call("docs__write")
			require.Equal(t, "configure", second.Failed("upstream_error", "no").Get("action").Str)
			require.Contains(t, second.Body, "session_mode: shared")
			client.Call(prefix + "write").Result()
			require.Equal(t, 7, f.upstream.Count("write"))
			require.Equal(t, 1, f.upstream.Sessions())
		})
	}
}

func TestChecksHandOverASessionThatTheServerDoesNotEnd(t *testing.T) {
	f := newFleet(t)
	f.allowOneSession(mcptest.Status(http.StatusConflict))
	f.upstream.On(mcptest.Delete, mcptest.Status(http.StatusMethodNotAllowed))
	f.tick(0)
	f.advance(propagationTime)
	f.openSession().Call("write").Result()
	f.tick(time.Hour)
	f.requireStatus(healthyStatus)
}

func TestChecksStopDisplacingAClientsSession(t *testing.T) {
	f := newFleet(t)
	f.upstream.SpeakOnly(mcptest.Legacy)
	f.upstream.On("initialize", func(x *mcptest.Exchange) {
		f.upstream.ForgetSessions(http.StatusNotFound)
		x.Succeed()
	})
	f.tick(0)
	f.advance(propagationTime)
	client := f.openSession()
	for range 6 {
		client.Call("write").Result()
		f.advance(propagationTime)
		client.Call("write").Result()
		require.Equal(t, 1, f.tick(time.Hour))
		f.requireStatus(healthyStatus)
	}
	sessions := map[string]bool{}
	for _, write := range f.upstream.Requests("write") {
		sessions[write.Session] = true
	}
	require.Len(t, sessions, 2, "the client loses its session once, which shows what kind of server this is")
}

func TestSessionOfTheChecksIsHandedToOnlyOneClient(t *testing.T) {
	f := newFleet(t)
	f.allowOneHandshake()
	f.tick(0)
	f.advance(propagationTime)
	var calls sync.WaitGroup
	for range 8 {
		client := f.clientAt("/mcp").Open(mcptest.Legacy)
		calls.Go(func() { client.Call("docs__write") })
	}
	calls.Wait()
	require.Equal(t, 1, f.upstream.Count("write"))
}

func TestVerdictSaysWhenOnlyARestartOfTheServerHelps(t *testing.T) {
	f := newFleet(t)
	f.allowOneHandshake()
	mcptest.NewClient(t, f.upstream.URL).Open(mcptest.Legacy)
	f.tick(0)
	require.Contains(t, f.requireStatus("active error closed: unhealthy restart").Get("health.detail").Str, "restart the server itself")
}

func TestRefusalOfOneClientIsNotTakenForAFullServer(t *testing.T) {
	t.Parallel()
	for name, refuse := range map[string]script{
		"400": mcptest.Status(http.StatusBadRequest), "403": mcptest.Status(http.StatusForbidden),
		"500": mcptest.Status(http.StatusInternalServerError), "-32600": rpcError(http.StatusBadRequest, -32600, "invalid"),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.upstream.SpeakOnly(mcptest.Legacy)
			f.upstream.On("initialize", func(x *mcptest.Exchange) {
				if x.Get("params.clientInfo.name").Str == "breakwater" {
					x.Succeed()
				} else {
					refuse(x)
				}
			})
			f.tick(0)
			f.advance(propagationTime)
			reply := f.clientAt("/mcp").Open(mcptest.Legacy).Call("docs__write")
			require.Equal(t, "no", reply.Get("error.data.executed").Str, reply.Body)
			require.NotContains(t, reply.Body, "session_mode")
			require.Equal(t, 1, f.upstream.Sessions(), "the checks have kept theirs")
			f.requireStatus(healthyStatus)
		})
	}
}

func TestChecksDoNotKeepAnAbandonedSessionAlive(t *testing.T) {
	f := newFleet(t)
	f.allowOneSession(mcptest.Status(http.StatusConflict))
	f.tick(0)
	f.openSession().Call("write").Result()
	checks := 0
	for range 64 {
		checks += f.tick(checkInterval)
	}
	require.Less(t, checks, 10, "the gaps grow until the server's own idle timeout can pass")
	f.requireStatus(healthyStatus)
}

func TestClientsMistakeDoesNotCostTheChecksTheirSession(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	f.upstream.On("initialize", rpcError(http.StatusOK, -32602, "clientInfo is missing"))
	require.EqualValues(t, -32602, f.client.Post(mcptest.InitializeRequest(mcptest.Legacy)).Get("error.code").Int())
	f.upstream.On("initialize", failOnce(mcptest.Status(http.StatusInternalServerError)))
	f.clientAt("/mcp").Open(mcptest.Legacy).Call("docs__write").Result()
	require.Zero(t, f.upstream.Count(mcptest.Delete))
	f.requireStatus(healthyStatus)
}

// newSharedFleet returns a fleet whose upstream allows one session, which no check has opened yet.
func newSharedFleet(t *testing.T) *fleet {
	t.Helper()
	f := newFleet(t, "session_mode: shared")
	f.allowOneSession(mcptest.Status(http.StatusConflict))
	return f
}

func TestAllClientsShareOneSession(t *testing.T) {
	f := newSharedFleet(t)
	f.upstream.On("echo", func(x *mcptest.Exchange) {
		x.Event("", fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":1}}`, x.Get("params._meta.progressToken").Raw))
		x.Result(`{"content":[],"structuredContent":` + x.Get("params.arguments").Raw + `}`)
	})
	clients := f.clientsOfEveryKind()
	callWithAll := func() {
		for client, prefix := range clients {
			reply := client.Request("tools/call", `{"name":"`+prefix+`echo","arguments":{"n":9007199254740993},"_meta":{"progressToken":1}}`)
			require.Equal(t, `{"n":9007199254740993}`, reply.Result().Get("structuredContent").Raw)
			require.Equal(t, "1", reply.Events[0].Get("params.progressToken").Raw)
		}
	}
	callWithAll()
	f.openSession().Do(http.MethodDelete, "")
	f.tick(time.Hour)
	f.requireStatus(healthyStatus)
	callWithAll()
	require.Equal(t, 1, f.upstream.Count("initialize"))
	require.Zero(t, f.upstream.Count(mcptest.Delete))

	f.upstream.ForgetSessions(http.StatusNotFound)
	callWithAll()
	require.Equal(t, 2, f.upstream.Count("initialize"))

	f.upstream.ForgetSessions(http.StatusNotFound)
	f.tick(time.Hour)
	callWithAll()
	require.Equal(t, 3, f.upstream.Count("initialize"), "calls move to the session that a check has opened")
}

func TestClientsOfASharedSessionMayUseTheSameIDs(t *testing.T) {
	f := newSharedFleet(t)
	release := make(chan struct{})
	f.upstream.On("slow", succeedAfter(release))
	const request = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"slow"}}`
	first, second := f.openSession(), f.openSession()
	cancelled := testkit.Go(func() *mcptest.Reply { return first.Post(request) })
	f.awaitRequests("slow", 1)
	answered := testkit.Go(func() *mcptest.Reply { return second.Post(request) })
	f.awaitRequests("slow", 2)
	sent := f.upstream.Requests("slow")
	require.NotEqual(t, sent[0].Get("id").Raw, sent[1].Get("id").Raw)

	first.Post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)
	f.advance(propagationTime)
	testkit.Receive(t, cancelled).Unanswered()
	f.awaitRequests("notifications/cancelled", 1)
	require.Equal(t, sent[0].Get("id").Raw, f.upstream.Requests("notifications/cancelled")[0].Get("params.requestId").Raw)
	close(release)
	require.Equal(t, "1", testkit.Receive(t, answered).Get("id").Raw)
}

func TestQuestionInASharedSessionGoesOnlyToItsClient(t *testing.T) {
	f := newSharedFleet(t)
	answers := make(chan string, 1)
	f.upstream.On(mcptest.Answer, func(x *mcptest.Exchange) {
		answers <- x.Get("result").Raw
		x.Succeed()
	})
	f.upstream.On("ask", func(x *mcptest.Exchange) {
		x.Event("", question)
		x.Result(`{"content":[],"structuredContent":` + testkit.Receive(t, answers) + `}`)
	})
	asked, other := f.openSession(), f.openSession()
	stream := other.Listen()
	defer stream.Close()
	require.Equal(t, http.StatusOK, stream.Status)

	call := asked.StartCall("ask")
	answer := `{"jsonrpc":"2.0","id":` + call.Next().Get("id").Raw + `,"result":{"action":"accept"}}`
	other.Post(answer).Refused(http.StatusBadRequest, "answers no request")
	require.Equal(t, http.StatusAccepted, asked.Post(answer).Status)
	require.Equal(t, `{"action":"accept"}`, call.Finish().Result().Get("structuredContent").Raw)
	require.Equal(t, 1, f.upstream.Count("initialize"))
}
