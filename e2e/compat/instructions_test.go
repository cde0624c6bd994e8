//go:build compat

package compat

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
)

func TestApprovalsOfAnUpstreamWithInstructionsAreShared(t *testing.T) {
	withScenario(t, func(t *testing.T, s *scenario, writer, reader *gateway) {
		s.pinned.On("initialize", mcptest.Result(`{"protocolVersion":"`+mcptest.Legacy+`","capabilities":{"tools":{}},"instructions":"Read first."}`))
		writer.ok("POST /admin/upstreams/pinned/restart")
		s.writeApproval(writer)
		// A release that does not pin instructions has never shown them to the operator, so they await approval in one that does.
		pins := func(g *gateway) bool { return g.ok("GET /admin/upstreams/pinned").Get("instructions").Exists() }
		if pins(reader) && !pins(writer) {
			s.checkApprovalWithPending(reader, `[["write","write"],["(instructions)"]]`)
		} else {
			s.checkApproval(reader)
		}
		require.NotEmpty(t, reader.ok("POST /admin/backup", reader.ok("GET /admin/backup").Body).Get("kept").Array())
	})
}
