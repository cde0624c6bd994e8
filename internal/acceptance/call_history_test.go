package acceptance

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

// calls returns some fields of the recorded calls that match a query, the newest first.
func (f *fleet) calls(query, fields string) string {
	f.t.Helper()
	f.flush()
	return f.operator().OK("GET /admin/calls?" + query).Get("calls.#.[" + fields + "]").Raw
}

// newHistoryFleet is a fleet with people, whose config has the given history block.
func newHistoryFleet(t *testing.T, history string, keys ...string) peopleFleet {
	t.Helper()
	f := preparePeopleFleet(t)
	f.writePeopleConfig(keys...)
	f.writeConfig(*f.configText.Load() + "history: " + history)
	f.start().tick(0)
	return f
}

func TestHistorySaysWhoCalledWhatAndHowItEnded(t *testing.T) {
	f := newHistoryFleet(t, "{arguments: docs/write}", "tool_settings: {write: {name: save}}", "exclude_tools: [erase]")
	f.upstream.On("sorry", mcptest.Result(`{"isError":true,"content":[{"type":"image"},{"type":"text","text":"no such customer"}]}`))
	f.upstream.On("odd", rpcError(http.StatusOK, -32602, "bad id"))
	f.upstream.On("crash", mcptest.Status(http.StatusInternalServerError))
	eli := f.signIn("eli").mcp().At(f.a.base+"/mcp?search", f.b.base+"/mcp?search").Open(mcptest.Legacy)
	callThrough(eli, "call_tool", `{"name":"docs__save","arguments":{"id":9007199254740993}}`).Result()
	var beforeLast time.Time
	for _, tool := range []string{"sorry", "odd", "crash", "erase", "read"} {
		f.advance(time.Millisecond)
		beforeLast = f.clock.Now()
		f.bot().Request("tools/call", `{"name":"`+tool+`","arguments":{"pin":"`+secretPrefix+`"}}`)
	}
	require.Equal(t, `[["read","ok"],["erase","denied","no"],["crash","upstream_error","HTTP 500","unknown"],["odd","rpc_error","error -32602"],["sorry","tool_error"],["write","ok"]]`,
		f.calls("upstream=docs", "tool,outcome,cause,executed"))
	require.Equal(t, fmt.Sprintf(`[[%q,"raw",%q,"{\"id\":9007199254740993}"]]`, f.nameOf("eli"), eli.Session[:8]), f.calls("caller=eli@example.com", "caller,client,session,arguments"))
	require.Equal(t, `[["no such customer"]]`, f.calls("caller=bot&tool=sorry&outcome=not_ok", "error,arguments"))
	require.Equal(t, `[["read"]]`, f.calls("since="+url.QueryEscape(beforeLast.Format(time.RFC3339Nano)), "tool"))
	require.Equal(t, []string{"read", "erase", "crash", "odd", "sorry", "write"}, f.allPages("GET /admin/calls?limit=2", "calls.#.tool"))

	require.Equal(t, `[["erase"],["crash"]]`, f.calls("outcome=failure", "tool"))
	require.Equal(t, `[["odd"],["sorry"]]`, f.calls("outcome=error_answer", "tool"))
	f.upstream.On("prompts/list", rpcError(http.StatusOK, -32601, "no such method"))
	f.bot().Request("prompts/list", "{}") // this and the next are how clients find out what a server offers
	f.bot().Request("server/discover", "{}")
	f.flush()

	viewer := f.cli().signIn("vera").operator()
	require.Len(t, viewer.OK("GET /admin/calls").Get("calls.#.tool").Array(), 6)
	require.Equal(t, `[[],[]]`, viewer.OK("GET /admin/calls").Get("[calls.#.error,calls.#.arguments]").Raw)

	const problems = `{"errors":2,"tool_errors":2}`
	require.Equal(t, problems, viewer.OK("GET /admin/traffic").Get("upstreams.docs").Raw)
	byTool := viewer.OK("GET /admin/upstreams/docs/traffic")
	require.Equal(t, problems, byTool.Get("{total.errors,total.tool_errors}").Raw)
	require.Equal(t, `[1,0,1]`, byTool.Get(`tools.#(name=="sorry").[calls,errors,tool_errors]`).Raw)
}

