//go:build compat

package compat

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
)

func TestJSONFieldsAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release, current build) {
		api := readOpenAPI(t, release)
		released := liveFields(t, release, api)
		requireFound(t, released, 500,
			"GET /health .upstreams[].outage.class (string)",
			"GET /health .upstreams[].retry_at (string)",
			"GET /admin/backup .upstreams[].sealed_token (string)",
			"GET /admin/upstreams/{name} .pending[].approved (object)",
			"rate_limited error .error.data.retry_after_ms (number)",
			"upstream_servers .result.structuredContent.upstreams[].health.level (string)",
			"status --json .totals.healthy (number)",
			"webhook .text (string)",
		)
		assertKept(t, "JSON fields", released, liveFields(t, current, api))
	})
}

// fieldRecorder collects the path and type of every field in what one gateway answers.
type fieldRecorder struct {
	*gateway
	fields names
}

// liveFields takes a build through the scenario on a Redis of its own, and returns the fields of its answers.
func liveFields(t *testing.T, b build, api openAPI) names {
	t.Helper()
	s, webhook := newScenario(t), mcptest.NewServer(t)
	r := fieldRecorder{b.serve(t, redistest.Real(t), s.config+"notify_url: "+webhook.URL), names{}}
	s.writeAll(r.gateway)
	r.recordChanges(s)
	r.recordCommands()
	r.recordMCP(s)
	r.recordReads(api)
	r.until("posts to the webhook", func() bool {
		r.tick()
		return len(webhook.All()) > 0
	})
	for _, post := range webhook.All() {
		r.record("webhook", post.Body)
	}
	return r.fields
}

func (r fieldRecorder) record(source, document string) {
	r.t.Helper()
	require.True(r.t, gjson.Valid(document), "%s of the %s build is not JSON: %s", source, r.build.name, document)
	addPaths(r.fields, source+" ", gjson.Parse(document))
}

// addPaths adds the path and type of value, and of everything in it. All items of an array have the same path.
func addPaths(fields names, path string, value gjson.Result) {
	switch {
	case value.IsObject():
		fields.add(path + " (object)")
		for key, member := range value.Map() {
			addPaths(fields, path+"."+key, member)
		}
	case value.IsArray():
		fields.add(path + " (array)")
		for _, item := range value.Array() {
			addPaths(fields, path+"[]", item)
		}
	case value.IsBool():
		fields.add(path + " (boolean)")
	case value.Type == gjson.Number:
		fields.add(path + " (number)")
	case value.Type == gjson.String:
		fields.add(path + " (string)")
	}
}

// recordChanges records the admin API's answers to changes, and to changes that it refuses.
func (r fieldRecorder) recordChanges(s *scenario) {
	for _, change := range []struct{ request, body string }{
		{"POST /admin/upstreams", fmt.Sprintf(`{"name":"new","url":%q}`, s.added.URL)},
		{"PUT /admin/upstreams/new", `{"list_timeout":"1m"}`},
		{"PUT /admin/upstreams/new", `{"no_such_key":1}`},
		{"POST /admin/upstreams/new/enable", ""},
		{"POST /admin/upstreams/new/refresh-tools", ""},
		{"POST /admin/upstreams/protected/login", ""},
		{"PUT /admin/upstreams/protected/token", s.issuer.Response(s.protected.URL, false)},
		{"POST /admin/backup?overwrite=false", r.ok("GET /admin/backup").Body},
		{"POST /admin/reseal", ""},
	} {
		r.record(change.request, r.do(change.request, change.body).Body)
	}
}

func (r fieldRecorder) recordCommands() {
	r.record("status --json", r.command("status", "--json"))
	r.record("status NAME --json", r.command("status", "docs", "--json"))
	r.record("tools --json", r.command("tools", "docs", "--json"))
	r.record("call --json", r.command("call", "docs", "write", "--json"))
	r.record("export", r.command("export"))
}

// recordMCP records what the gateway answers by itself on /mcp. It leaves the upstream "enabled" paused.
func (r fieldRecorder) recordMCP(s *scenario) {
	client := r.mcp("/mcp")
	r.record("initialize", client.Post(mcptest.InitializeRequest(mcptest.Legacy)).Body)
	r.record("server/discover", client.Request("server/discover", `{}`).Body)
	r.record("tools/list", client.Request("tools/list", `{}`).Body)
	r.record("upstream_servers", client.Call("upstream_servers").Body)

	s.plain.On("broken", (*mcptest.Exchange).Drop)
	s.plain.On("limited", mcptest.Status(http.StatusTooManyRequests, "Retry-After", "300"))
	for _, tool := range []string{"docs__broken", "enabled__limited", "disabled__write", "quarantined__write", "down__write", "pinned__write"} {
		reply := client.Call(tool)
		r.record(reply.Reason()+" error", reply.Body)
	}
	r.until("shows the pause", func() bool { return !r.health("enabled").Get("callable").Bool() })
}

// recordReads records every GET of the release's OpenAPI document, and the OAuth metadata.
func (r fieldRecorder) recordReads(api openAPI) {
	r.mcp("/mcp/docs").Open(mcptest.Legacy) // the second session, so that a page of one has a next
	flowID := r.ok("POST /admin/upstreams/protected/login").Get("flow_id").Str
	for _, op := range api.operations() {
		if op.method != http.MethodGet {
			continue
		}
		for _, upstream := range []string{"docs", "down", "pinned", "added", "protected"} {
			path := strings.NewReplacer("{name}", upstream, "{flow_id}", flowID).Replace(op.path)
			r.record("GET "+op.path, r.do("GET "+path).Body)
		}
	}
	for _, request := range []string{
		"GET /admin/events?limit=1", "GET /admin/sessions?limit=1", "GET /.well-known/oauth-client", "GET /.well-known/oauth-protected-resource/mcp",
	} {
		r.record(request, r.ok(request).Body)
	}
}
