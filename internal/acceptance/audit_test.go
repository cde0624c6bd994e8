package acceptance

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
)

func TestEveryRouteThatChangesSomethingIsAudited(t *testing.T) {
	f := newPeopleFleet(t)
	ada, browser := f.cli().signIn("ada").operator(), f.browser("ada")
	browser.Open(f.public + "/oauth/sso/start?next=/ui")
	session, backup := f.bot().Open(mcptest.Legacy).Session, ada.OK("GET /admin/backup").Body
	steps := []struct{ route, path, body, want string }{
		{"POST /admin/upstreams", "", fmt.Sprintf(`{"name":"wiki","url":%q,"pin_tools":false}`, f.upstream.URL), `"upstream.add","wiki","pin_tools: false; url: ` + strings.TrimSuffix(f.upstream.URL, "/mcp") + `"`},
		{"PUT /admin/upstreams/{name}/token", "wiki", `{"access_token":"` + secretPrefix + `"}`, `"upstream.put_token","wiki","access_token"`},
		{"PUT /admin/upstreams/{name}", "wiki", `{"headers":{"X-Key":"` + secretPrefix + `"}}`, `"upstream.change","wiki","headers"`},
		{"POST /admin/upstreams/{name}/{action}", "wiki disable", "", `"upstream.disable","wiki"`},
		{"DELETE /admin/upstreams/{name}", "wiki", "", `"upstream.remove","wiki"`},
		{"PUT /admin/toolsets/{name}", "s", `{"tools":["a/b"]}`, `"toolset.put","s","tools: [\"a/b\"]"`},
		{"DELETE /admin/toolsets/{name}", "s", "", `"toolset.remove","s"`},
		{"DELETE /admin/sessions/{id}", session, "", fmt.Sprintf(`"session.end",%q`, session[:8])},
		{"DELETE /admin/callers/{name}", "bot", "", `"caller.remove","bot"`},
		{"POST /admin/backup", "", backup, `"backup.restore"`},
		{"POST /admin/reseal", "", "", `"secrets.reseal"`},
	}
	latest := func(fields string) string {
		return ada.OK("GET /admin/audit?limit=1").Get("entries.0.[" + fields + "]").Raw
	}
	require.Equal(t, `["backup.export"]`, latest("action"))
	tested := []string{"DELETE /admin/me"}
	for _, step := range steps {
		first, second, _ := strings.Cut(step.path, " ")
		ada.OK(strings.NewReplacer("{name}", first, "{id}", first, "{action}", second).Replace(step.route)+"?reason=why", step.body)
		require.Equal(t, fmt.Sprintf(`[%q,"ada@example.com","127.0.0.1","why",%s]`, f.nameOf("ada"), step.want), latest("actor,email,address,reason,action,target,detail"))
		tested = append(tested, step.route)
	}
	require.Equal(t, http.StatusNoContent, browser.Send(http.MethodDelete, f.public+"/admin/me", "", "Breakwater-Page", "dashboard").Status)
	require.Equal(t, `["ada@example.com","browser.sign_out"]`, latest("email,action"))

	var changing []string
	for path, item := range apitest.Load(t).Paths { // a test of the handler checks that the document lists every route
		for method := range item.Operations {
			if method != "get" {
				changing = append(changing, strings.ToUpper(method)+" "+path)
			}
		}
	}
	require.ElementsMatch(t, changing, tested)

	ada.Do("POST /admin/upstreams/nowhere/disable").Refused(http.StatusNotFound, "nowhere")
	require.Equal(t, `["browser.sign_out"]`, latest("action"), "a refused request has changed nothing")
	f.breakUpstream()
	require.Equal(t, http.StatusBadGateway, f.operator().Do("POST /admin/upstreams/docs/refresh-tools").Status)
	require.Equal(t, `["night-shift","upstream.refresh-tools",true]`, latest("actor,action,failed"))
	require.Contains(t, f.log.String(), "msg=audit actor=night-shift")
}

func TestSignInsAndRevocationsAreAudited(t *testing.T) {
	f := newPerCallerFleet(t)
	f.connected("eli")
	f.operator().OK("DELETE /admin/callers/" + url.PathEscape(f.nameOf("eli")) + "?reason=left")
	require.Equal(t, []string{"client.sign_in", "account.connect", "browser.sign_in"}, f.allPages("GET /admin/audit?limit=1&actor=eli@example.com", "entries.#.action"))
	require.Equal(t, `["night-shift","eli@example.com","left"]`, f.operator().OK("GET /admin/audit?action=client.revoke").Get("entries.0.[actor,target,reason]").Raw)
	require.Equal(t, []string{"upstream.finish_login", "upstream.login"}, f.allPages("GET /admin/audit?action=upstream", "entries.#.action"))
}
