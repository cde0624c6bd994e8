package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/lambdatest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestCallsOfInstancesAndFunctionsShareOneHistory(t *testing.T) {
	t.Parallel()
	upstream := mcptest.NewServer(t)
	config := fmt.Sprintf("mcpServers: {docs: {url: %q}}\nhistory: {strict: docs/pay}", upstream.URL)
	d := deploy(t, lambdatest.REST, config)
	instances := []instance{serve(t, d.redis, config), serve(t, d.redis, config), serve(t, d.redis, config)}
	function := d.open(1)
	for i, base := range []string{instances[0].base, instances[1].base, instances[2].base, function} {
		for range 2 {
			mcptest.NewClient(t, base+"/mcp/docs").Call(fmt.Sprint("tool", i)).Result()
		}
	}
	calls := func(query, path string) string {
		return admin(t, function).OK("GET /admin/calls?" + query).Get(path).Raw
	}
	testkit.Until(t, "the history has every call", func() bool { return calls("", "calls.#") == "8" })
	require.Equal(t, `["tool3","tool3","tool2","tool2","tool1","tool1","tool0","tool0"]`, calls("", "calls.#.tool"))

	upstream.On("pay", func(x *mcptest.Exchange) {
		x.Event("", mcptest.Progress)
		<-x.R.Context().Done()
	})
	running := mcptest.NewClient(t, instances[0].base+"/mcp/docs").StartCall("pay")
	defer running.Close()
	instances[0].Kill()
	require.Equal(t, `[["pay","unknown"]]`, calls("outcome=unfinished", "calls.#.[tool,executed]"))
}

func TestAuditHasTheAddressThatEachFrontEndWasCalledFrom(t *testing.T) {
	t.Parallel()
	for _, frontEnd := range lambdatest.FrontEnds {
		operator := admin(t, deploy(t, frontEnd, docsAt(mcptest.NewServer(t).URL)).open(1)).With("X-Forwarded-For", "192.0.2.1")
		operator.OK("POST /admin/upstreams/docs/disable?reason=a%26b+c")
		require.Equal(t, `["admin token","127.0.0.1","a\u0026b c"]`, operator.OK("GET /admin/audit").Get("entries.0.[actor,address,reason]").Raw, frontEnd.Name)
	}
}
