package acceptance

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
)

// wikiClient returns a client of the upstream "wiki" at the first instance.
func (f *fleet) wikiClient() *mcptest.Client { return f.client.At(f.a.base + "/mcp/wiki") }

func (f *fleet) addWiki(more string) *mcptest.Reply {
	return f.operator().Do("POST /admin/upstreams", fmt.Sprintf(`{"name":"wiki","url":%q%s}`, f.upstream.URL, more))
}

func TestAddedUpstreamLifecycle(t *testing.T) {
	key := secret.NewKey()
	f := prepareFleet(t, redistest.Start).useKeys(key).start()
	added := f.addWiki(`,"headers":{"Authorization":"Bearer hunter2"}`)
	require.Equal(t, http.StatusCreated, added.Status)
	require.JSONEq(t, `["quarantined","api","[redacted]"]`, added.Get("[state,source,config.headers.Authorization]").Raw)
	require.NotContains(t, fmt.Sprint(f.redis.Client.HGetAll(t.Context(), "bw:{bw}:definitions").Val()), "hunter2")
	f.wikiClient().Call("write").Failed("quarantined", "no")
	f.addWiki("").Refused(http.StatusConflict, "already")

	f.operator().OK("POST /admin/upstreams/wiki/approve")
	f.advance(propagationTime)
	session := f.wikiClient().Open(mcptest.Legacy)
	require.Equal(t, 2, f.tick(0))

	// A config that was read from the API can be sent back with changes, and keeps its redacted secret.
	f.operator().OK("PUT /admin/upstreams/wiki", `{"headers":{"Authorization":"[redacted]","X-Team":"a"},"call_timeout":"1m"}`)
	changed := f.operator().OK("PUT /admin/upstreams/wiki", `{"call_timeout":null,"heal_sessions":true}`)
	require.JSONEq(t, `["headers","heal_sessions","url"]`, changed.Get("config.@keys").Raw)
	f.advance(propagationTime)
	session.Call("write").Result()
	sent := f.upstream.Requests("write")[0].Header
	require.Equal(t, []string{"Bearer hunter2", "a"}, []string{sent.Get("Authorization"), sent.Get("X-Team")})

	f.useKeys(secret.NewKey(), key)
	f.client.At(f.newInstance().base + "/mcp/wiki").Call("write").Result()
	f.useKeys(secret.NewKey())
	require.Contains(t, f.client.At(f.newInstance().base+"/mcp/wiki").Call("write").Body, "add the key that it was stored with")

	f.operator().OK("DELETE /admin/upstreams/wiki")
	f.advance(propagationTime)
	session.Call("write").Refused(http.StatusNotFound, "no upstream")
	require.Equal(t, "quarantined", f.addWiki("").Get("state").Str)
	require.JSONEq(t, `["added","removed","changed","changed","connection","admin_state","connection","added"]`,
		f.operator().OK("GET /admin/events?upstream=wiki").Get("events.#.type").Raw)
}

func TestBadRequestNamesItsFieldAndChangesNothing(t *testing.T) {
	f := newFleet(t)
	f.addWiki("")
	snapshot := func() string {
		return f.operator().OK("GET /admin/upstreams").Body + f.operator().OK("GET /admin/events").Body
	}
	before := snapshot()
	const add, change, fine = "POST /admin/upstreams", "PUT /admin/upstreams/wiki", `"name":"new","url":"http://127.0.0.1:1"`
	for _, c := range []struct{ request, body, field, words string }{
		{add, `{"name":`, "body", "valid JSON object"},
		{add, `[]`, "body", "valid JSON object"},
		{add, `{"url":"http://127.0.0.1:1"}`, "name", "required"},
		{add, `{"name":"a/b","url":"http://127.0.0.1:1"}`, "name", "cannot name an upstream"},
		{add, `{"name":"new"}`, "url", "missing"},
		{add, `{"name":"new","url":"ftp://a"}`, "url", "must begin with http"},
		{add, `{` + fine + `,"url":"http://127.0.0.1:2"}`, "url", "twice"},
		{add, `{` + fine + `,"call_timout":"1s"}`, "call_timout", `did you mean "call_timeout"`},
		{add, `{` + fine + `,"failure_threshold":-1}`, "failure_threshold", "whole number"},
		{add, `{` + fine + `,"headers":["a"]}`, "headers", "must be a block"},
		{add, `{` + fine + `,"headers":{"A":"${HOME}"}}`, "headers", "only in the config file"},
		{add, `{` + fine + `,"ca":"ca.pem"}`, "ca", "only in the config file"},
		{add, `{` + fine + `,"ca":"-----BEGIN"}`, "ca", "no PEM certificate"},
		{add, `{` + fine + `,"aws_sigv4":{"service":"lambda"}}`, "aws_sigv4", "only in the config file"},
		{add, `{` + fine + `,"command":"sh"}`, "command", "command"},
		{add, `{` + fine + `,"headers":{"A":"b"}}`, "headers", "breakwater keygen"},
		{add, `{"name":"new","url":"http://127.0.0.1:1/?key=b"}`, "url", "breakwater keygen"},
		{change, `{"url":null}`, "url", "missing"},
		{change, `{"name":"other"}`, "name", "cannot be changed"},
		{change, `{"startup_mode":"active"}`, "startup_mode", "use an action"},
		{change, `{"session_ttl":"1h","max_backoff":5}`, "max_backoff", "needs a unit"},
		{change, `{"headers":{"A":"[redacted]"}}`, "headers", "give the real value"},
		{"GET /admin/events?limit=0", "", "limit", "from 1 to 1000"},
		{"GET /admin/events?server=a", "", "server", "no such parameter"},
		{"GET /admin/events?type=x", "", "type", "admin_state"},
		{"GET /admin/events?class=slow", "", "class", "timeout"},
		{"GET /admin/events?since=yesterday", "", "since", "a time such as"},
		{"GET /admin/events?cursor=%2B", "", "cursor", "earlier page"},
		{"GET /admin/sessions?cursor=1", "", "cursor", "earlier page"},
	} {
		reply := f.operator().Do(c.request, c.body)
		reply.Refused(http.StatusBadRequest, c.words)
		require.Equal(t, c.field, reply.Get("error.field").Str, c.body)
	}
	f.operator().Do("POST /admin/upstreams/nope/enable").Refused(http.StatusNotFound, "no upstream")
	f.operator().Do("POST /admin/upstreams/wiki/explode").Refused(http.StatusNotFound, "the actions are enable")
	f.operator().Do("GET /admin/upstreams/wiki/enable").Refused(http.StatusMethodNotAllowed, "POST")
	f.operator().Do("GET /admin/other").Refused(http.StatusNotFound, "no such route")
	require.Equal(t, before, snapshot())
}

