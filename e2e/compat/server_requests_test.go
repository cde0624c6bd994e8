//go:build compat

package compat

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

// In each of these tests the tool "ask" sends the client an elicitation request, and returns the
// client's answer as its result. The writer relays the request, and the client answers at the reader.

const userAnswer = `{"action":"accept","content":{"colour":"green"}}`

func TestLegacyClientAnswersLegacyUpstream(t *testing.T) {
	testElicitation(t, legacyAskingUpstream, answerAsLegacyClient)
}

func TestLegacyClientAnswersModernUpstream(t *testing.T) {
	testElicitation(t, modernAskingUpstream, answerAsLegacyClient)
}

func TestModernClientAnswersLegacyUpstream(t *testing.T) {
	testElicitation(t, legacyAskingUpstream, answerAsModernClient)
}

func TestModernClientAnswersModernUpstream(t *testing.T) {
	testElicitation(t, modernAskingUpstream, answerAsModernClient)
}

// answeringClient calls "ask" at the writer, answers at the reader, and returns the call's final reply.
type answeringClient func(t *testing.T, writer, reader *gateway, r route) *mcptest.Reply

func testElicitation(t *testing.T, newUpstream func(*testing.T) *mcptest.Server, callAndAnswer answeringClient) {
	t.Helper()
	onBothRoutes(t, func(t *testing.T, writerBuild, readerBuild build, r route) {
		writer, reader := serveBoth(t, writerBuild, readerBuild, docsConfig(newUpstream(t)))
		writer.tick()
		require.JSONEq(t, userAnswer, callAndAnswer(t, writer, reader, r).Result().Get("answer").Raw)
	})
}

func legacyAskingUpstream(t *testing.T) *mcptest.Server {
	t.Helper()
	upstream := newLegacyUpstream(t)
	answers := make(chan string, 1)
	upstream.On(mcptest.Answer, func(x *mcptest.Exchange) {
		if x.Get("id").Raw == "7" {
			answers <- x.Get("result").Raw
		}
		x.Succeed()
	})
	upstream.On("ask", func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","id":7,"method":"elicitation/create","params":{"message":"Which colour?"}}`)
		select {
		case answer := <-answers:
			x.Result(`{"content":[],"answer":` + answer + `}`)
		case <-x.R.Context().Done():
		}
	})
	return upstream
}

func modernAskingUpstream(t *testing.T) *mcptest.Server {
	t.Helper()
	upstream := mcptest.NewServer(t)
	upstream.SpeakOnly(mcptest.Modern)
	upstream.On("ask", func(x *mcptest.Exchange) {
		if x.Get("params.requestState").Str == "asked" {
			x.Result(`{"resultType":"complete","content":[],"answer":` + x.Get("params.inputResponses.colour").Raw + `}`)
			return
		}
		x.Result(`{"resultType":"input_required","requestState":"asked",` +
			`"inputRequests":{"colour":{"method":"elicitation/create","params":{"message":"Which colour?"}}}}`)
	})
	return upstream
}

func answerAsLegacyClient(t *testing.T, writer, reader *gateway, r route) *mcptest.Reply {
	t.Helper()
	client := writer.mcp(r.path).Open(mcptest.Legacy)
	call := client.StartCall(r.prefix + "ask")
	request := call.Next()
	require.Equal(t, "elicitation/create", request.Get("method").Str, request.Data)

	posted := client.At(reader.url + r.path).Post(`{"jsonrpc":"2.0","id":` + request.Get("id").Raw + `,"result":` + userAnswer + `}`)
	require.Equal(t, http.StatusAccepted, posted.Status, "the reader refused the answer to request %s: %s", request.Get("id").Raw, posted.Body)
	return testkit.Receive(t, testkit.Go(call.Finish))
}

func answerAsModernClient(t *testing.T, writer, reader *gateway, r route) *mcptest.Reply {
	t.Helper()
	call := `"name":"` + r.prefix + `ask","_meta":{"io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}`
	asked := writer.mcp(r.path).Request("tools/call", "{"+call+"}").Result()
	require.Equal(t, "input_required", asked.Get("resultType").Str, asked.Raw)

	return reader.mcp(r.path).Request("tools/call", fmt.Sprintf(`{%s,"requestState":%s,"inputResponses":{%s:%s}}`,
		call, asked.Get("requestState").Raw, asked.Get("inputRequests.@keys.0").Raw, userAnswer))
}
