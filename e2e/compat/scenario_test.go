//go:build compat

package compat

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/oauthtest"
)

// scenario has an upstream for each kind of data that lasts in Redis and goes into a backup. Each
// write method stores one kind through a gateway, and its check method looks for it through another.
type scenario struct {
	t      *testing.T
	config string
	issuer *oauthtest.Issuer
	// These serve the upstreams of the same names. plain serves "docs", and those that only have an admin state.
	plain, pinned, added, protected *mcptest.Server
}

// adminStates lists the actions to take on an upstream of each name, and the state that results.
var adminStates = []struct {
	upstream string
	actions  []string
	state    string
}{
	{"enabled", []string{"enable"}, "active"},
	{"lazy", []string{"lazy"}, "lazy_loading"},
	{"disabled", []string{"disable"}, "disabled"},
	{"quarantined", []string{"quarantine"}, "quarantined"},
	{"unapproved", []string{"quarantine", "disable"}, "disabled"},
}

func newScenario(t *testing.T) *scenario {
	t.Helper()
	s := &scenario{
		t: t, issuer: oauthtest.Start(t, time.Now),
		plain: newLegacyUpstream(t), pinned: mcptest.NewServer(t), added: mcptest.NewServer(t), protected: mcptest.NewServer(t),
	}
	s.issuer.Protect(s.protected)
	s.config = callers + fmt.Sprintf(`
jwt: {issuer: %[1]q, audience: breakwater, scopes: [mcp], groups: {"*": {}}}
mcpServers:
  docs: {url: %[2]q}
  enabled: {url: %[2]q, startup_mode: lazy_loading}
  lazy: {url: %[2]q}
  disabled: {url: %[2]q}
  quarantined: {url: %[2]q}
  unapproved: {url: %[2]q}
  down: {url: "http://%[3]s/mcp", auto_disable_threshold: 1, auto_disable_after: 1ms}
  pinned: {url: %[4]q, pin_tools: true}
  protected: {url: %[5]q}
`, s.issuer.URL, s.plain.URL, nettest.Reserve(t), s.pinned.URL, s.protected.URL)
	return s
}

func (s *scenario) writeAll(g *gateway) {
	s.writeAdminStates(g)
	s.writeApproval(g)
	s.writeAddedUpstream(g)
	s.writeTokens(g)
}

func (s *scenario) checkAll(g *gateway) {
	s.checkAdminStates(g)
	s.checkApproval(g)
	s.checkAddedUpstream(g)
	s.checkTokens(g)
}

func (s *scenario) writeAdminStates(g *gateway) {
	for _, want := range adminStates {
		for _, action := range want.actions {
			g.ok("POST /admin/upstreams/" + want.upstream + "/" + action)
		}
	}
	g.until("auto-disables the upstream that is down", func() bool {
		g.tick()
		return g.health("down").Get("state").Str == "auto_disabled"
	})
}

func (s *scenario) checkAdminStates(g *gateway) {
	for _, want := range adminStates {
		g.until(fmt.Sprintf("has the admin state %s for %q", want.state, want.upstream), func() bool {
			return g.health(want.upstream).Get("state").Str == want.state
		})
	}
	for upstream, reason := range map[string]string{"disabled": "disabled", "quarantined": "quarantined", "down": "auto_disabled"} {
		g.until("refuses calls as "+reason, func() bool { return g.mcp("/mcp/"+upstream).Call("write").Reason() == reason })
	}
	require.Equal(s.t, "unreachable", g.health("down").Get("outage.class").Str, "the evidence for the auto-disable has to be kept")
	require.Equal(s.t, "quarantined", g.ok("POST /admin/upstreams/unapproved/enable").Get("state").Str, "disabling must not lift a quarantine")
}

// writeApproval approves both tools, and then has the upstream change "write".
func (s *scenario) writeApproval(g *gateway) {
	g.ok("POST /admin/upstreams/pinned/refresh-tools")
	g.ok("POST /admin/upstreams/pinned/approve")
	changed := strings.Replace(mcptest.Tools, `"name":"write"`, `"name":"write","description":"changed"`, 1)
	s.pinned.On("tools/list", mcptest.Result(`{"tools":`+changed+`}`))
	g.ok("POST /admin/upstreams/pinned/refresh-tools")
}

func (s *scenario) checkApproval(g *gateway) { s.checkApprovalWithPending(g, `[["write","write"]]`) }

// checkApprovalWithPending checks that only the changes in want await approval. want is a JSON array
// with one item for each change: its name, and the name that was approved, if there is one.
func (s *scenario) checkApprovalWithPending(g *gateway, want string) {
	pending := g.ok("POST /admin/upstreams/pinned/refresh-tools").Get("pending")
	require.Equal(s.t, want, pending.Get("#.[name,approved.name]").Raw, "only the changed tool may await approval: %s", pending.Raw)
	g.until("serves the approved tool", func() bool { return g.mcp("/mcp/pinned").Call("read").Get("result").Exists() })
	g.mcp("/mcp/pinned").Call("write").Failed("unapproved", "no")
}

func (s *scenario) writeAddedUpstream(g *gateway) {
	g.ok("POST /admin/upstreams", fmt.Sprintf(`{"name":"added","url":%q,"headers":{"X-Key":"sealed-header"},"call_timeout":"1m"}`, s.added.URL))
	g.ok("POST /admin/upstreams/added/approve")
	require.NotContains(s.t, g.ok("GET /admin/backup").Body, "sealed-header")
}

func (s *scenario) checkAddedUpstream(g *gateway) {
	g.until("serves the added upstream", func() bool { return g.mcp("/mcp/added").Call("write").Get("result").Exists() })
	require.Equal(s.t, "sealed-header", s.added.Requests("write")[0].Header.Get("X-Key"))
	require.Equal(s.t, `["api","1m"]`, g.ok("GET /admin/upstreams/added").Get("[source,config.call_timeout]").Raw)
}

func (s *scenario) writeTokens(g *gateway) {
	s.finishLogin(g, g.ok("POST /admin/upstreams/protected/login"))
}

// finishLogin approves a login at the issuer, and brings the issuer's redirect to g.
func (s *scenario) finishLogin(g *gateway, login *mcptest.Reply) {
	_, query, _ := strings.Cut(s.issuer.Approve(login.Get("url").Str), "?")
	g.do("GET /oauth/callback?"+query).Refused(http.StatusOK, "signed in")
}

// checkTokens uses all three sealed secrets: the access token, the refresh token, and the client's registration.
func (s *scenario) checkTokens(g *gateway) {
	client := g.mcp("/mcp/protected")
	g.until("calls with the stored access token", func() bool { return client.Call("write").Get("result").Exists() })
	require.Zero(s.t, s.issuer.Count("refresh_token"), "the stored access token is still valid")

	s.issuer.Revoke("access")
	client.Call("write").Result()
	require.Equal(s.t, 1, s.issuer.Count("refresh_token"))
	require.Equal(s.t, 1, s.issuer.Count("/register"))
}
