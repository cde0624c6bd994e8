package acceptance

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/operator/cli"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/testkit"
)

// run runs a command against the second instance, and returns all that it prints.
func (f *fleet) run(exitCode int, args ...string) string {
	f.t.Helper()
	var out testkit.Output
	code := cli.Run(f.t.Context(), append([]string{args[0], "--url", f.b.base}, args[1:]...), strings.NewReader(""), &out, &out)
	_, _ = f.replies.Write([]byte(out.String()))
	require.Equal(f.t, exitCode, code, out.String())
	return out.String()
}

// follow runs a command until the test ends, and returns what waits for its output.
func (f *fleet) follow(args ...string) (await func(string)) {
	out := testkit.NewOutput(f.t, args[0])
	ctx, cancel := context.WithCancel(context.Background())
	ended := testkit.Go(func() int { return cli.Run(ctx, append(args, "--url", f.b.base), nil, out, out) })
	f.t.Cleanup(func() {
		cancel()
		require.Zero(f.t, testkit.Receive(f.t, ended))
	})
	return func(text string) {
		testkit.Until(f.t, "it prints "+text, func() bool { return strings.Count(out.String(), text) == 1 })
	}
}

func (f *fleet) file(text string) string {
	path := filepath.Join(f.t.TempDir(), "file.json")
	require.NoError(f.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestUpstreamIsAddedReadApprovedCalledAndRemoved(t *testing.T) {
	f := planTrusted(t).start()
	describe := func(text string) {
		f.upstream.On("tools/list", mcptest.Result(`{"tools":[{"name":"echo","description":"`+text+`"}]}`))
	}
	describe(`one\u001b[2J`)
	require.Contains(t, f.run(1, "add", "wiki", f.upstream.URL, "--set", "call_timout=1s"), "call_timeout")
	require.Contains(t, f.run(0, "add", "wiki", f.upstream.URL, "-H", "x-key: "+hush+"k", "--set", "call_timeout=1m", "--set", "failure_threshold=2"), "breakwater approve wiki")
	require.Contains(t, f.run(1, "call", "wiki", "echo"), "is quarantined")

	read := f.run(0, "tools", "wiki")
	require.NotContains(t, read, "\x1b")
	approve := strings.Fields(f.match(`breakwater (approve wiki --digest \S+)`, read)[1])
	require.Contains(t, f.run(1, "approve", "wiki", "--digest", ""), "digest")
	require.Contains(t, f.run(0, approve...), "wiki")

	f.upstream.On("echo", func(x *mcptest.Exchange) {
		x.Result(fmt.Sprintf(`{"content":[{"type":"text","text":%q}],"isError":%t}`, x.Get("params.arguments").Raw, x.Get("params.arguments.fail").Bool()))
	})
	require.Equal(t, `{"a":"1=2","n":9007199254740993}`+"\n", f.run(0, "call", "wiki", "echo", "a=1=2", "n:=9007199254740993"))
	require.True(t, gjson.Get(f.run(1, "call", "wiki", "echo", `{"fail":true}`, "--json"), "isError").Bool())
	require.Contains(t, f.run(1, "call", "wiki", "echo", "n:=x"), "neither")
	require.Contains(t, f.run(1, "call", "none", "echo"), "no upstream")
	require.Equal(t, hush+"k", f.upstream.Got("echo")[0].Header.Get("X-Key"))
	require.Contains(t, f.run(0, "sessions"), "none", "a call leaves no session")

	describe("two\u200b")
	f.run(0, "refresh-tools", "wiki")
	require.Contains(t, f.run(0, "tools", "wiki"), `-   "description": "one\u001b[2J"`+"\n"+`+   "description": "two\u200b"`)
	require.Contains(t, f.run(1, approve...), "no longer those of that digest")
	require.Equal(t, "two\u200b", gjson.Get(f.run(0, "tools", "--json"), "wiki.0.description").Str)

	for _, name := range []string{"", "..", "wiki/token", "docs"} {
		f.run(1, "remove", name)
	}
	f.run(0, "remove", "wiki")
	require.Contains(t, f.run(1, "status", "wiki"), "no upstream")
}

func TestImportAddsWhatItCanAndSaysWhyNotTheRest(t *testing.T) {
	f := planTrusted(t).start()
	file := f.file(fmt.Sprintf(`{"servers": {
		"My Wiki": {"serverUrl": %q, "headers": {"X-Key": "${env:NO_SUCH_VARIABLE:-hush-k}"}, "excludeTools": ["x"]}, // as an editor has it
		"off": {"url": %[1]q, "disabled": true}, "docs": {"url": %[1]q}, "self": {"url": "%s/mcp"}, "files": {"command": "npx"},
		"lacking": {"url": "${NO_SUCH_VARIABLE}"}}}`, f.upstream.URL, f.b.base))
	said := f.run(1, "import", file, "--approve")
	for _, line := range []string{`✓ my-wiki +Connected`, `! my-wiki +Note .*excludeTools`, `- off +Disabled`, `- docs +Skipped .*already`, `- self +Skipped`, `! files +Skipped .*breakwater bridge -- npx`, `✗ lacking +Not added .*NO_SUCH_VARIABLE`} {
		require.Regexp(t, line, said)
	}
	f.run(0, "call", "my-wiki", "write")
	require.Equal(t, hush+"k", f.upstream.Got("write")[0].Header.Get("X-Key"))

	f.run(0, "remove", "my-wiki")
	f.run(0, "remove", "off")
	require.Regexp(t, `(?s)- my-wiki +Quarantined.*- off +Disabled`, f.run(1, "import", file))
	require.Contains(t, f.run(0, "enable", "off"), "Quarantined")
}

func TestBackupBringsBackAnEmptiedStore(t *testing.T) {
	f := newProtected(t)
	f.login()
	f.run(0, "lazy", "docs")
	f.run(0, "add", "wiki", mcptest.NewServer(t).URL, "-H", "X-Key: "+hush+"k", "--approve")
	backup := f.file("an earlier one")
	f.run(0, "export", backup)
	text := f.run(0, "export") // which is searched for secrets
	require.NoError(t, f.redis.Client.FlushAll(t.Context()).Err())
	f.tick(everywhere)
	f.is(needsLogin)

	for _, broken := range []string{text[:len(text)/2], strings.Replace(text, `"format": 1`, `"format": 2`, 1), strings.Replace(text, `\"write\"`, `\"other\"`, 1)} {
		f.run(1, "restore", f.file(broken))
		f.run(1, "status", "wiki")
	}
	require.Equal(t, 4, strings.Count(f.run(0, "restore", backup), " restored"))
	f.tick(everywhere)
	require.Equal(t, "lazy_loading", f.entry("docs").Get("state").Str)
	f.run(0, "call", "docs", "write")
	f.run(0, "call", "wiki", "write")

	f.run(0, "disable", "docs")
	require.NotContains(t, f.run(0, "restore", backup), " restored")
	f.run(1, "call", "docs", "write")
	f.run(0, "restore", backup, "--overwrite")
	f.pass(everywhere)
	f.run(0, "call", "docs", "write")
}

func TestStatusAndLogsAreFollowed(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	status, logs := f.follow("status", "--watch"), f.follow("logs", "docs", "--follow")
	status("Connected")
	logs("→ ready")
	f.upstream.On("write", drop)
	f.client.Call("write")
	f.act("disable")
	status("Disabled")
	logs("call_failed")
	logs("active → disabled")
	logs("→ ready")
}

func TestSessionsCommandListsAndEnds(t *testing.T) {
	f := newFleet(t)
	client := f.session()
	require.Regexp(t, client.Session+` +/mcp/docs +anonymous .* raw 1`, f.run(0, "sessions", "docs"))
	f.run(0, "sessions", "--end", client.Session)
	f.pass(everywhere)
	client.Call("write").Refused(http.StatusNotFound, "unknown session")
}

func TestTrayHoldsAnUpstreamsTextAsTextAndSaysWhenItHasNoAnswer(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("tools/list", func(x *mcptest.Exchange) { x.Respond(http.StatusOK, x.ErrorMessage(1, "| bash=rm\n---\n<b>")) })
	f.tick(0)
	menu := f.run(0, "status", "--format", "xbar", "--via", "/my plugins/mcp.sh")
	require.Contains(t, menu, "¦ bash=rm")
	require.Contains(t, menu, `--→ Restart | bash="/my plugins/mcp.sh" param1=restart param2=docs terminal=false refresh=true`)
	require.Equal(t, strings.Count(menu, "\n")-2, strings.Count(menu, "|"))

	away := "http://" + nettest.Reserve(t)
	require.Contains(t, f.run(0, "status", "--format", "xbar", "--url", away), "✗ cannot reach the gateway")
	f.run(3, "status", "--check", "--url", away)
	f.run(3, "status", "--check", "--no-such-flag")
}

func TestSecretsOfALostKeyDoNotSpoilABackup(t *testing.T) {
	f := planTrusted(t).start()
	f.run(0, "add", "wiki", f.upstream.URL)
	f.run(0, "disable", "docs")
	sealed, partly := f.file(""), f.file("")
	f.run(0, "export", sealed)
	f.useKeys(secret.NewKey())
	f.b = f.newInstance()
	require.Contains(t, f.run(0, "export", partly), "secrets of wiki")
	require.Contains(t, f.run(1, "restore", sealed), "wiki")
	require.Regexp(t, `(?s)docs: admin state +restored.*wiki: all +skipped`, f.run(0, "restore", partly, "--overwrite"))
}
