package acceptance

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
)

// waysToLoseASession has ways of refusing an unknown session, and whether each shows that the request has not run.
var waysToLoseASession = map[string]struct {
	refuse   script
	neverRan bool
}{
	"404":                  {mcptest.Status(http.StatusNotFound), true},
	"400":                  {mcptest.Status(http.StatusBadRequest), true},
	"400 with an error":    {rpcError(http.StatusBadRequest, -32600, "no session"), true},
	"401":                  {mcptest.Status(http.StatusUnauthorized), true},
	"401 with a challenge": {mcptest.Status(http.StatusUnauthorized, "WWW-Authenticate", "Bearer"), true},
	"403":                  {mcptest.Status(http.StatusForbidden), true},
	"409":                  {mcptest.Status(http.StatusConflict), true},
	"410":                  {mcptest.Status(http.StatusGone), true},
	"422":                  {mcptest.Status(http.StatusUnprocessableEntity), true},
	"200 with -32002":      {rpcError(http.StatusOK, -32002, "not initialized"), true},
	"200 with -32602":      {rpcError(http.StatusOK, -32602, "invalid request"), true},
	"an error on a stream": {func(x *mcptest.Exchange) { x.Event("", x.ErrorMessage(-32000, "no session")) }, true},
	"an error without an id": {func(x *mcptest.Exchange) {
		x.Respond(http.StatusOK, `{"id":null,"error":{"code":-32001,"message":"gone"}}`)
	}, true},
	"all but ping": {func(x *mcptest.Exchange) {
		if x.Name == "ping" {
			x.Succeed()
		} else {
			rpcError(http.StatusOK, -32002, "not initialized")(x)
		}
	}, true},
	"400 with a serial number":        {func(x *mcptest.Exchange) { http.Error(x.W, "no session, see "+rand.Text(), http.StatusBadRequest) }, true},
	"400 with an error without an id": {errorWithoutID("no session"), true},
	"200 with plain text":             {func(x *mcptest.Exchange) { x.Respond(http.StatusOK, "no session") }, false},
	"200 with other JSON":             {func(x *mcptest.Exchange) { x.Respond(http.StatusOK, `{"ok":false}`) }, false},
	"200 with no body":                {mcptest.Status(http.StatusOK), false},
	"200 with -32603":                 {rpcError(http.StatusOK, -32603, "cannot read undefined"), false},
	"500":                             {mcptest.Status(http.StatusInternalServerError), false},
	"500 with an error":               {rpcError(http.StatusInternalServerError, -32000, "no transport"), false},
	"502":                             {mcptest.Status(http.StatusBadGateway), false},
	"an empty stream":                 {func(x *mcptest.Exchange) { x.Stream(": bye\n\n") }, false},
	"a different answer":              {func(x *mcptest.Exchange) { rpcError(http.StatusOK, -32002, "refused "+x.Name)(x) }, false},
}

// refuseUnknownSessions has the upstream answer an unknown session with refuse. onWrite answers the tool "write" in a known one.
func (f *fleet) refuseUnknownSessions(refuse, onWrite script) {
	f.upstream.On(mcptest.Everything, func(x *mcptest.Exchange) {
		switch {
		case x.Refused:
			refuse(x)
		case x.Name == "write":
			onWrite(x)
		default:
			x.Succeed()
		}
	})
}

func TestEveryWayOfLosingASessionIsHealed(t *testing.T) {
	t.Parallel()
	for name, way := range waysToLoseASession {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, "failure_threshold: 1")
			f.tick(0)
			f.advance(propagationTime)
			f.refuseUnknownSessions(way.refuse, (*mcptest.Exchange).Succeed)
			for client, prefix := range f.clientsOfEveryKind() {
				client.Call(prefix + "read").Result()
				f.upstream.ForgetSessions(0)
				client.Call(prefix + "read").Result()

				f.upstream.ForgetSessions(0)
				ran := f.upstream.Count("write")
				if reply := client.Call(prefix + "write"); way.neverRan {
					reply.Result()
					ran++
				} else {
					reply.Failed("upstream_error", "unknown")
				}
				f.advance(propagationTime)
				client.Call(prefix + "write").Result()
				require.Equal(t, ran+1, f.upstream.Count("write"))
			}
			f.tick(checkInterval)
			f.requireStatus(healthyStatus)
		})
	}
}

func TestWriteThatRanAndThenFailedIsNeverSentAgain(t *testing.T) {
	t.Parallel()
	failures := []script{
		rpcError(http.StatusOK, -32603, "crashed"), rpcError(http.StatusOK, -32002, "crashed"), rpcError(http.StatusOK, -32000, "crashed"),
		rpcError(http.StatusBadRequest, -32600, "crashed"), rpcError(http.StatusInternalServerError, -32000, "no transport"),
		mcptest.Status(http.StatusInternalServerError), mcptest.Status(http.StatusBadGateway), drop,
	}
	for name, way := range waysToLoseASession {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, "failure_threshold: 0")
			f.tick(0)
			f.advance(propagationTime)
			for i, fail := range failures {
				f.refuseUnknownSessions(way.refuse, func(x *mcptest.Exchange) {
					f.upstream.ForgetSessions(0)
					fail(x)
				})
				reply := f.openSession().Call("write")
				require.False(t, reply.Get("result").Exists(), reply.Body)
				require.NotEqual(t, "no", reply.Get("error.data.executed").Str, reply.Body)
				require.Equal(t, i+1, f.upstream.Count("write"))
			}
		})
	}
}

