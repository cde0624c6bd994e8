package authserver

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/people/oauthclient"
)

const maxRouteSize = 200

// resourceOf reads the parameter resource (RFC 8707), which clients send as their user has typed it. An empty parameter gives "".
// Only the CLI may ask for the admin API, so that consenting to an MCP client never gives away a role.
func (s *Server) resourceOf(param, clientID string) (caller.Resource, error) {
	if param == "" {
		return "", nil
	}
	issuer, _ := url.Parse(s.Issuer) // the settings have checked it
	if asked, err := url.Parse(param); err == nil && asked.Fragment == "" && config.OriginOf(asked) == config.OriginOf(issuer) {
		path, isBelow := strings.CutPrefix(strings.TrimSuffix(asked.Path, "/"), issuer.Path)
		route := cmp.Or(caller.Resource(path), caller.AllMCP)
		isMCP := route == caller.AllMCP || strings.HasPrefix(path, "/mcp/") && len(path) <= maxRouteSize
		isAdminForCLI := route == caller.AdminAndMCP && clientID == oauthclient.CLI
		if isBelow && (isMCP || isAdminForCLI) {
			return route, nil
		}
	}
	return "", refusal("invalid_target", fmt.Sprintf("resource must be %s/mcp or a route below it, and not %.200q", s.Issuer, param))
}
