package handler

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"example.com/breakwater/internal/request/call"
)

// right is something that an operator's request may need.
type right uint8

const (
	toSeeHealth right = iota
	toSeeHistory
	toControl
)

var (
	errNoToken    = &call.Refusal{Status: http.StatusUnauthorized, Message: "this needs a token, as Authorization: Bearer TOKEN"}
	errWrongToken = &call.Refusal{Status: http.StatusUnauthorized, Message: "the token is not valid"}
	errViewerOnly = &call.Refusal{Status: http.StatusForbidden, Message: "the viewer token does not allow this; it needs the admin token"}
	errAdminOff   = &call.Refusal{Status: http.StatusForbidden, Message: "the admin API of an exposed gateway is off until BREAKWATER_ADMIN_TOKEN is set"}
	errForeign    = &call.Refusal{Status: http.StatusForbidden, Message: "a page of another origin needs a token for the admin API; set BREAKWATER_ADMIN_TOKEN"}
)

// permit fails unless the request has the right. On a gateway that is not
// exposed, each part is open until its token is set.
func (g guard) permit(r *http.Request, needed right) error {
	admin, viewer, token := g.settings.AdminToken, g.settings.ViewerToken, bearer(r)
	open := !g.exposed && [...]bool{toSeeHealth: viewer == "", toSeeHistory: viewer == "" && admin == "", toControl: admin == ""}[needed]
	switch origin := r.Header.Get("Origin"); {
	case matches(token, admin), matches(token, viewer) && needed != toControl:
		return nil
	case open && needed != toSeeHealth && origin != "" && !g.ownsOrigin(origin):
		return errForeign // ALLOWED_ORIGINS is about MCP clients
	case open:
		return nil
	case admin == "" && (needed == toControl || needed == toSeeHistory && viewer == ""):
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

// matches takes the same time wherever the two differ, and whatever their lengths.
func matches(given, secret string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return secret != "" && subtle.ConstantTimeCompare(a[:], b[:]) == 1
}
