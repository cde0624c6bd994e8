package handler

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"example.com/breakwater/internal/request/call"
)

// permission is what an operator's request needs.
type permission uint8

const (
	viewHealth permission = iota
	viewHistory
	administer
)

var (
	errNoToken     = &call.Refusal{Status: http.StatusUnauthorized, Message: "this needs a token, as Authorization: Bearer TOKEN"}
	errWrongToken  = &call.Refusal{Status: http.StatusUnauthorized, Message: "the token is not valid"}
	errViewerOnly  = &call.Refusal{Status: http.StatusForbidden, Message: "the viewer token does not allow this; it needs the admin token"}
	errAdminOff    = &call.Refusal{Status: http.StatusForbidden, Message: "the admin API of an exposed gateway is off until BREAKWATER_ADMIN_TOKEN is set"}
	errOtherOrigin = &call.Refusal{Status: http.StatusForbidden, Message: "a page of another origin needs a token for the admin API; set BREAKWATER_ADMIN_TOKEN"}
)

// authorize fails unless the request has the permission.
func (g guard) authorize(r *http.Request, needed permission) error {
	admin, viewer, token := g.settings.AdminToken, g.settings.ViewerToken, bearer(r)
	if matches(token, admin) || matches(token, viewer) && needed != administer {
		return nil
	}
	hasToken := [...]bool{viewHealth: viewer != "", viewHistory: viewer != "" || admin != "", administer: admin != ""}[needed]
	open := !g.exposed && !hasToken // on a gateway that is not exposed, each part is open until its token is set
	origin := r.Header.Get("Origin")
	switch {
	case open && needed != viewHealth && origin != "" && !g.ownsOrigin(origin):
		return errOtherOrigin // BREAKWATER_ALLOWED_ORIGINS is only for MCP clients
	case open:
		return nil
	case !hasToken && needed != viewHealth:
		return errAdminOff
	case matches(token, viewer):
		return errViewerOnly
	case token == "":
		return errNoToken
	default:
		return errWrongToken
	}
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
