package bridge

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func request(id int, method string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q}`, id, method)
}

// The gateway sends these requests for itself, in a client's session. It declines any question that arrives on their responses.
var gatewayMethods = []string{"tools/list", "logging/setLevel", "resources/subscribe"}

func TestQuestionGoesToTheCallOrTheStreamAndNotToALaterRequestOfTheGateway(t *testing.T) {
	for _, method := range gatewayMethods {
		withServer(t, func(t *testing.T, f *fixture) {
			s := f.openSession()
			stream, working, own := s.listen(), s.post(call(2)), s.post(request(3, method))
			s.say(question, logLine, answer(2), question, answer(3))
			require.Equal(t, []string{question, logLine, answer(2)}, eventsOf(working), method)
			require.Equal(t, []string{question}, eventsOf(stream), method)
			require.Equal(t, []string{answer(3)}, eventsOf(own), method)
		})
	}
}

func TestWithoutAStreamAnOpeningQuestionWaitsForAListingOrACall(t *testing.T) {
	for _, next := range []string{"tools/list", "tools/call"} {
		withServer(t, func(t *testing.T, f *fixture) {
			s := f.openSession()
			level := s.post(request(2, "logging/setLevel"))
			s.say(question, answer(2))
			subscription := s.post(request(3, "resources/subscribe"))
			s.say(answer(3))
			taker := s.post(request(4, next))
			s.say(answer(4))
			require.Equal(t, []string{answer(2)}, eventsOf(level))
			require.Equal(t, []string{answer(3)}, eventsOf(subscription))
			require.Equal(t, []string{question, answer(4)}, eventsOf(taker))
		})
	}
}

func TestAnswerWithItsIDAsAStringReachesItsCall(t *testing.T) {
	withServer(t, func(t *testing.T, f *fixture) {
		const retyped = `{"jsonrpc":"2.0","id":"2","result":{}}`
		s := f.openSession()
		working := s.post(call(2))
		s.say(retyped)
		require.Equal(t, []string{retyped}, eventsOf(working))
	})
}
