package bridge

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/testing/mcptest"
)

const (
	confirm   = `{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"Delete?"}}`
	listTools = `{"jsonrpc":"2.0","id":9,"method":"tools/list"}`
)

func withSharedSession(t *testing.T, test func(*testing.T, *scripted, testSession)) {
	t.Helper()
	withScript(t, legacyScript, func(t *testing.T, f *scripted) { test(t, f, f.open(gatewayInitialize(canElicit))) })
}

func requireDeclined(t *testing.T, f *scripted) {
	t.Helper()
	require.True(t, f.latest().last().Failed)
	require.Equal(t, wire.ID(`"q"`), f.latest().last().ID)
}

func TestCallsOfASharedSessionTakeTurnsInOrder(t *testing.T) {
	withSharedSession(t, func(t *testing.T, f *scripted, s testSession) {
		stream, first, second, third := s.listen(), s.post(call(1)), s.post(call(2)), s.post(call(3))
		require.Len(t, eventsOf(s.post(listTools)), 1, "a listing does not wait")
		s.say(logLine, confirm)
		pass(askingTurnLimit - time.Second)
		s.say(answer(1))
		require.Equal(t, call(2), string(f.latest().last().Raw))
		s.say(confirm, answer(2), logLine, answer(3))
		require.Equal(t, []string{logLine, confirm, answer(1)}, eventsOf(first))
		require.Equal(t, []string{confirm, answer(2)}, eventsOf(second))
		require.Equal(t, []string{logLine, answer(3)}, eventsOf(third))
		require.Empty(t, eventsOf(stream))
	})
}

func TestCallThatHasWaitedRunsAlongsideAndNobodyIsAsked(t *testing.T) {
	for callTimeout, wait := range map[time.Duration]time.Duration{0: turnLimit, 2 * time.Second: time.Second} {
		withScript(t, legacyScript, func(t *testing.T, f *scripted) {
			f.opener.use(Backend{Dial: f.dial, CallTimeout: callTimeout})
			s := f.open(gatewayInitialize(canElicit))
			first, second := s.post(call(1)), s.post(call(2))
			pass(wait)
			require.Equal(t, call(2), string(f.latest().last().Raw))
			s.say(logLine, progress(1), confirm)
			requireDeclined(t, f)
			s.say(answer(2), confirm)
			require.Equal(t, []string{progress(1), confirm}, eventsOf(first))
			require.Equal(t, []string{answer(2)}, eventsOf(second))
		})
	}
}

func TestOtherSessionsStayConcurrent(t *testing.T) {
	oneAskableClient := strings.Replace(gatewayInitialize(canElicit), "breakwater", "editor", 1)
	for _, initialize := range []string{gatewayInitialize(era.NoCapabilities), oneAskableClient} {
		withScript(t, legacyScript, func(t *testing.T, f *scripted) {
			s := f.open(initialize)
			s.post(call(1))
			s.post(call(2))
			require.Equal(t, "initialize tools/call tools/call", f.latest().methods())
		})
	}
}

func TestMessagesWithoutACallReachNoLaterClient(t *testing.T) {
	withSharedSession(t, func(t *testing.T, f *scripted, s testSession) {
		s.say(logLine, confirm)
		requireDeclined(t, f)
		s.say(`{"jsonrpc":"2.0","id":5,"method":"ping"}`)
		require.Equal(t, wire.Pong("5").Raw, f.latest().last().Raw)
		s.say(listChanged)
		require.Empty(t, eventsOf(s.post(call(1))))
		first, second := s.listen(), s.listen()
		s.say(listChanged)
		require.Equal(t, []string{listChanged, listChanged}, eventsOf(first))
		require.Equal(t, []string{listChanged}, eventsOf(second))
	})
}

func TestOpeningQuestionOfOneClientGoesAheadOfItsListing(t *testing.T) {
	withScript(t, legacyScript, func(t *testing.T, f *scripted) {
		s := f.open(mcptest.InitializeRequest(mcptest.Legacy))
		s.say(question)
		require.Empty(t, eventsOf(s.post(`{"jsonrpc":"2.0","id":3,"method":"ping"}`)))
		events := eventsOf(s.post(listTools))
		require.Len(t, events, 2)
		require.Equal(t, question, events[0])
	})
}

func TestAbandonedCallKeepsItsTurnUntilItIsAnswered(t *testing.T) {
	withSharedSession(t, func(t *testing.T, f *scripted, s testSession) {
		hangUp := f.hangable(call(1), s.id)
		hangUp()
		second := s.post(call(2))
		s.say(logLine, confirm)
		requireDeclined(t, f)
		s.say(answer(1), confirm)
		require.Equal(t, []string{confirm}, eventsOf(second))
	})
}

func TestLateQuestionOfACancelledCallIsDeclinedAndTheServerIsReplaced(t *testing.T) {
	withSharedSession(t, func(t *testing.T, f *scripted, s testSession) {
		s.post(call(1))
		s.post(cancellation(1))
		pass(5 * time.Minute)
		second := s.post(call(2))
		s.say(confirm)
		requireDeclined(t, f)
		s.say(answer(2))
		require.Equal(t, []string{answer(2)}, eventsOf(second))

		third := s.post(call(3))
		require.Equal(t, http.StatusNotFound, third.Code, "the call goes to a new process, where it can be asked")
		requireDeclined(t, f)
	})
}

func TestCallThatIsCancelledWhileItWaitsIsNeverSent(t *testing.T) {
	withSharedSession(t, func(t *testing.T, f *scripted, s testSession) {
		s.post(call(1))
		s.post(call(2))
		s.post(cancellation(2))
		s.say(answer(1))
		third := s.post(call(3))
		s.say(confirm)
		require.Equal(t, "initialize tools/call notifications/cancelled tools/call", f.latest().methods())
		require.Equal(t, []string{confirm}, eventsOf(third))
	})
}

func TestMessagesThatNameATaskOrAQuestionFindTheirClient(t *testing.T) {
	const (
		ofTask    = `{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"t"}}}}`
		withdrawn = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"q"}}`
	)
	withSharedSession(t, func(t *testing.T, f *scripted, s testSession) {
		other := s.post(call(1))
		s.say(ofTask)
		requireDeclined(t, f)
		owner := s.post(`{"jsonrpc":"2.0","id":2,"method":"tasks/result","params":{"taskId":"t"}}`)
		s.say(ofTask, withdrawn)
		require.Equal(t, []string{ofTask, withdrawn}, eventsOf(owner))
		require.Empty(t, eventsOf(other))
	})
}
