package bridge

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/testing/mcptest"
)

var clientInitialize = mcptest.InitializeRequest(mcptest.Legacy)

func TestRestartLetsCallsFinishAndThenStartsANewProcess(t *testing.T) {
	withScript(t, legacyScript, func(t *testing.T, f *scripted) {
		s := f.open(clientInitialize)
		old := f.latest()
		s.listen()
		inFlight := s.post(call(1))
		restart, held, opening := f.restart(), s.post(call(2)), f.do(http.MethodPost, clientInitialize)
		s.say(confirm)
		require.Equal(t, http.StatusAccepted, s.post(`{"jsonrpc":"2.0","id":"q","result":{}}`).Code)
		pass(10 * time.Second)
		require.Len(t, f.started, 1)

		s.say(answer(1))
		pass(grace)
		require.Equal(t, []string{confirm, answer(1)}, eventsOf(inFlight))
		require.Equal(t, http.StatusNotFound, held.Code)
		require.Equal(t, "initialize tools/call ", old.methods(), "the held call has not run")
		require.Equal(t, http.StatusOK, restart.Code)
		require.NotEmpty(t, opening.Header().Get("Mcp-Session-Id"))
		require.False(t, f.overlapped)
	})
}

func TestRestartDoesNotWaitForEver(t *testing.T) {
	withScript(t, legacyScript, func(t *testing.T, f *scripted) {
		hung := f.open(clientInitialize).post(call(1))
		restart := f.restart()
		pass(restartWait)
		require.Equal(t, http.StatusAccepted, restart.Code)
		require.False(t, f.latest().isClosed())
		pass(drainLimit - restartWait + grace)
		require.True(t, f.latest().isClosed())
		require.Equal(t, http.StatusBadGateway, hung.Code)
		require.Contains(t, causeIn(t, hung.Header()), "was restarted")
	})
}

func TestRestartOfAServerThatRunsTwiceHoldsUpOnlyItsBusySession(t *testing.T) {
	withScript(t, legacyScript, func(t *testing.T, f *scripted) {
		busy, idle := f.open(clientInitialize), f.open(clientInitialize)
		busy.post(call(1))
		f.restart()
		require.Equal(t, http.StatusNotFound, idle.post(call(1)).Code)
		f.open(clientInitialize)
		require.False(t, busy.isClosed())
	})
}

func TestRestartSparesTheMessagesThatFollowAHandshake(t *testing.T) {
	withScript(t, legacyScript, func(t *testing.T, f *scripted) {
		id := f.do(http.MethodPost, clientInitialize).Header().Get("Mcp-Session-Id")
		s := testSession{f.latest().fakeConn, f.fixture, id}
		f.restart()
		require.Equal(t, http.StatusAccepted, s.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`).Code)
		pass(openingGrace + grace)
		require.True(t, s.isClosed())
	})
}

func TestServerThatIsStillStartingIsReplacedUnnoticed(t *testing.T) {
	for request, script := range map[string]func(wire.Message) string{clientInitialize: legacyScript, discover: modernScript} {
		withScript(t, func(wire.Message) string { return "" }, func(t *testing.T, f *scripted) {
			w := f.do(http.MethodPost, request)
			for range 5 {
				f.restart()
				pass(grace)
			}
			f.script = script
			f.restart()
			pass(grace)
			require.Contains(t, w.Body.String(), `"result"`)
			require.Len(t, f.started, 7)
			require.False(t, f.overlapped)
		})
	}
}

func TestRestartMovesModernCallsToTheNewProcess(t *testing.T) {
	withScript(t, modernScript, func(t *testing.T, f *scripted) {
		inFlight := f.do(http.MethodPost, modernCall)
		f.restart()
		held := f.do(http.MethodPost, modernCall)
		for range 2 {
			require.Equal(t, "initialize server/discover tools/call", f.latest().methods())
			f.latest().say(result(f.latest().last(), "{}"))
			pass(openingGrace + grace)
		}
		require.Equal(t, []string{answer(1)}, eventsOf(inFlight))
		require.Equal(t, []string{answer(1)}, eventsOf(held))
		require.False(t, f.overlapped)
	})
}
