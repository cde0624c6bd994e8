package acceptance

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestRestartedUpstreamFailsNoCall(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusNotFound, http.StatusBadRequest} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			f := newFleet(t, "failure_threshold: 1")
			client := f.openSession()
			for restart := 1; restart <= 3; restart++ {
				f.upstream.ForgetSessions(status)
				for _, reply := range testkit.Concurrently(20, func() *mcptest.Reply { return client.Call("write") }) {
					reply.Result()
				}
				require.Equal(t, 1+restart, f.upstream.Count("initialize"), "one handshake for each restart")
				require.Equal(t, 1+restart, f.upstream.Count("notifications/initialized"))
				require.Equal(t, 20*restart, f.upstream.Count("write"), "each call ran once")
			}
		})
	}
}

func TestHealingRestoresTheSession(t *testing.T) {
	f := newFleet(t)
	client := f.client.Open("2025-06-18")
	client.Request("logging/setLevel", `{"level":"debug"}`).Result()
	client.Request("logging/setLevel", `{"level":"warning"}`).Result()
	client.Request("resources/subscribe", `{"uri":"file:///kept \"é\""}`).Result()
	client.Request("resources/subscribe", `{"uri":"file:///dropped"}`).Result()
	client.Request("resources/unsubscribe", `{"uri":"file:///dropped"}`).Result()

	before := len(f.upstream.All())
	f.upstream.ForgetSessions(http.StatusNotFound)
	client.Call("write").Result()

	after := slices.DeleteFunc(f.upstream.All()[before:], func(r mcptest.Received) bool { return r.Refused || r.Name == "ping" })
	require.Len(t, after, 5)
	require.Equal(t, f.upstream.Requests("initialize")[0].Get("params").Raw, after[0].Get("params").Raw)
	require.Equal(t, "notifications/initialized", after[1].Name)
	require.Equal(t, "warning", after[2].Get("params.level").Str)
	require.Equal(t, `file:///kept "é"`, after[3].Get("params.uri").Str)
	require.Equal(t, "write", after[4].Name)
	require.Equal(t, "2025-06-18", after[4].Header.Get("Mcp-Protocol-Version"))
}

func TestBadRequestOnALiveSessionIsNotHealed(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	f.upstream.On("picky", rpcError(http.StatusBadRequest, -32602, "no such argument"))
	f.upstream.On("missing", rpcError(http.StatusNotFound, -32601, "no such method"))

	client.Call("picky").Refused(http.StatusBadRequest, "no such argument")
	client.Call("missing").Refused(http.StatusNotFound, "no such method")
	require.Equal(t, 1, f.upstream.Count("picky"))
	require.Equal(t, 1, f.upstream.Count("missing"))
	require.Equal(t, 1, f.upstream.Count("initialize"))
}

func TestHealingThatFailsKeepsTheSessionForLater(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	f.upstream.ForgetSessions(http.StatusNotFound)
	f.upstream.On("initialize", mcptest.Status(http.StatusInternalServerError))

	reply := client.Call("write")
	reply.Failed("upstream_error", "no")
	require.Contains(t, reply.Get("error.message").Str, "lost the session")

	f.upstream.On("initialize", nil)
	client.Call("write").Result()
	require.Equal(t, 1, f.upstream.Count("write"))
}

func TestHalfMadeSessionIsDiscarded(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	client.Request("logging/setLevel", `{"level":"debug"}`).Result()
	f.upstream.ForgetSessions(http.StatusNotFound)
	f.upstream.On("logging/setLevel", failOnce(func(x *mcptest.Exchange) {
		f.upstream.On("ping", failOnce(drop))
		f.upstream.On("tools/list", failOnce(drop))
		x.Respond(http.StatusOK, "garbage")
	}))
	client.Call("write").Failed("upstream_error", "no")
	testkit.Until(t, "the half-made session is ended", func() bool { return f.upstream.Sessions() == 0 })

	client.Call("write").Result()
	require.Equal(t, 1, f.upstream.Sessions())
	restored := f.upstream.Requests("logging/setLevel")
	require.Equal(t, restored[len(restored)-1].Session, f.upstream.Requests("write")[0].Session)
}

func TestUpstreamThatKeepsNoSessionEndsInAnError(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	f.upstream.On("notifications/initialized", func(x *mcptest.Exchange) {
		f.upstream.ForgetSessions(http.StatusNotFound)
		x.Succeed()
	})
	f.upstream.ForgetSessions(http.StatusNotFound)

	client.Call("write").Failed("upstream_error", "no")
	require.Equal(t, 3, f.upstream.Count("initialize"), "the first, and two more tries")
}

func TestHealingCanBeTurnedOff(t *testing.T) {
	f := newFleet(t, "heal_sessions: false")
	client := f.openSession()
	f.upstream.ForgetSessions(http.StatusBadRequest)

	client.Call("write").Refused(http.StatusNotFound, "unknown session")
	client.Call("write").Refused(http.StatusNotFound, "unknown session")
	require.Equal(t, 1, f.upstream.Count("initialize"))
}

func TestChangedURLMovesTheSession(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	old := f.upstream
	f.upstream = mcptest.NewServer(t)
	f.reconfigure()

	client.Call("write").Result()
	client.Call("write").Result()
	require.Equal(t, 1, f.upstream.Count("initialize"))
	require.Zero(t, old.Count("write"))
	for _, request := range f.upstream.All() {
		require.False(t, request.Refused, "the old server's session id reached the new one")
	}
}