func TestWriteThatRanIsNotTakenForOneThatMetALostSession(t *testing.T) {
	t.Parallel()
	text := func(status int, body string) script {
		return func(x *mcptest.Exchange) { http.Error(x.W, body, status) }
	}
	generic := rpcError(http.StatusOK, -32000, "failed")
	for name, c := range map[string]struct{ write, ping, lost script }{
		"errors without an id differ":        {write: errorWithoutID("crashed"), lost: errorWithoutID("no session")},
		"plain texts differ":                 {write: text(http.StatusBadRequest, "crashed"), lost: text(http.StatusBadRequest, "no session")},
		"plain texts of 409 differ":          {write: text(http.StatusConflict, "crashed"), lost: text(http.StatusConflict, "no session")},
		"ping always fails as the write did": {write: generic, ping: generic, lost: rpcError(http.StatusOK, -32000, "no session")},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.refuseUnknownSessions(func(x *mcptest.Exchange) {
				if x.Name == "ping" && c.ping != nil {
					c.ping(x)
				} else {
					c.lost(x)
				}
			}, func(x *mcptest.Exchange) {
				f.upstream.ForgetSessions(0)
				c.write(x)
			})
			reply := f.openSession().Call("write")
			require.Equal(t, 1, f.upstream.Count("write"))
			reply.Failed("upstream_error", "unknown")
		})
	}
}

func TestWriteIsNotSentAgainUnlessANewSessionWorks(t *testing.T) {
	f := newFleet(t)
	client, failed := f.openSession(), rpcError(http.StatusOK, -32000, "failed")
	var first atomic.Value
	f.upstream.On(mcptest.Everything, func(x *mcptest.Exchange) {
		first.CompareAndSwap(nil, x.Session)
		switch {
		case x.Session == first.Load():
			failed(x)
		case x.Name == "ping", x.Name == "tools/list":
			mcptest.Status(http.StatusBadGateway)(x)
		default:
			x.Succeed()
		}
	})
	require.Equal(t, "failed", client.Call("write").Get("error.message").Str)
	require.Equal(t, 1, f.upstream.Count("write"))
}

func TestWriteThatIsRefusedInALiveSessionIsNeverSentAgain(t *testing.T) {
	t.Parallel()
	for name, way := range waysToLoseASession {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, "failure_threshold: 0")
			f.upstream.On("write", way.refuse)
			for i, ping := range []script{nil, way.refuse, mcptest.Status(http.StatusInternalServerError)} { // a server may refuse every method that it lacks in the same way
				f.upstream.On("ping", ping)
				require.False(t, f.openSession().Call("write").Get("result").Exists())
				require.Equal(t, i+1, f.upstream.Count("write"))
				require.Equal(t, i+1, f.upstream.Count("initialize"), "the session is kept")
			}
		})
	}
}

func TestSessionThatHasJustProvedAliveIsNotTestedAgain(t *testing.T) {
	f := newFleet(t)
	client := f.openSession().At(f.a.url)
	var code atomic.Int64
	f.upstream.On("write", func(x *mcptest.Exchange) { rpcError(http.StatusOK, int(code.Add(1)), "no")(x) })
	const calls = 20
	for i := range calls {
		require.EqualValues(t, i+1, client.Call("write").Get("error.code").Int())
	}
	require.Positive(t, f.upstream.Count("ping"))
	require.Less(t, f.upstream.Count("ping"), calls/2)
}

func TestDeadCredentialsAreNotTakenForALostSession(t *testing.T) {
	t.Parallel()
	for _, healing := range []bool{true, false} {
		t.Run(fmt.Sprint("heal_sessions ", healing), func(t *testing.T) {
			f := newFleet(t, fmt.Sprint("heal_sessions: ", healing))
			client := f.openSession()
			f.upstream.On(mcptest.Everything, mcptest.Status(http.StatusUnauthorized))
			client.Call("write").Failed("needs_reauth", "no")
			f.repairUpstream()
			client.Call("write").Result()
			require.Equal(t, 1, f.upstream.Sessions())
		})
	}
}

func TestUpstreamIsListedAgainAfterAHeal(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	client := f.openSession()
	f.upstream.ForgetSessions(http.StatusNotFound)
	f.upstream.On("tools/list", mcptest.Result(`{"tools":[{"name":"new","inputSchema":{"type":"object"}}]}`))
	client.Call("write").Result()
	require.Equal(t, 1, f.tick(minCheckGap))
	f.advance(propagationTime)
	require.Contains(t, toolNames(f.clientAt("/mcp")), "docs__new")
}
