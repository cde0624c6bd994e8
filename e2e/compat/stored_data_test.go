//go:build compat

package compat

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/redistest"
)

// withScenario runs a test in both directions, with two gateways on one Redis.
func withScenario(t *testing.T, test func(t *testing.T, s *scenario, writer, reader *gateway)) {
	t.Helper()
	inBothDirections(t, func(t *testing.T, writerBuild, readerBuild build) {
		s := newScenario(t)
		writer, reader := serveBoth(t, writerBuild, readerBuild, s.config)
		test(t, s, writer, reader)
	})
}

func TestAdminStatesAreShared(t *testing.T) {
	withScenario(t, func(_ *testing.T, s *scenario, writer, reader *gateway) {
		s.writeAdminStates(writer)
		s.checkAdminStates(reader)
	})
}

func TestApprovalsAreShared(t *testing.T) {
	withScenario(t, func(_ *testing.T, s *scenario, writer, reader *gateway) {
		s.writeApproval(writer)
		s.checkApproval(reader)

		digest := writer.ok("GET /admin/upstreams/pinned").Get("digest").Raw
		reader.ok("POST /admin/upstreams/pinned/approve", `{"digest":`+digest+`}`)
		writer.until("serves the newly approved tool", func() bool { return writer.mcp("/mcp/pinned").Call("write").Get("result").Exists() })
	})
}

func TestAddedUpstreamsAreShared(t *testing.T) {
	withScenario(t, func(_ *testing.T, s *scenario, writer, reader *gateway) {
		s.writeAddedUpstream(writer)
		s.checkAddedUpstream(reader)

		reader.ok("DELETE /admin/upstreams/added")
		writer.until("drops the removed upstream", func() bool { return writer.mcp("/mcp/added").Call("write").Status == http.StatusNotFound })
	})
}

func TestTokensAreShared(t *testing.T) {
	withScenario(t, func(t *testing.T, s *scenario, writer, reader *gateway) {
		s.writeTokens(writer)
		s.checkTokens(reader)

		writer.mcp("/mcp/protected").Call("write").Result()
		require.Equal(t, 1, s.issuer.Count("refresh_token"), "the writer has to use the token that the reader refreshed")
	})
}

func TestLoginInProgressIsShared(t *testing.T) {
	withScenario(t, func(t *testing.T, s *scenario, writer, reader *gateway) {
		login := writer.ok("POST /admin/upstreams/protected/login")
		s.finishLogin(reader, login)
		require.Equal(t, "done", writer.ok("GET /admin/logins/"+login.Get("flow_id").Str).Get("status").Str)
	})
}

func TestBackupIsRestored(t *testing.T) {
	inBothDirections(t, func(t *testing.T, writerBuild, readerBuild build) {
		s, redis := newScenario(t), redistest.Real(t)
		file := filepath.Join(t.TempDir(), "backup.json")
		writer := writerBuild.serve(t, redis, s.config)
		s.writeAll(writer)
		writer.command("export", file)

		// The reader starts afterwards, so that it can know nothing but what the backup holds.
		writer.process.Kill()
		require.NoError(t, redis.Client.FlushAll(t.Context()).Err())
		reader := readerBuild.serve(t, redis, s.config)
		reader.command("restore", file)
		reader.tick() // a backup has no catalogues, and a pinned tool cannot be called until it has been listed
		s.checkAll(reader)
	})
}
