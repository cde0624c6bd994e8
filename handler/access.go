package handler

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/people/browser"
	"example.com/breakwater/internal/request/call"
)

// permission is what an operator's request needs.
type permission uint8

const (
	viewHealth permission = iota
	viewHistory
	administer
)

func (p permission) role() config.Role {
	if p == administer {
		return config.RoleAdmin
	}
	return config.RoleViewer
}

var (
	errNoToken     = &call.Refusal{Status: http.StatusUnauthorized, Message: "this needs a token, as Authorization: Bearer TOKEN"}
	errWrongToken  = &call.Refusal{Status: http.StatusUnauthorized, Message: "the token is not valid"}
	errViewerOnly  = &call.Refusal{Status: http.StatusForbidden, Message: "the viewer token does not allow this; it needs the admin token"}
	errAdminOff    = &call.Refusal{Status: http.StatusForbidden, Message: "the admin API of an exposed gateway is off until BREAKWATER_ADMIN_TOKEN is set, or the config has admins or a role"}
	errOtherOrigin = &call.Refusal{Status: http.StatusForbidden, Message: "a page of another origin needs a token for the admin API; set BREAKWATER_ADMIN_TOKEN"}
)

// pageHeader marks a request of the dashboard, and only with it does the browser's session count. A page
// of another origin cannot send both a header of its own and cookies, since the gateway's CORS never allows credentials.
const pageHeader = "Breakwater-Page"

// The operators behind the two tokens. No admin of the config can have these names.
var (
	adminToken  = caller.Operator{Person: caller.Person{Name: "admin token"}, Role: config.RoleAdmin}
	viewerToken = caller.Operator{Person: caller.Person{Name: "viewer token"}, Role: config.RoleViewer}
)

// access finds out who has sent a request, and what an operator may do.
type access struct {
	settings config.Settings
	callers  *caller.Directory
	browsers *browser.Sessions
	guard    *guard
}

// operatorOf returns who has sent a request.
func (a *access) operatorOf(r *http.Request) (caller.Operator, error) {
	token, hasRoles := bearer(r), a.callers.Access().HasRoles
	switch {
	case matches(token, a.settings.AdminToken):
		return adminToken, nil
	case matches(token, a.settings.ViewerToken):
		return viewerToken, nil
	case token != "" && hasRoles:
		who, err := a.callers.Operator(r.Context(), token)
		if errors.Is(err, caller.ErrUnknownKey) || errors.Is(err, caller.ErrNoCredential) {
			err = errWrongToken
		}
		return who, err
	case token != "":
		return caller.Operator{}, errWrongToken
	}
	if visitor := a.dashboardVisitor(r); hasRoles && visitor != nil {
		return caller.Operator{Person: visitor.Person, Role: visitor.Role}, nil
	}
	return caller.Operator{}, errNoToken
}

// dashboardVisitor returns the person who is signed in at the dashboard that has sent a request, or nil.
func (a *access) dashboardVisitor(r *http.Request) *caller.Caller {
	if r.Header.Get(pageHeader) == "" {
		return nil
	}
	if visitor, err := a.browsers.Visitor(r); err == nil && visitor.IsPerson() {
		return visitor
	}
	return nil
}

// callerOf returns who has sent a request to an MCP route. Someone who tries a tool on the dashboard calls as themself.
func (a *access) callerOf(r *http.Request) (*caller.Caller, error) {
	credential := bearer(r)
	if credential == "" {
		if visitor := a.dashboardVisitor(r); visitor != nil {
			return visitor, nil
		}
	}
	return a.callers.Identify(r.Context(), credential)
}

// needs returns an operation that is served only to requests with the permission.
func (a *access) needs(needed permission, serve operation) operation {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := a.authorize(r, needed); err != nil {
			return err
		}
		return serve(w, r)
	}
}

// authorize fails unless the request has the permission.
func (a *access) authorize(r *http.Request, needed permission) error {
	who, unidentified := a.operatorOf(r)
	if who.Role.Includes(needed.role()) {
		return nil
	}
	hasViewer, hasAdmin := a.settings.ViewerToken != "", a.settings.AdminToken != "" || a.callers.Access().HasRoles
	isGuarded := [...]bool{viewHealth: hasViewer, viewHistory: hasViewer || hasAdmin, administer: hasAdmin}[needed]
	open := !a.guard.exposed && !isGuarded // on a gateway that is not exposed, each part is open until someone has a credential for it
	origin := r.Header.Get("Origin")
	switch {
	case open && needed != viewHealth && origin != "" && !a.guard.ownsOrigin(origin):
		return errOtherOrigin // BREAKWATER_ALLOWED_ORIGINS is only for MCP clients
	case open:
		return nil
	case !isGuarded && needed != viewHealth:
		return errAdminOff
	case unidentified != nil:
		return unidentified
	case who.Name == viewerToken.Name:
		return errViewerOnly
	case who.Role == "":
		return &call.Refusal{Status: http.StatusForbidden, Message: who.Shown() + " has no role here; it takes a group with a role, and a sign-in with `breakwater signin` or on the dashboard"}
	default:
		return &call.Refusal{Status: http.StatusForbidden, Message: who.Shown() + " is a viewer, and this needs the role admin"}
	}
}

// issuers returns where clients can get a token, and the scopes to ask for. Clients take the first issuer.
func (a *access) issuers() (issuers, scopes []string) {
	rules := a.callers.Access()
	if rules.SSO.Issuer != "" || rules.SSOUnusable {
		issuers = append(issuers, a.callers.PublicURL)
	}
	if rules.JWT.Issuer != "" {
		issuers = append(issuers, rules.JWT.Issuer)
	}
	return issuers, rules.JWT.Scopes
}

func bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// matches compares a token with a secret in constant time, whatever their lengths.
func matches(given, secret string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return secret != "" && subtle.ConstantTimeCompare(a[:], b[:]) == 1
}