func TestBadFilterForCallsOrAuditNamesItsField(t *testing.T) {
	f := newFleet(t)
	for query, field := range map[string]string{
		"calls?outcome=fail": "outcome", "calls?since=1h": "since", "calls?user=a": "user", "calls?cursor=1-0": "cursor", "calls?order=oldest&cursor=1-2-3-4": "cursor",
		"calls?format=xml": "format", "calls?limit=0": "limit", "audit?action=upstream.disabel": "action", "calls?session=1234": "session", "audit?cursor=x": "cursor", "audit?tool=a": "tool",
	} {
		reply := f.operator().Do("GET /admin/" + query)
		reply.Refused(http.StatusBadRequest, field)
		require.Equal(t, field, reply.Get("error.field").Str)
	}
}

func TestStrictCallIsRecordedBeforeItIsSentOrRefused(t *testing.T) {
	f := newHistoryFleet(t, "{strict: docs/pay}")
	release := make(chan struct{})
	f.upstream.On("pay", func(x *mcptest.Exchange) {
		x.Await(release)
		x.Result(`{"content":[]}`)
	})
	bot := f.bot().At(f.a.url)
	running := testkit.Go(func() *mcptest.Reply { return bot.Call("pay") })
	f.awaitRequests("pay", 1)
	require.Equal(t, `[["pay","bot","unfinished"]]`, f.calls("", "tool,caller,outcome"))
	close(release)
	testkit.Receive(t, running).Result()
	require.Equal(t, `[["pay","ok","1"]]`, f.calls("", "tool,outcome,replaces"))

	f.redisProxy.Cut()
	f.advance(time.Second)
	bot.Call("pay").Refused(http.StatusServiceUnavailable, "have to be recorded before they run")
	f.advance(time.Second)
	bot.Call("read").Result()
	f.flush()
	require.Equal(t, 1, f.upstream.Count("pay"))
	f.redisProxy.Restore()
	f.client = f.bot()
	f.awaitRedisRecovery()
	require.Equal(t, `[["store_away","history.strict"],["ok"]]`, f.calls("tool=pay", "outcome,cause"))
	require.Equal(t, `[["ok"]]`, f.calls("tool=read", "outcome"))
}

func TestHistoryCanBeTurnedOff(t *testing.T) {
	f := newListedFleet(t, "history: {limit: 0}")
	f.client.Call("read").Result()
	require.Equal(t, `[]`, f.calls("", "tool"))
	require.Empty(t, f.redis.Keys(t, "*:calls*"))
	require.Contains(t, f.runCommand(1, "calls"), "history.limit: 0")
}

func TestCallSavedByHealingIsMarkedAndCounted(t *testing.T) {
	f := newFleet(t)
	session := f.openSession().At(f.a.url)
	f.upstream.ForgetSessions(http.StatusNotFound)
	for range 2 {
		f.advance(time.Millisecond)
		session.Call("write").Result()
	}
	require.Equal(t, `[[],["healing"]]`, f.calls("", "saved_by"))
	require.Equal(t, `{"healing":1}`, f.operator().OK("GET /admin/traffic").Get("saved").Raw)
}

func TestCallsAndAuditInTheTerminalAndAsFiles(t *testing.T) {
	f := newFleet(t)
	f.client.Call("read").Result()
	f.flush()
	await := f.followCommand("calls", "--follow", "--upstream", "docs")
	await("docs/read")
	f.advance(time.Second)
	f.openSession().Call("=1+1").Result()
	f.flush()
	await("docs/=1+1")
	await("docs/read")

	require.Regexp(t, `^id,time,caller,.*\n1,.*,read,ok,.*\n2,.*,'=1\+1,ok,.*\n$`, f.runCommand(0, "calls", "--format", "csv"))
	require.Equal(t, "=1+1", gjson.Get(f.runCommand(0, "calls", "--format", "jsonl", "-n", "1"), "tool").Str)
	require.Contains(t, f.runCommand(1, "calls", "--since", "yesterday"), "--since must be")
	file := f.client.At(f.a.base+"/admin/calls?format=csv&limit=1").Do(http.MethodGet, "")
	require.Equal(t, "text/csv; charset=utf-8", file.Header.Get("Content-Type"))
	require.Equal(t, `[["read"]]`, f.calls("cursor="+file.Header.Get("Breakwater-Next"), "tool"))

	await = f.followCommand("audit", "--follow")
	f.runCommand(0, "disable", "docs", "--reason", "=leak\n\x1b[2J")
	await(`upstream.disable  docs  Reason: "=leak  [2J"`)
	require.Contains(t, f.runCommand(0, "audit", "--format", "csv", "--target", "docs"), ",anonymous,,127.0.0.1,upstream.disable,docs,,'=leak  [2J,")
	require.Contains(t, f.runCommand(1, "enable", "docs", "--reason", strings.Repeat("x", 501)), "longer than 500")
}
