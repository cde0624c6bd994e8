package acceptance

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestUpstreamsStatusBecomesAnErrorThatSDKsShow(t *testing.T) {
	f := newFleet(t, "failure_threshold: 0")
	for status, reason := range map[int]string{
		http.StatusUnauthorized: "needs_reauth", http.StatusForbidden: "denied", http.StatusTooManyRequests: "rate_limited",
		http.StatusRequestEntityTooLarge: "too_large", http.StatusNotFound: "misconfigured", http.StatusMethodNotAllowed: "misconfigured",
		http.StatusFound: "misconfigured", http.StatusTeapot: "upstream_error",
	} {
		f.upstream.On("write", mcptest.Status(status, "WWW-Authenticate", "Bearer"))
		reply := f.client.Call("write")
		reply.Failed(reason, "no")
		require.Empty(t, reply.Header.Get("WWW-Authenticate"))
		require.Regexp(t, `^Upstream "docs" .+, so tool "write" did not run\. .+\.$`, reply.Get("error.message").Str)
	}
}

func TestUpstreamsOwnErrorsPassUnchanged(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		for _, status := range []int{http.StatusOK, http.StatusBadRequest, http.StatusNotFound} {
			sent := make(chan string, 1)
			f.upstream.On("write", func(x *mcptest.Exchange) {
				message := `{"jsonrpc":"2.0","id":` + x.Get("id").Raw + `,"error":{"code":-32602,"message":"no","data":` + fragileJSON + `}}`
				sent <- message
				x.Respond(status, message)
			})
			reply := client.Call("write")
			require.Equal(t, status, reply.Status)
			require.Equal(t, <-sent, reply.Body)
		}
	})
}

func TestUndeliverableNotificationGets502(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("notifications/roots/list_changed", drop)
	f.openSession().Post(`{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`).Refused(http.StatusBadGateway, "could not be delivered")
}

func TestBlockedUpstreamRefusesCalls(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	for key, want := range map[string]struct{ reason, action, words string }{
		"startup_mode: disabled":                 {"disabled", "enable", "is disabled"},
		"startup_mode: quarantined":              {"quarantined", "approve", "is quarantined"},
		"headers: {A: '${ACCEPTANCE_IS_UNSET}'}": {"misconfigured", "configure", "ACCEPTANCE_IS_UNSET is not set"},
	} {
		f.reconfigure(key)
		for _, reply := range []*mcptest.Reply{client.Call("write"), f.client.Call("write"), f.client.Post(mcptest.InitializeRequest(mcptest.Legacy))} {
			require.Equal(t, want.action, reply.Failed(want.reason, "no").Get("action").Str)
			require.Contains(t, reply.Get("error.message").Str, want.words)
		}
	}
	require.Zero(t, f.upstream.Count("write"))

	f.reconfigure()
	client.Call("write").Result()
}

func TestSilentCallEndsAtCallTimeout(t *testing.T) {
	inBothEras(t, func(t *testing.T, f *fleet, client *mcptest.Client) {
		gaveUp := make(chan struct{})
		f.upstream.On("slow", func(x *mcptest.Exchange) {
			defer close(gaveUp)
			x.Stream(": a comment is no progress\n\n")
			x.Hang()
		})
		failProbes(f.upstream)
		reply := client.Call("slow")
		reply.Failed("timeout", "unknown")
		require.Contains(t, reply.Get("error.message").Str, "call_timeout")
		testkit.Receive(t, gaveUp)
		if client.Session != "" {
			f.awaitRequests("notifications/cancelled", 1)
			require.Equal(t, reply.Get("id").Raw, f.upstream.Requests("notifications/cancelled")[0].Get("params.requestId").Raw)
		}
		f.advance(propagationTime)
		client.Call("write").Failed("circuit_open", "no")
	}, "call_timeout: 500ms", "failure_threshold: 1")
}

func TestHandshakesAndListingsHaveTheirOwnLimits(t *testing.T) {
	f := newFleet(t, "connect_timeout: 300ms", "list_timeout: 300ms")
	f.upstream.On("initialize", hang)
	f.upstream.On("tools/list", hang)
	require.Contains(t, f.client.Post(mcptest.InitializeRequest(mcptest.Legacy)).Get("error.message").Str, "connect_timeout")
	require.Contains(t, f.client.Request("tools/list", `{}`).Get("error.message").Str, "list_timeout")
}

func TestSecretsStayOutOfErrorsAndLogs(t *testing.T) {
	f := newFleet(t)
	f.upstream.Stop()
	f.writeConfig("mcpServers: {docs: {url: 'http://user:hunter2@" + f.upstream.URL[len("http://"):] + "?key=hunter2', headers: {X-Key: hunter2}}}")
	f.reload()
	reply := f.client.Call("write")
	reply.Failed("unreachable", "no")
	require.Contains(t, f.log.String(), "outcome=unreachable")
	require.NotContains(t, reply.Body+f.log.String(), "hunter2")
}
