package bridge

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/testing/mcptest"
)

var (
	discover   = modern(wire.Discover, "{}")
	modernCall = modern(wire.CallTool, `{"name":"a","_meta":{"progressToken":"p1"}}`)
)

func TestLegacyServerStartsOnceAndHearsOnlyInitialize(t *testing.T) {
	for _, first := range []string{discover, modernCall} {
		withScript(t, legacyScript, func(t *testing.T, f *scripted) {
			require.Equal(t, http.StatusBadRequest, f.do(http.MethodPost, first).Code)
			f.open(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"clientInfo":{"version":"1", "name":"breakwater"},` +
				`"capabilities":{"elicitation":{}},"protocolVersion":"2025-11-25"}}`)
			require.Equal(t, http.StatusBadRequest, f.do(http.MethodPost, first).Code)
			pass(time.Minute)
			require.Len(t, f.started, 1)
			require.Equal(t, "initialize", f.latest().methods())
			require.False(t, f.latest().isClosed())
		})
	}
}

func TestSlowServerStartsOnceThoughTheGatewayStopsWaitingForDiscover(t *testing.T) {
	for status, script := range map[int]func(wire.Message) string{http.StatusOK: legacyScript, http.StatusBadRequest: modernScript} {
		withScript(t, script, func(t *testing.T, f *scripted) {
			f.startTime = 20 * time.Second
			hangUp := f.hangable(discover, "")
			pass(3 * time.Second)
			hangUp()
			w := f.do(http.MethodPost, gatewayInitialize(canElicit))
			pass(17 * time.Second)
			require.Equal(t, status, w.Code)
			require.Contains(t, w.Body.String(), `"id":0`)
			require.Len(t, f.started, 1)
		})
	}
}

func TestSpareProcessMakesWayOrExpires(t *testing.T) {
	withScript(t, legacyScript, func(t *testing.T, f *scripted) {
		f.do(http.MethodPost, discover)
		f.open(mcptest.InitializeRequest(mcptest.Legacy))
		require.Len(t, f.started, 2)
		require.False(t, f.overlapped)
	})
	withScript(t, legacyScript, func(t *testing.T, f *scripted) {
		f.do(http.MethodPost, discover)
		pass(briefIdle + grace)
		require.True(t, f.latest().isClosed())
	})
}

func TestCrashDuringDiscoverIsToldToTheInitializeThatFollows(t *testing.T) {
	withScript(t, func(wire.Message) string { return "" }, func(t *testing.T, f *scripted) {
		refused := f.do(http.MethodPost, discover)
		f.latest().crash()
		require.Equal(t, http.StatusBadRequest, refused.Code)
		require.Equal(t, "has stopped with exit status 3", causeIn(t, f.do(http.MethodPost, gatewayInitialize(canElicit)).Header()))
		require.Len(t, f.started, 1)

		f.script = legacyScript
		f.open(gatewayInitialize(canElicit))
	})
}

func TestLegacyServerThatRefusesAHandshakeIsNotAskedItsEraAgain(t *testing.T) {
	withScript(t, func(m wire.Message) string { return refusal(m, wire.CodeInvalidParams) }, func(t *testing.T, f *scripted) {
		for range 2 {
			w := f.initialize()
			require.Equal(t, []string{refusal(wire.Message{ID: "0"}, wire.CodeInvalidParams)}, eventsOf(w))
			require.Empty(t, w.Header().Get("Mcp-Session-Id"))
			require.Equal(t, http.StatusBadRequest, f.do(http.MethodPost, discover).Code)
		}
		require.Len(t, f.started, 2)
		require.Equal(t, "initialize", f.latest().methods())
	})
}

func TestModernServerIsFoundByAClientOfEitherEra(t *testing.T) {
	withScript(t, modernScript, func(t *testing.T, f *scripted) {
		for range 2 {
			w := f.initialize()
			require.Equal(t, http.StatusBadRequest, w.Code)
			require.Equal(t, `[-32022,["2026-07-28"]]`, gjson.Get(w.Body.String(), "[error.code,error.data.supported]").Raw)
			require.Equal(t, []string{result(wire.Message{ID: "1"}, mcptest.Discovery)}, eventsOf(f.do(http.MethodPost, discover)))
		}
		require.Len(t, f.started, 1)
	})
	withScript(t, modernScript, func(t *testing.T, f *scripted) {
		f.opener.use(Backend{Dial: f.dial, Protocol: wire.LatestModern})
		f.do(http.MethodPost, modernCall)
		require.Equal(t, "server/discover tools/call", f.latest().methods(), "with a pinned protocol it never hears initialize")
	})
}

func TestServerThatIsUpgradedToModernIsServed(t *testing.T) {
	withScript(t, legacyScript, func(t *testing.T, f *scripted) {
		f.open(gatewayInitialize(canElicit)).do(http.MethodDelete, "")
		f.script = func(m wire.Message) string { return strings.Replace(modernScript(m), "-32602", "-32022", 1) }
		require.Equal(t, http.StatusBadRequest, f.initialize().Code)
		require.Len(t, eventsOf(f.do(http.MethodPost, discover)), 1)
		require.False(t, f.overlapped)
	})
}

func TestModernClientsWithTheSameIDsGetTheirOwnMessages(t *testing.T) {
	withScript(t, modernScript, func(t *testing.T, f *scripted) {
		first := f.do(http.MethodPost, modernCall)
		server := f.latest()
		a := server.last()
		second := f.do(http.MethodPost, modernCall)
		b := server.last()
		require.NotEqual(t, a.ID, b.ID)
		server.say(strings.Replace(progress(1), `"p1"`, a.Get(requestedProgress).Raw, 1), logLine, refusal(b, wire.CodeMethodNotFound), logLine, result(a, "{}"))
		require.Equal(t, []string{progress(1), logLine, answer(1)}, eventsOf(first))
		require.Equal(t, http.StatusNotFound, second.Code)
		require.Equal(t, refusal(wire.Message{ID: "1"}, wire.CodeMethodNotFound), second.Body.String())
	})
}

func TestModernClientCancelsByHangingUp(t *testing.T) {
	withScript(t, modernScript, func(t *testing.T, f *scripted) {
		hangUp := f.hangable(modernCall, "")
		sent := f.latest().last()
		require.Equal(t, http.StatusAccepted, f.do(http.MethodPost, cancellation(1), "Mcp-Protocol-Version", mcptest.Modern).Code)
		require.Equal(t, sent, f.latest().last(), "that id may be another client's")
		hangUp()
		require.Equal(t, sent.ID, f.latest().last().CancelledID())
	})
}

func TestEachSubscriptionGetsItsOwnNotifications(t *testing.T) {
	changed := func(id wire.ID) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":%s}}}`, id)
	}
	ended := string(wire.ListenEnded("1").Raw)
	withScript(t, modernScript, func(t *testing.T, f *scripted) {
		subscribe := func() (id wire.ID, events func() []string) {
			w := f.do(http.MethodPost, modern(wire.Listen, `{"notifications":{"toolsListChanged":true}}`))
			return f.latest().last().ID, func() []string { return eventsOf(w) }
		}
		a, first := subscribe()
		b, second := subscribe()
		_, third := subscribe()
		f.latest().say(changed(a), logLine, string(wire.ListenEnded(a).Raw), string(wire.NewCancellation(b, "").Raw))
		require.Equal(t, []string{changed("1"), ended}, first())
		require.Equal(t, []string{ended}, second())
		pass(time.Minute)
		require.Empty(t, third())
		f.restart()
		require.Equal(t, []string{ended}, third())
	})
}

func TestModernProcessThatWasOnlyListedEndsSoon(t *testing.T) {
	withScript(t, modernScript, func(t *testing.T, f *scripted) {
		f.do(http.MethodPost, modern("tools/list", "{}"))
		pass(briefIdle + grace)
		require.True(t, f.latest().isClosed())

		f.do(http.MethodPost, modernCall)
		f.latest().say(result(f.latest().last(), "{}"))
		pass(DefaultIdle - time.Minute)
		require.False(t, f.latest().isClosed())
		pass(2 * time.Minute)
		require.True(t, f.latest().isClosed())
	})
}

func TestCrashedModernServerIsStartedAgainWithoutTheLostCall(t *testing.T) {
	withScript(t, modernScript, func(t *testing.T, f *scripted) {
		lost := f.do(http.MethodPost, modernCall)
		f.latest().crash()
		require.Equal(t, http.StatusBadGateway, lost.Code)
		require.Contains(t, causeIn(t, lost.Header()), "exit status 3")
		f.do(http.MethodPost, modernCall)
		pass(grace)
		require.Len(t, f.started, 2)
		require.Equal(t, "initialize server/discover tools/call", f.latest().methods())
		require.False(t, f.overlapped)
	})
}
