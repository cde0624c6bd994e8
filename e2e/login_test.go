package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/lambdatest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestLoginCommandSignsInOnAFunctionThatRequiresKeys(t *testing.T) {
	t.Parallel()
	upstream, issuer, frontEndAddress := mcptest.NewServer(t), oauthtest.Start(t, time.Now), nettest.Reserve(t)
	issuer.Protect(upstream)
	d := deploy(t, lambdatest.REST, fmt.Sprintf("mcpServers: {docs: {url: %q}}\ncallers: {ci: {key: k}}", upstream.URL),
		"BREAKWATER_ALLOW_ANONYMOUS=", "BREAKWATER_SECRET_KEY="+secret.NewKey(), "BREAKWATER_PUBLIC_URL=http://"+frontEndAddress+"/prod")
	base := d.frontEnd.OpenAt(t, frontEndAddress, bootstrap.asFunction(t, d.env...), bootstrap.asFunction(t, d.env...))
	mcptest.NewClient(t, base+"/mcp/docs").Call("write").Refused(http.StatusUnauthorized, "needs a key")
	client := mcptest.NewClient(t, base+"/mcp/docs").With("Authorization", "Bearer k")
	client.Call("write").Failed("needs_reauth", "no")

	browser := filepath.Join(t.TempDir(), "browser")
	require.NoError(t, os.WriteFile(browser, []byte("#!/bin/sh\nprintf %s \"$1\" >\"$0.tmp\" && mv \"$0.tmp\" \"$0.opened\"\n"), 0o700))
	command := breakwater.start(t, []string{"BREAKWATER_URL=" + base, "BREAKWATER_ADMIN_TOKEN=t", "BROWSER=" + browser}, "login", "docs")
	var opened []byte
	testkit.Until(t, "the browser is opened", func() bool {
		opened, _ = os.ReadFile(browser + ".opened")
		return opened != nil
	})
	mcptest.NewClient(t, issuer.Approve(string(opened))).Do(http.MethodGet, "").Refused(http.StatusOK, "signed in")
	require.Zero(t, command.Wait())
	require.Contains(t, command.Output.String(), "Connected (2 tools)")

	for range 3 {
		issuer.Revoke("access")
		client.Call("write").Result()
	}
	require.Equal(t, 3, issuer.Count("refresh_token"))
}
