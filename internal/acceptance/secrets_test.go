package acceptance

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
)

func TestNoErrorShowsACallerTheUpstreamsSecrets(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	address := strings.Replace(f.upstream.URL, "/mcp", "/s/SECRET1/mcp", 1)
	f.writeConfig(fmt.Sprintf("mcpServers: {docs: {url: %q, headers: {Authorization: Bearer SECRET2}}}", address))
	f.start()
	quote := func(x *mcptest.Exchange) string {
		return "cannot POST " + x.R.URL.Path + " as " + x.Header.Get("Authorization")
	}
	for _, script := range []func(*mcptest.Exchange){
		func(x *mcptest.Exchange) { http.Error(x.W, quote(x), http.StatusBadRequest) },
		func(x *mcptest.Exchange) { x.Respond(http.StatusNotFound, x.ErrorMessage(-32601, quote(x))) },
		func(x *mcptest.Exchange) { x.Respond(http.StatusOK, x.ErrorMessage(-32603, quote(x))) },
		func(x *mcptest.Exchange) {
			x.Result(fmt.Sprintf(`{"content":[{"type":"text","text":%q}],"isError":true}`, quote(x)))
		},
	} {
		f.upstream.On("write", script)
		require.Contains(t, f.openSession().Call("write").Body, "cannot POST "+config.Hidden+" as "+config.Hidden)
		require.NotContains(t, f.client.Call("write").Body, "SECRET")
	}

	f.upstream.On("server/discover", func(x *mcptest.Exchange) { http.Error(x.W, quote(x), http.StatusNotFound) })
	f.client.At(f.newInstance().url).Request("server/discover", `{}`).Refused(http.StatusBadRequest, "cannot POST "+config.Hidden)
}
