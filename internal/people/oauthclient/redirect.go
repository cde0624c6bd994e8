package oauthclient

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"example.com/breakwater/internal/config"
)

const maxRedirectSize = 512

// BadRedirect says why an address is not accepted as a redirect URI.
type BadRedirect string

func (b BadRedirect) Error() string { return string(b) }

// browserSchemes are handled by the browser or the system, and so cannot belong to a client.
var browserSchemes = []string{
	"about", "blob", "chrome", "content", "data", "file", "filesystem", "ftp", "intent", "javascript",
	"mailto", "resource", "smb", "tel", "vbscript", "view-source", "ws", "wss",
}

// Redirect is an address to which the gateway may send a person's browser with a code.
type Redirect string

func parseRedirect(address string) (*url.URL, error) {
	refuse := func(why string) error { return BadRedirect(fmt.Sprintf("the redirect URI %.100q %s", address, why)) }
	u, err := url.Parse(address)
	switch {
	case len(address) > maxRedirectSize:
		return nil, refuse(fmt.Sprintf("is longer than %d bytes", maxRedirectSize))
	case err != nil, u.Scheme == "", strings.ContainsFunc(address, func(c rune) bool { return c <= ' ' || c > '~' || c == '\\' }):
		return nil, refuse("is not an absolute URL in ASCII")
	case strings.Contains(address, "#") || u.User != nil:
		return nil, refuse("has a fragment or a user")
	case u.Scheme == "https" && u.Hostname() == "":
		return nil, refuse("has no host")
	case u.Scheme == "http" && !config.Loopback(u.Hostname()), slices.Contains(browserSchemes, u.Scheme):
		return nil, refuse("must use https, http on loopback, or an application's own scheme")
	}
	return u, nil
}

// Redirect returns the address that an authorization request asks for, if the client has registered it.
// The match is exact, except that a program on the person's own machine may use any port (RFC 8252).
func (c Client) Redirect(asked string) (Redirect, error) {
	if asked == "" && len(c.redirects) == 1 {
		asked = c.redirects[0]
	}
	u, err := parseRedirect(asked)
	if err != nil {
		return "", err
	}
	for _, address := range c.redirects {
		own, err := url.Parse(address)
		if address == asked || err == nil && u.Scheme == "http" && withoutPort(own) == withoutPort(u) {
			return Redirect(asked), nil
		}
	}
	return "", BadRedirect(fmt.Sprintf("the client has not registered the redirect URI %.100q", asked))
}

func withoutPort(u *url.URL) string {
	bare := *u
	bare.Host = u.Hostname()
	return bare.String()
}

func (r Redirect) parsed() *url.URL {
	u, _ := url.Parse(string(r)) // Client.Redirect has parsed it
	return u
}

// IsLoopback reports whether the address is a port on the person's own machine.
func (r Redirect) IsLoopback() bool { return config.Loopback(r.parsed().Hostname()) && r.isWeb() }

// IsLocal reports whether the code goes to a program on the person's own machine, and not to a website.
func (r Redirect) IsLocal() bool { return r.IsLoopback() || !r.isWeb() }

func (r Redirect) isWeb() bool { return r.parsed().Scheme == "http" || r.parsed().Scheme == "https" }

// Destination returns the part of the address that tells a person who gets the code: a host, or an application's scheme.
func (r Redirect) Destination() string {
	if r.isWeb() {
		return r.parsed().Host
	}
	return r.parsed().Scheme + ":"
}

// With returns the address with parameters added to its own query.
func (r Redirect) With(params url.Values) string {
	if strings.Contains(string(r), "?") {
		return string(r) + "&" + params.Encode()
	}
	return string(r) + "?" + params.Encode()
}
