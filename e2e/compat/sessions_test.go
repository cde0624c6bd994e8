//go:build compat

package compat

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

// newLegacyUpstream returns an upstream that keeps sessions, and has logging and a resource to subscribe to.
func newLegacyUpstream(t *testing.T) *mcptest.Server {
	t.Helper()
	upstream := mcptest.NewServer(t)
	upstream.SpeakOnly(mcptest.Legacy)
	upstream.On("initialize", func(x *mcptest.Exchange) {
		x.OpenSession()
		x.Result(`{"protocolVersion":"` + mcptest.Legacy + `","serverInfo":{"name":"scripted","version":"1"},` +
			`"capabilities":{"tools":{},"logging":{},"resources":{"subscribe":true}}}`)
	})
	upstream.On("resources/list", mcptest.Result(`{"resources":[{"uri":"file:///notes","name":"notes"}]}`))
	upstream.On("resources/templates/list", mcptest.Result(`{"resourceTemplates":[]}`))
	return upstream
}

// upstreamSession calls a tool, and returns the upstream session that the call arrived on.
func upstreamSession(t *testing.T, upstream *mcptest.Server, client *mcptest.Client, r route) string {
	t.Helper()
	client.Call(r.prefix + "write").Result()
	calls := upstream.Requests("write")
	session := calls[len(calls)-1].Session
	require.NotEmpty(t, session)
	return session
}

// paramsOn returns one parameter of each request of a method that the upstream got on a session.
func paramsOn(upstream *mcptest.Server, session, method, param string) (values []string) {
	for _, request := range upstream.Requests(method) {
		if request.Session == session {
			values = append(values, request.Get("params."+param).Str)
		}
	}
	return slices.Compact(values)
}

func TestLegacySessionIsShared(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, writerBuild, readerBuild build, r route) {
		upstream := newLegacyUpstream(t)
		writer, reader := serveBoth(t, writerBuild, readerBuild, docsConfig(upstream))
		writer.tick()
		atWriter := writer.mcp(r.path).Open(mcptest.Legacy)
		atReader := atWriter.At(reader.url + r.path)
		atWriter.Request("logging/setLevel", `{"level":"warning"}`).Result()
		atWriter.Request("resources/subscribe", `{"uri":"file:///notes"}`).Result()

		first := upstreamSession(t, upstream, atWriter, r)
		require.Equal(t, first, upstreamSession(t, upstream, atReader, r), "the reader has to reuse the writer's upstream session")
		listed := reader.ok("GET /admin/sessions?caller=ci").Get("sessions")
		require.Equal(t, `[["`+atWriter.Session+`","raw"]]`, listed.Get("#.[id,client_name]").Raw, "the reader has to list the session")

		handshakes := upstream.Requests("initialize")
		upstream.ForgetSessions(http.StatusNotFound)
		healed := upstreamSession(t, upstream, atReader, r)
		require.Equal(t, []string{"warning"}, paramsOn(upstream, healed, "logging/setLevel", "level"), "the heal has to restore the log level")
		require.Equal(t, []string{"file:///notes"}, paramsOn(upstream, healed, "resources/subscribe", "uri"), "the heal has to restore the subscription")
		require.Equal(t, healed, upstreamSession(t, upstream, atWriter, r), "the writer has to use the session that the reader healed")
		newHandshakes := upstream.Requests("initialize")[len(handshakes):]
		require.Len(t, newHandshakes, 1)
		require.JSONEq(t, handshakes[len(handshakes)-1].Get("params").Raw, newHandshakes[0].Get("params").Raw, "the heal has to repeat the handshake")

		require.Equal(t, http.StatusNoContent, atReader.Do(http.MethodDelete, "").Status)
		testkit.Until(t, "the upstream session has ended", func() bool { return upstream.Sessions() == 0 })
		writer.until("knows that the session has ended", func() bool { return atWriter.Request("ping", `{}`).Status == http.StatusNotFound })
	})
}

func TestUpstreamSessionOfModernClientsIsShared(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, writerBuild, readerBuild build, r route) {
		upstream := newLegacyUpstream(t)
		writer, reader := serveBoth(t, writerBuild, readerBuild, docsConfig(upstream))
		writer.tick()

		// An upstream session is kept for each caller and each set of client capabilities.
		for _, authorization := range []string{"Bearer key-of-ci", ""} {
			for _, capabilities := range []string{`{}`, `{"elicitation":{},"roots":{}}`} {
				params := `{"name":"` + r.prefix + `write","_meta":{"io.modelcontextprotocol/clientCapabilities":` + capabilities + `}}`
				writer.mcp(r.path).With("Authorization", authorization).Request("tools/call", params).Result()
				reader.mcp(r.path).With("Authorization", authorization).Request("tools/call", params).Result()
			}
		}
		require.Equal(t, 8, upstream.Count("write"))
		for calls := range slices.Chunk(upstream.Requests("write"), 2) {
			require.NotEmpty(t, calls[0].Session)
			require.Equal(t, calls[0].Session, calls[1].Session, "the reader has to reuse the writer's upstream session")
		}
	})
}

func TestInterruptedCallIsResumed(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, writerBuild, readerBuild build, r route) {
		upstream := newLegacyUpstream(t)
		answer := make(chan string, 1)
		upstream.On("slow", func(x *mcptest.Exchange) {
			answer <- x.ResultMessage(`{"late":true}`)
			x.Event("event.1", mcptest.Progress)
			x.Drop()
		})
		upstream.On(mcptest.Get, func(x *mcptest.Exchange) {
			if x.Header.Get("Last-Event-Id") == "event.1" {
				x.Event("event.2", <-answer)
			} else {
				x.Succeed()
			}
		})
		writer, reader := serveBoth(t, writerBuild, readerBuild, docsConfig(upstream))
		client := writer.mcp(r.path).Open(mcptest.Legacy)

		interrupted := client.Call(r.prefix + "slow")
		interrupted.Unanswered()
		require.NotEmpty(t, interrupted.Events)
		eventID := interrupted.Events[len(interrupted.Events)-1].ID
		resumed := testkit.Receive(t, testkit.Go(func() *mcptest.Reply {
			return client.At(reader.url+r.path).With("Last-Event-Id", eventID).Do(http.MethodGet, "")
		}))
		require.True(t, resumed.Get("result.late").Bool(), "the reader did not resume at the event id %q: %d %s", eventID, resumed.Status, resumed.Body)
		require.Equal(t, 1, upstream.Count("slow"))
	})
}
