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
		s.checkApproval(reader)
		require.NotEmpty(t, reader.ok("PUT /admin/backup", reader.ok("GET /admin/backup").Body).Get("kept").Array())
	})
}
