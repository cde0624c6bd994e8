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

// runCommand runs a breakwater command against the second instance, checks its exit code, and returns its output.
func (f *fleet) runCommand(exitCode int, args ...string) string {
	f.t.Helper()
	var out testkit.Output
	code := cli.Run(f.t.Context(), append([]string{args[0], "--url", f.b.base}, args[1:]...), strings.NewReader(""), &out, &out)
	_, _ = f.operatorOutput.Write([]byte(out.String()))
	require.Equal(f.t, exitCode, code, out.String())
	return out.String()
}

// followCommand runs a command until the test ends. await waits until the output contains a text exactly once.
func (f *fleet) followCommand(args ...string) (await func(string)) {
	out := testkit.NewOutput(f.t, args[0])
	ctx, cancel := context.WithCancel(context.Background())
	ended := testkit.Go(func() int { return cli.Run(ctx, append(args, "--url", f.b.base), nil, out, out) })
	f.t.Cleanup(func() {
		cancel()
		require.Zero(f.t, testkit.Receive(f.t, ended))
	})
	return func(text string) {
		testkit.Until(f.t, "the command prints "+text, func() bool { return strings.Count(out.String(), text) == 1 })
	}
}

func (f *fleet) tempFile(text string) string {
	path := filepath.Join(f.t.TempDir(), "file.json")
	require.NoError(f.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestUpstreamIsAddedReadApprovedCalledAndRemoved(t *testing.T) {
	f := prepareOAuthFleet(t).start()
	describe := func(text string) {
		f.upstream.On("tools/list", mcptest.Result(`{"tools":[{"name":"echo","description":"`+text+`"}]}`))
	}
	describe(`one\u001b[2J`)
	require.Contains(t, f.runCommand(1, "add", "wiki", f.upstream.URL, "--set", "call_timout=1s"), "call_timeout")
	added := f.runCommand(0, "add", "wiki", f.upstream.URL, "-H", "x-key: "+secretPrefix+"k", "--set", "call_timeout=1m", "--set", "failure_threshold=2")
	require.Contains(t, added, "breakwater approve wiki")
	require.Contains(t, f.runCommand(1, "call", "wiki", "echo"), "is quarantined")

	read := f.runCommand(0, "tools", "wiki")
	require.NotContains(t, read, "\x1b")
	approve := strings.Fields(f.requireMatch(`breakwater (approve wiki --digest \S+)`, read)[1])
	require.Contains(t, f.runCommand(1, "approve", "wiki", "--digest", ""), "digest")
	require.Contains(t, f.runCommand(0, approve...), "wiki")

	f.upstream.On("echo", func(x *mcptest.Exchange) {
		x.Result(fmt.Sprintf(`{"content":[{"type":"text","text":%q}],"isError":%t}`, x.Get("params.arguments").Raw, x.Get("params.arguments.fail").Bool()))
	})
	require.Equal(t, `{"a":"1=2","n":9007199254740993}`+"\n", f.runCommand(0, "call", "wiki", "echo", "a=1=2", "n:=9007199254740993"))
	require.True(t, gjson.Get(f.runCommand(1, "call", "wiki", "echo", `{"fail":true}`, "--json"), "isError").Bool())
	require.Contains(t, f.runCommand(1, "call", "wiki", "echo", "n:=x"), "neither")
	require.Contains(t, f.runCommand(1, "call", "none", "echo"), "no upstream")
	require.Equal(t, secretPrefix+"k", f.upstream.Requests("echo")[0].Header.Get("X-Key"))
	require.Contains(t, f.runCommand(0, "sessions"), "none", "a call leaves no session")

	describe("two\u200b")
	f.runCommand(0, "refresh-tools", "wiki")
	require.Contains(t, f.runCommand(0, "tools", "wiki"), `-   "description": "one\u001b[2J"`+"\n"+`+   "description": "two\u200b"`)
	require.Contains(t, f.runCommand(1, approve...), "no longer those of that digest")
	require.Equal(t, "two\u200b", gjson.Get(f.runCommand(0, "tools", "--json"), "wiki.0.description").Str)

	for _, name := range []string{"", "..", "wiki/token", "docs"} {
		f.runCommand(1, "remove", name)
	}
	f.runCommand(0, "remove", "wiki")
	require.Contains(t, f.runCommand(1, "status", "wiki"), "no upstream")
}

func TestImportAddsWhatItCanAndSaysWhyNotTheRest(t *testing.T) {
	f := prepareOAuthFleet(t).start()
	file := f.tempFile(fmt.Sprintf(`{"servers": {
		"My Wiki": {"serverUrl": %q, "headers": {"X-Key": "${env:NO_SUCH_VARIABLE:-hush-k}"}, "excludeTools": ["x"]}, // as an editor has it
		"off": {"url": %[1]q, "disabled": true}, "docs": {"url": %[1]q}, "self": {"url": "%s/mcp"}, "files": {"command": "npx"},
		"lacking": {"url": "${NO_SUCH_VARIABLE}"}}}`, f.upstream.URL, f.b.base))
	output := f.runCommand(1, "import", file, "--approve")
	for _, line := range []string{
		`✓ my-wiki +Connected`, `- my-wiki +Tools +without x`, `- off +Disabled`, `- docs +Skipped .*already`,
		`- self +Skipped`, `! files +Skipped .*breakwater bridge -- npx`, `✗ lacking +Not added .*NO_SUCH_VARIABLE`,
	} {
		require.Regexp(t, line, output)
	}
	f.runCommand(0, "call", "my-wiki", "write")
	require.Equal(t, secretPrefix+"k", f.upstream.Requests("write")[0].Header.Get("X-Key"))

	f.runCommand(0, "remove", "my-wiki")
	f.runCommand(0, "remove", "off")
	require.Regexp(t, `(?s)- my-wiki +Quarantined.*- off +Disabled`, f.runCommand(1, "import", file))
	require.Contains(t, f.runCommand(0, "enable", "off"), "Quarantined")
}

func TestBackupBringsBackAnEmptiedStore(t *testing.T) {
	f := newProtectedFleet(t)
	f.login()
	f.runCommand(0, "lazy", "docs")
	f.runCommand(0, "add", "wiki", mcptest.NewServer(t).URL, "-H", "X-Key: "+secretPrefix+"k", "--approve")
	backup := f.tempFile("an earlier one")
	f.runCommand(0, "export", backup)
	text := f.runCommand(0, "export") // the clean-up searches this output for secrets
	require.NoError(t, f.redis.Client.FlushAll(t.Context()).Err())
	f.tick(propagationTime)
	f.requireStatus(needsLoginStatus)

	for _, broken := range []string{text[:len(text)/2], strings.Replace(text, `"format": 1`, `"format": 2`, 1), strings.Replace(text, `\"write\"`, `\"other\"`, 1)} {
		f.runCommand(1, "restore", f.tempFile(broken))
		f.runCommand(1, "status", "wiki")
	}
	require.Equal(t, 4, strings.Count(f.runCommand(0, "restore", backup), " restored"))
	f.tick(propagationTime)
	require.Equal(t, "lazy_loading", f.healthEntry("docs").Get("state").Str)
	f.runCommand(0, "call", "docs", "write")
	f.runCommand(0, "call", "wiki", "write")

	f.runCommand(0, "disable", "docs")
	require.NotContains(t, f.runCommand(0, "restore", backup), " restored")
	f.runCommand(1, "call", "docs", "write")
	f.runCommand(0, "restore", backup, "--overwrite")
	f.advance(propagationTime)
	f.runCommand(0, "call", "docs", "write")
}

func TestStatusAndLogsAreFollowed(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	status, logs := f.followCommand("status", "--watch"), f.followCommand("logs", "docs", "--follow")
	status("Connected")
	logs("→ ready")
	f.upstream.On("write", drop)
	f.client.Call("write")
	f.adminAction("disable")
	status("Disabled")
	logs("call_failed")
	logs("active → disabled")
	logs("→ ready")
}

func TestSessionsCommandListsAndEnds(t *testing.T) {
	f := newFleet(t)
	client := f.openSession()
	require.Regexp(t, client.Session+` +/mcp/docs +anonymous .* raw 1`, f.runCommand(0, "sessions", "docs"))
	f.runCommand(0, "sessions", "--end", client.Session)
	f.advance(propagationTime)
	client.Call("write").Refused(http.StatusNotFound, "unknown session")
}

func TestTrayEscapesUpstreamTextAndReportsAnUnreachableGateway(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("tools/list", rpcError(http.StatusOK, 1, "| bash=rm\n---\n<b>"))
	f.tick(0)
	menu := f.runCommand(0, "status", "--format", "xbar", "--via", "/my plugins/mcp.sh")
	require.Contains(t, menu, "¦ bash=rm")
	require.Contains(t, menu, `--→ Restart | bash="/my plugins/mcp.sh" param1=restart param2=docs terminal=false refresh=true`)
	require.Equal(t, strings.Count(menu, "\n")-2, strings.Count(menu, "|"))

	unreachable := "http://" + nettest.Reserve(t)
	require.Contains(t, f.runCommand(0, "status", "--format", "xbar", "--url", unreachable), "✗ cannot reach the gateway")
	f.runCommand(3, "status", "--check", "--url", unreachable)
	f.runCommand(3, "status", "--check", "--no-such-flag")
}

func TestSecretsOfALostKeyDoNotSpoilABackup(t *testing.T) {
	f := prepareOAuthFleet(t).start()
	f.runCommand(0, "add", "wiki", f.upstream.URL)
	f.runCommand(0, "disable", "docs")
	sealed, partial := f.tempFile(""), f.tempFile("")
	f.runCommand(0, "export", sealed)
	f.useKeys(secret.NewKey())
	f.b = f.newInstance()
	require.Contains(t, f.runCommand(0, "export", partial), "secrets of wiki")
	require.Contains(t, f.runCommand(1, "restore", sealed), "wiki")
	require.Regexp(t, `(?s)docs: admin state +restored.*wiki: all +skipped`, f.runCommand(0, "restore", partial, "--overwrite"))
}