func TestAnswerToALostSessionNeverReachesTheNewOne(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	f.upstream.On("ask", func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","id":1,"method":"elicitation/create","params":{}}`)
		x.Hang()
	})
	stale := client.StartCall("ask").Next().Get("id").Raw
	f.upstream.ForgetSessions(http.StatusNotFound)
	fresh := client.StartCall("ask").Next().Get("id").Raw
	require.NotEqual(t, stale, fresh)

	for range 2 {
		client.Post(`{"jsonrpc":"2.0","id":`+stale+`,"result":{"action":"accept"}}`).Refused(http.StatusBadGateway, "lost the session")
	}
	require.Zero(t, f.upstream.Count(mcptest.Answer))
	require.Equal(t, http.StatusAccepted, client.Post(`{"jsonrpc":"2.0","id":`+fresh+`,"result":{"action":"decline"}}`).Status)
	require.Equal(t, `{"jsonrpc":"2.0","id":1,"result":{"action":"decline"}}`, f.upstream.Requests(mcptest.Answer)[0].Body)
}

func TestSettingThatCannotBeRestoredDoesNotCostTheSession(t *testing.T) {
	f := newFleet(t, "failure_threshold: 1")
	client := f.openSession()
	client.Request("resources/subscribe", `{"uri":"a:b"}`).Result()
	for _, refuse := range []script{mcptest.Status(http.StatusForbidden), mcptest.Status(http.StatusInternalServerError), drop} {
		f.upstream.On("resources/subscribe", refuse)
		f.upstream.ForgetSessions(http.StatusNotFound)
		client.Call("write").Result()
	}
}

func TestCallsThatWaitForAHealShareItsFailure(t *testing.T) {
	f := newFleet(t)
	client := f.openSession().At(f.a.url)
	f.upstream.ForgetSessions(http.StatusNotFound)
	f.upstream.On("initialize", func(x *mcptest.Exchange) {
		testkit.Until(t, "all calls have been refused", func() bool { return len(f.upstream.All()) >= 2+20+1 })
		mcptest.Status(http.StatusTooManyRequests, "Retry-After", "60")(x)
	})
	for _, reply := range testkit.Concurrently(20, func() *mcptest.Reply { return client.Call("write") }) {
		reply.Failed("rate_limited", "no")
	}
	require.Less(t, f.upstream.Count("initialize"), 10)
}

func TestInstancesThatDifferOnTheURLEachKeepTheirUpstreamSession(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	old := f.upstream
	f.upstream = mcptest.NewServer(t)
	f.writeDocsConfig()
	f.b.Reload(t.Context())
	for range 10 {
		f.advance(propagationTime)
		client.Call("write").Result()
	}
	require.Equal(t, []int{1, 1, 5, 5}, []int{old.Count("initialize"), f.upstream.Count("initialize"), old.Count("write"), f.upstream.Count("write")})
}

func TestCallCancelledDuringAHealIsNotSent(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	f.upstream.ForgetSessions(http.StatusNotFound)
	f.upstream.On("initialize", func(x *mcptest.Exchange) {
		client.At(f.b.url).Post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"w"}}`)
		x.Succeed()
	})
	client.At(f.a.url).With("Accept", "application/json").Post(`{"jsonrpc":"2.0","id":"w","method":"tools/call","params":{"name":"write"}}`).Failed("upstream_error", "no")
	require.Zero(t, f.upstream.Count("write"))
}

func TestSessionEndsIfItsHandshakeIsNoLongerAccepted(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	f.upstream.ForgetSessions(http.StatusNotFound)
	f.upstream.On("initialize", rpcError(http.StatusOK, -32602, "Unsupported protocol version"))
	client.Call("write").Refused(http.StatusNotFound, "unknown session")
}

func TestHealAnswersPingsAndHasItsOwnTimeLimit(t *testing.T) {
	f := newFleet(t, "call_timeout: "+callTimeoutToOutlast.String())
	client := f.openSession()
	f.upstream.ForgetSessions(http.StatusNotFound)
	f.upstream.On("silent", hang)
	f.upstream.On("notifications/initialized", func(x *mcptest.Exchange) {
		f.client.Call("silent") // this takes as long as call_timeout
		x.Succeed()
	})
	f.upstream.On("initialize", func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","id":1,"method":"ping"}`)
		f.awaitRequests(mcptest.Answer, 1)
		x.Result(`{"protocolVersion":"2025-11-25"}`)
	})
	client.Call("write").Result()
}

func TestAskingForWhatIsNotThereLosesNoSessionAndOpensNoCircuit(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		f.upstream.On("vendor/unknown", mcptest.Status(http.StatusNotFound))
		f.upstream.On("unknown", func(x *mcptest.Exchange) {
			x.Respond(http.StatusNotFound, `{"jsonrpc":"2.0","id":null,"error":{"code":-32601,"message":"no such method"}}`)
		})
		require.NotEmpty(t, client.Request("vendor/unknown", `{}`).Reason())
		client.Call("unknown").Refused(http.StatusNotFound, "no such method")
		require.LessOrEqual(t, f.upstream.Count("initialize"), 1)
		f.advance(propagationTime)
		client.Call("write").Result()
	}, "failure_threshold: 1")
}

func TestLossThatOnlyTheLastTryFindsIsHealed(t *testing.T) {
	f, certificate := newFleet(t, failFast), nettest.NewCertificate(t)
	var refusals atomic.Int64
	f.upstream = mcptest.NewTLSServer(t, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if refusals.Add(-1) >= 0 {
			return nil, errors.New("still starting")
		}
		return &certificate.Pair, nil
	}})
	f.reconfigure(fmt.Sprintf("ca: %q", certificate.Cert))
	client := f.openSession()

	f.upstream.Stop()
	f.upstream.ForgetSessions(http.StatusNotFound)
	refusals.Store(2)
	f.upstream.Start()
	client.Call("write").Result()
	require.Negative(t, refusals.Load())
}
