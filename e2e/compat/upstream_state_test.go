//go:build compat

package compat

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
)

func TestCircuitIsShared(t *testing.T) {
	inBothDirections(t, func(t *testing.T, writerBuild, readerBuild build) {
		upstream := mcptest.NewServer(t)
		upstream.On("broken", (*mcptest.Exchange).Drop)
		writer, reader := serveBoth(t, writerBuild, readerBuild, docsConfig(upstream, "failure_threshold: 1"))

		// Only the writer's calls fail, so the reader cannot open a circuit by itself. The
		// failure is repeated because a circuit stays open for only a second at first.
		reader.until("refuses calls because of the circuit that the other build opened", func() bool {
			restore := upstream.Override((*mcptest.Exchange).Drop, "server/discover", "initialize", "ping") // or only the tool would back off
			writer.mcp("/mcp/docs").Call("broken")
			restore()
			return reader.mcp("/mcp/docs").Call("write").Reason() == "circuit_open"
		})
		reader.until("closes the circuit with a trial call", func() bool { return reader.mcp("/mcp/docs").Call("write").Get("result").Exists() })
		writer.until("sees the circuit closed", func() bool { return writer.health("docs").Get("circuit").Str == "closed" })
	})
}

func TestChecksAndEventsAreShared(t *testing.T) {
	inBothDirections(t, func(t *testing.T, writerBuild, readerBuild build) {
		upstream := newLegacyUpstream(t)
		writer, reader := serveBoth(t, writerBuild, readerBuild, docsConfig(upstream, "health_check_interval: 1h"))
		writer.tick()
		requests := len(upstream.All())

		reader.until("knows the result of the check", func() bool { return reader.health("docs").Get("connection").Str == "ready" })
		reader.until("lists the stored catalogue", func() bool {
			return reader.mcp("/mcp").Request("tools/list", `{}`).Get(`result.tools.#(name=="docs__write")`).Exists()
		})
		reader.tick()
		require.Len(t, upstream.All(), requests, "the reader has to know that no check is due")

		const events = "events.#.[id,time,upstream,type,from,to,message]"
		written := writer.ok("GET /admin/events").Get(events)
		require.NotEmpty(t, written.Array())
		require.JSONEq(t, written.Raw, reader.ok("GET /admin/events").Get(events).Raw)
	})
}

func TestRateLimitIsShared(t *testing.T) {
	inBothDirections(t, func(t *testing.T, writerBuild, readerBuild build) {
		config := "callers: {ci: {key: key-of-ci, rate_limit: 1/d}}\nmcpServers: {docs: {url: '" + mcptest.NewServer(t).URL + "'}}"
		writer, reader := serveBoth(t, writerBuild, readerBuild, config)
		writer.mcp("/mcp/docs").Call("write").Result()
		require.Equal(t, http.StatusTooManyRequests, reader.mcp("/mcp/docs").Call("write").Status)
	})
}
