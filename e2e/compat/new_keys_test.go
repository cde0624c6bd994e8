//go:build compat

package compat

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
)

// During a deploy, a release that lacks one of these keys must not serve an upstream that the current build has added with it.
func TestReleaseRefusesAddedUpstreamWithNewKey(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release, current build) {
		for key, value := range map[string]string{
			"include_tools": `[]`, "exclude_tools": `["write"]`, "session_mode": `"shared"`, "hold_timeout": `"1s"`, "not_run_statuses": `[502]`,
			"resolve_replicas": `true`, "balance": `"failover"`, "on_session_reset": `"error"`, "keep_result": `"1m"`,
			"max_concurrency": `4`, "queue_timeout": `"1s"`, "credentials": `"per_caller"`, "identity": `"jwt"`,
			"tool_settings": `{"write":{"read_only":false}}`,
		} {
			t.Run(key, func(t *testing.T) {
				t.Parallel()
				redis, upstream, config := redistest.Real(t), mcptest.NewServer(t), callers+"mcpServers: {}"
				keys := fmt.Sprintf(`"url":%q,"startup_mode":"active",%q:%s`, upstream.URL, key, value)
				if _, known := release.run(t, nil, "check", `{"mcpServers":{"later":{`+keys+`}}}`); known {
					return
				}
				writer := current.serve(t, redis, config)
				writer.ok("POST /admin/upstreams", `{"name":"later",`+keys+`}`)
				reader := release.serve(t, redis, config)
				reader.mcp("/mcp/later").Call("write").Failed("misconfigured", "no")
				require.Contains(t, reader.health("later").Get("health.detail").Str, key)
				require.Zero(t, upstream.Count("write"))

				backup := writer.ok("GET /admin/backup").Body
				writer.ok("DELETE /admin/upstreams/later")
				writer.ok("POST /admin/backup", backup)
				require.JSONEq(t, value, writer.ok("GET /admin/upstreams/later").Get("config."+key).Raw)
			})
		}
	})
}