func TestSecretsDoNotFollowAnUpstreamToAnotherServer(t *testing.T) {
	f := prepareFleet(t, redistest.Start).useKeys(secret.NewKey())
	f.writeConfig("defaults: {headers: {X-Shared: hunter2}, failure_threshold: 1}\nmcpServers:")
	f.start().addWiki(`,"startup_mode":"active","pin_tools":false,"headers":{"X-Own":"hunter2"}`)
	f.upstream.On("broken", drop)
	f.wikiClient().Call("broken")
	require.Empty(t, f.upstream.Requests("broken")[0].Header.Get("X-Shared"))
	f.wikiClient().Call("broken").Failed("circuit_open", "no") // the other defaults apply

	moved := fmt.Sprintf(`{"url":%q`, mcptest.NewServer(t).URL)
	f.operator().Do("PUT /admin/upstreams/wiki", moved+`}`).Refused(http.StatusBadRequest, "give headers again")
	f.operator().Do("PUT /admin/upstreams/wiki", moved+`,"headers":{"X-Own":"[redacted]"}}`).Refused(http.StatusBadRequest, "give headers again")
	require.Equal(t, "closed", f.operator().OK("PUT /admin/upstreams/wiki", moved+`,"headers":null}`).Get("circuit").Str)
}

func TestConfigFileWinsANameConflict(t *testing.T) {
	f := newFleet(t)
	f.operator().Do("POST /admin/upstreams", `{"name":"docs","url":"http://127.0.0.1:1"}`).Refused(http.StatusConflict, "already")
	f.operator().Do("PUT /admin/upstreams/docs", `{}`).Refused(http.StatusConflict, "config file")
	f.operator().Do("DELETE /admin/upstreams/docs").Refused(http.StatusConflict, "config file")

	f.addWiki("")
	fromFile := mcptest.NewServer(t)
	f.writeConfig("mcpServers: {wiki: {url: " + fromFile.URL + "}}")
	f.reload()
	f.operator().OK("DELETE /admin/upstreams/wiki")
	require.JSONEq(t, `["file","quarantined"]`, f.operator().OK("GET /admin/upstreams/wiki").Get("[source,state]").Raw)
	f.operator().OK("POST /admin/upstreams/wiki/approve")
	f.advance(propagationTime)
	f.wikiClient().Call("write").Result()
	require.Equal(t, 1, fromFile.Count("write"))
}

func TestUpstreamAddedAgainAtAnOldURLHasNoOldState(t *testing.T) {
	f := newFleet(t)
	f.upstream.On(mcptest.Everything, mcptest.Status(http.StatusUnauthorized))
	f.addWiki(`,"startup_mode":"active"`)
	f.tick(0)
	f.operator().OK("PUT /admin/upstreams/wiki", `{"url":"`+f.upstream.URL+`/other"}`)
	f.operator().OK("DELETE /admin/upstreams/wiki")
	require.Equal(t, `["disconnected"]`, f.addWiki("").Get("[connection,last_error,last_check]").Raw)
}
