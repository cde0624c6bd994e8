package acceptance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMistakeInOneEntryLetsTheRestOfAReloadThrough(t *testing.T) {
	f := newFleet(t)
	write := func(keys string) {
		f.writeConfig(fmt.Sprintf("colour: red\nmcpServers:\n  docs: {url: %q, %s}\n  wiki: {url: %[1]q}\n  odd: {url: 5}", f.upstream.URL, keys))
		f.reload()
		f.reload()
	}
	write("call_timeout: 5")
	f.client.Call("write").Result()
	f.client.At(f.a.base + "/mcp/wiki").Call("write").Result()
	f.client.At(f.a.base+"/mcp/odd").Call("write").Failed("misconfigured", "no")
	require.Regexp(t, `last good settings of docs .*:3: call_timeout`, f.a.Report(t.Context()).Config.Detail)
	require.Equal(t, 2, strings.Count(f.log.String(), "its last good settings stay in force"), "once for each instance")
	require.Equal(t, 2, strings.Count(f.log.String(), "unknown keys are ignored"))

	write("exclude_tools: ['write, read']")
	f.client.Call("write").Failed("misconfigured", "no")
	write("call_timeout: 5s")
	f.client.Call("write").Result()
}
