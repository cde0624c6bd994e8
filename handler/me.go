package handler

import (
	"net/http"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/request/call"
)

// meAPI serves /admin/me.
type meAPI struct{ access *access }

// describe tells a request who the gateway takes it for, and whether people can sign in. It refuses nobody.
func (m meAPI) describe(w http.ResponseWriter, r *http.Request) error {
	who, _ := m.access.operatorOf(r)
	if m.access.authorize(r, administer) == nil {
		who.Role = config.RoleAdmin
	}
	rules := m.access.callers.Access()
	me := admin.Me{Name: who.Name, Email: who.Email, Role: who.Role, ClientAuth: "none", PublicURL: m.access.settings.Base()}
	me.SSO = rules.SSO.Issuer != "" && rules.HasRoles && !isOnAdminListener(r) // a sign-in would return to the public address, which has no dashboard
	if issuers, _ := m.access.issuers(); issuers != nil {
		me.ClientAuth = "oauth"
	} else if rules.HasKeys() {
		me.ClientAuth = "key"
	}
	return respond(w, http.StatusOK, me, nil)
}

// signOut ends the session of the dashboard's browser.
func (m meAPI) signOut(w http.ResponseWriter, r *http.Request) error {
	if bearer(r) != "" || m.access.dashboardVisitor(r) == nil {
		return &call.Refusal{Status: http.StatusUnauthorized, Message: "nobody is signed in at this browser"}
	}
	return respondEmpty(w, m.access.browsers.SignOut(w, r))
}
